import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from renal_assets.clustering.dictionary import TooFewTilesError, VisualDictionary
from renal_assets.clustering.words import balanced_sample, histogram_polynomial, nearest_words


def blobs(centres, tiles=300):
    points, truth = make_blobs(tiles, n_features=20, centers=centres, random_state=0)
    return points.astype(np.float32), truth


def test_the_second_stage_finds_a_k_between_the_fives():
    points, truth = blobs(7)
    dictionary = VisualDictionary(silhouette=True).fit(points)
    assert len(dictionary.cluster_centers_) == 7
    assert adjusted_rand_score(truth, dictionary.labels_) == 1
    assert set(range(10, 61, 5)) < set(dictionary.silhouettes_)


def test_the_search_never_goes_under_six_but_a_user_may():
    points, _ = blobs(2, tiles=100)
    assert VisualDictionary(silhouette=True).fit(points).cluster_centers_.shape[0] >= 6


def test_there_are_sixteen_words_unless_the_tiles_are_few():
    points = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    counts = [len(VisualDictionary().fit(points[:n]).cluster_centers_) for n in (40, 90, 200)]
    assert counts == [6, 9, 16]
    assert len(VisualDictionary(k=2).fit(points).cluster_centers_) == 2


@pytest.mark.parametrize("seed", range(3))
def test_words_run_along_the_mds_axis_from_its_heavier_end(seed):
    line = np.repeat([0, 10, 20, 30, 40], [20, 20, 20, 20, 90])
    points = line[:, None] + np.random.default_rng(seed).normal(size=(len(line), 3))
    centres = VisualDictionary(5, seed).fit(points.astype(np.float32)).cluster_centers_
    assert centres[:, 0] == pytest.approx([40, 30, 20, 10, 0], abs=1)


def test_copies_of_a_few_tiles_are_too_few():
    with pytest.raises(TooFewTilesError, match="there are 3"):
        VisualDictionary().fit(np.tile(np.eye(3, dtype=np.float32), (50, 1)))


def test_nearest_word_and_distance():
    words, distances = nearest_words(np.array([[3, 4], [9, 0]]), np.array([[0, 0], [10, 0]]))
    assert (words.tolist(), distances.tolist()) == ([0, 1], [5, 1])


def test_the_polynomial_has_five_coefficients_leading_one_first():
    quartic = [0.3, -0.1, 0.2, 0.05, 0.1]
    assert histogram_polynomial(np.polyval(quartic, np.linspace(-1, 1, 9))) == pytest.approx(
        quartic
    )
    cubic = np.polyval(quartic[1:], np.linspace(-1, 1, 4))
    assert histogram_polynomial(cubic) == pytest.approx([0, *quartic[1:]])


def test_the_sample_is_balanced_bounded_and_even():
    assert [len(p) for p in balanced_sample([30, 500, 90_000], 20_000)] == [30, 500, 500]
    assert sum(map(len, balanced_sample([2000] * 1000, 20_000))) == 20_000
    assert balanced_sample([900], 3)[0].tolist() == [150, 450, 750]
