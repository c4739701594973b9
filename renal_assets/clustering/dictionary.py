"""The visual dictionary of Lee et al. (2022): k-means on the tiles."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances, silhouette_score
from threadpoolctl import threadpool_limits

from renal_assets.clustering.space import evenly
from renal_assets.clustering.stability import best_kmeans
from renal_assets.clustering.words import nearest_words

MIN_K, USUAL_K, MAX_K = 6, 16, 100
MIN_TILES_PER_WORD, _USUAL_TILES_PER_WORD = 5, 10
_SEARCH_TILES, _SEARCH_DIMENSIONS, _SILHOUETTE_TILES = 10_000, 64, 3_000


class TooFewTilesError(ValueError):
    """There are not enough different tiles for the number of words."""


class VisualDictionary(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """K-means on tile embeddings, with the words in the order of their first MDS axis.

    Args:
        k: The number of words. None gives 16, or as few as 6 where the tiles are few.
        random_state: Seed of the fit. The search has fixed starts, so that no seed decides K.
        silhouette: Without `k`, try 6, and 10 to 100 in fives, then each K near the best.

    Attributes:
        cluster_centers_: (k, features). The half that holds more tiles comes first.
        labels_: (n,) index of each fitted tile's centre.
        silhouettes_: The mean silhouette of each K tried.
    """

    def __init__(
        self, k: int | None = None, random_state: int = 0, silhouette: bool = False
    ) -> None:
        self.k = k
        self.random_state = random_state
        self.silhouette = silhouette

    def require_enough(self, embeddings: NDArray[np.float32]) -> int:
        """How many of (n, features) differ. Raises TooFewTilesError if that is too few."""
        distinct = len({row.tobytes() for row in embeddings})
        needed = (self.k or MIN_K) * MIN_TILES_PER_WORD
        if distinct < needed:
            raise TooFewTilesError(
                f"{self.k or MIN_K} words need at least {needed} different tiles, "
                f"and there are {distinct}."
            )
        return distinct

    def fit(self, embeddings: NDArray[np.float32], y: None = None) -> Self:  # noqa: ARG002
        """Fit on (n, features)."""
        distinct = self.require_enough(embeddings)
        # With more than two threads, the order in which k-means adds up varies between runs.
        with threadpool_limits(2, user_api="openmp"):
            largest = min(MAX_K, distinct // MIN_TILES_PER_WORD)
            is_searched = self.silhouette and not self.k
            self.silhouettes_ = self._search(embeddings, largest) if is_searched else {}
        usual = int(np.clip(distinct // _USUAL_TILES_PER_WORD, MIN_K, USUAL_K))
        k = _best(self.silhouettes_) if is_searched else self.k or usual
        means = best_kmeans(embeddings, k, self.random_state)
        self.cluster_centers_ = means.cluster_centers_[_mds_order(means)]
        self.labels_ = self.predict(embeddings)
        return self

    def predict(self, embeddings: NDArray[np.float32]) -> NDArray[np.intp]:
        """(n,) index of the nearest centre."""
        return nearest_words(embeddings, self.cluster_centers_)[0]

    def _search(self, embeddings: NDArray[np.float32], largest: int) -> dict[int, float]:
        """Cluster in the leading components, for speed, but judge in the full space."""
        points = embeddings[evenly(len(embeddings), _SEARCH_TILES)]
        judged = evenly(len(points), _SILHOUETTE_TILES)
        dimensions = min(_SEARCH_DIMENSIONS, *points.shape)
        reduced = PCA(dimensions, random_state=0).fit_transform(points)
        distances = pairwise_distances(points[judged])

        def silhouette(k: int) -> float:
            labels = KMeans(k, n_init=3, random_state=0).fit_predict(reduced)
            return float(silhouette_score(distances, labels[judged], metric="precomputed"))

        tried = {k: silhouette(k) for k in (MIN_K, *range(10, largest + 1, 5))}
        coarse = _best(tried)
        near = range(max(MIN_K, coarse - 4), min(largest, coarse + 4) + 1)
        tried |= {k: silhouette(k) for k in near if k not in tried}
        return dict(sorted(tried.items()))


def _best(silhouettes: dict[int, float]) -> int:
    return max(silhouettes, key=silhouettes.__getitem__)


def _mds_order(means: KMeans) -> NDArray[np.intp]:
    """Classical MDS of Euclidean distances is the centres' first principal component."""
    axis = PCA(1, svd_solver="full").fit_transform(means.cluster_centers_)[:, 0]
    return np.argsort(-axis if axis[means.labels_].mean() > 0 else axis)
