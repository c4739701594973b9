"""K-means that does not depend on its seed, and how much any clustering does."""

import itertools
from collections.abc import Callable

import numpy as np
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from renal_assets.clustering.space import Floats, Rows

UNLABELLED = -1
_WORK, _MOVES_PER_CENTRE = 100_000_000, 25
_FOLDS, _MIN_PATIENTS = 5, 3


def best_kmeans(points: Floats, k: int, random_state: int) -> KMeans:
    """The best of ten starts, improved by moving one centre at a time to a random point.

    That leaves a local optimum far more often than a new start does. Larger inputs get fewer moves.
    """
    random, moves = np.random.default_rng(random_state), _WORK // (points.size * k)
    # With more than two threads, the order in which k-means adds up varies between runs.
    with (
        threadpool_limits(2 if points.size > 100_000 else 1),
        config_context(skip_parameter_validation=True),
    ):
        best = KMeans(k, n_init=10, tol=1e-6, random_state=random_state).fit(points)
        for _ in range(min(moves, _MOVES_PER_CENTRE * k, len(points) // 4)):
            centres = best.cluster_centers_.copy()
            centres[random.integers(k)] = points[random.integers(len(points))]
            moved = KMeans(k, init=centres, tol=1e-6).fit(points)
            best = moved if moved.inertia_ < best.inertia_ * (1 - 1e-6) else best
    return best


def stability(
    cluster: Callable[[Rows, int], Rows],
    patients: Rows,
    random_state: int,
    seeds: int = 3,
    resamples: int = _FOLDS,
) -> dict[str, float]:
    """Mean adjusted Rand indices between fits: `seed_ari` with other seeds, and `resample_ari`
    with another fifth of the patients left out of each, if there are three or more.

    Args:
        cluster: Given the rows to fit on and a seed, labels every row, or marks it `UNLABELLED`.
            It may raise ValueError if the rows are too few.
    """
    random, everyone = np.random.default_rng(random_state), np.arange(len(patients))
    draws = [random_state, *random.integers(2**31, size=max(seeds, resamples)).tolist()]
    found = {"seed_ari": _agreement([cluster(everyone, seed) for seed in draws[:seeds]])}
    owners, numbers = np.unique(patients, return_inverse=True)
    if len(owners) >= _MIN_PATIENTS:
        folds = random.permutation(len(owners))[numbers] % _FOLDS
        parts = [np.flatnonzero(folds != fold) for fold in np.unique(folds)[:resamples]]
        try:
            found["resample_ari"] = _agreement(list(map(cluster, parts, draws)))
        except ValueError:
            return found
    return found


def _agreement(fits: list[Rows]) -> float:
    indices = []
    for first, second in itertools.combinations(fits, 2):
        both = (first != UNLABELLED) & (second != UNLABELLED)
        indices.append(adjusted_rand_score(first[both], second[both]))
    return round(float(np.mean(indices)), 4)
