"""Clusters of glomeruli: by direction, or by UMAP and BIC as in Sato et al. (2021)."""

import logging
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_distances
from threadpoolctl import threadpool_limits

from renal_assets.clustering.model_based import ModelBasedClustering
from renal_assets.clustering.space import FeatureSpace, Observations, directions
from renal_assets.clustering.stability import best_kmeans, stability

_LOG = logging.getLogger(__name__)
MAX_CLUSTERS, _ALWAYS_ALLOWED = 20, 6
DIRECTIONS = 8
_SEARCHED_POINTS, _MAX_SEARCHES = 2000, 4


@dataclass(frozen=True)
class Phenotypes:
    """`labels` (n,) run from 0, the largest cluster first.

    `layout` (n, dimensions), `bic` and `family` are those of the first restart. `agreement` is
    the mean adjusted Rand index of the restarts with `labels`.
    """

    labels: NDArray[np.intp]
    layout: NDArray[np.float32]
    bic: pd.DataFrame
    family: str
    agreement: float


def default_count(glomeruli: int) -> int:
    """Six clusters, or fewer if they would have under ten glomeruli each."""
    return int(np.clip(glomeruli // 10, 2, _ALWAYS_ALLOWED))


def by_direction(
    points: NDArray[np.float32], fitted: NDArray[np.intp], k: int, random_state: int = 0
) -> NDArray[np.intp]:
    """Labels of all (n, dimensions), by k-means on the directions from the mean of `fitted`."""
    unit = directions(points, points[fitted].mean(axis=0))
    # Few points have many partitions that nearly tie, and searching them again costs little.
    searches = int(np.clip(_SEARCHED_POINTS // len(fitted), 1, _MAX_SEARCHES))
    seeds = np.random.default_rng(random_state).integers(2**31, size=searches - 1).tolist()
    fits = (best_kmeans(unit[fitted], k, seed) for seed in (random_state, *seeds))
    return np.asarray(min(fits, key=lambda fit: fit.inertia_).predict(unit), np.intp)


def steady_clusters(
    seen: Observations, space: FeatureSpace, damping: float, k: int, random_state: int = 0
) -> tuple[NDArray[np.intp], dict[str, float]]:
    """Labels (n,) by direction in `space`, the largest cluster first, and their `stability`."""

    def cluster(rows: NDArray[np.intp], seed: int) -> NDArray[np.intp]:
        is_all = len(rows) == len(seen.patients)
        own = space if is_all else FeatureSpace.fit(seen.subset(rows), damping, DIRECTIONS)
        return by_direction(own.transform(seen.embeddings), rows, k, seed)

    labels = by_size(cluster(np.arange(len(seen.patients)), random_state))
    return labels, stability(cluster, seen.patients, random_state)


def find_phenotypes(
    embeddings: NDArray[np.float32],
    k: int | None = None,
    dimensions: int = 3,
    per_cluster: int = 40,
    restarts: int = 10,
    random_state: int = 0,
) -> Phenotypes:
    """Cluster (n, features).

    Args:
        k: The number of clusters. Without it, BIC chooses from 2 to 20 on the first layout.
        per_cluster: BIC alone would take every clump that UMAP draws, so it may not choose more
            than one cluster for this many glomeruli, beyond the first six.
        restarts: The clusters are those on which this many layouts and mixtures agree.
    """
    from umap.umap_ import UMAP  # takes seconds to import

    distances = cosine_distances(embeddings - embeddings.mean(axis=0))
    most = max(len(embeddings) // per_cluster, default_count(len(embeddings)))
    search = ModelBasedClustering([k] if k else range(2, min(most, MAX_CLUSTERS) + 1))
    layouts: list[NDArray[np.float32]] = []
    mixtures = []
    for seed in np.random.default_rng(random_state).integers(2**31, size=restarts).tolist():
        _LOG.info("glomeruli: UMAP and mixture %d of %d", len(layouts) + 1, restarts)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            # No gap is kept between points: the layout is for clustering, not for reading.
            options = {"n_components": dimensions, "min_dist": 0.0, "random_state": seed}
            umap = UMAP(metric="precomputed", compatibility_layout=True, n_epochs=200, **options)
            layouts.append(umap.fit_transform(distances))
        mixtures.append(search.set_params(random_state=seed).fit(layouts[-1]))
        search = ModelBasedClustering([mixtures[0].n_components_])
    first, labels = mixtures[0], mixtures[0].labels_
    if restarts > 1:
        votes = np.hstack([np.eye(first.n_components_)[mixture.labels_] for mixture in mixtures])
        with threadpool_limits(1):
            labels = KMeans(first.n_components_, n_init=30, random_state=random_state).fit_predict(
                votes
            )
    agreement = np.mean([adjusted_rand_score(labels, mixture.labels_) for mixture in mixtures])
    return Phenotypes(by_size(labels), layouts[0], first.bic_, first.family_, float(agreement))


def by_size(labels: NDArray[np.intp]) -> NDArray[np.intp]:
    """The labels renumbered from 0 without gaps, the largest cluster first."""
    _, dense, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[dense]
