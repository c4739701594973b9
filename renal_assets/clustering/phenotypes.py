"""Clusters of glomeruli after Sato et al. (2021): UMAP, then the mixture with the best BIC."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from renal_assets.clustering.model_based import ModelBasedClustering

MAX_CLUSTERS = 20
_MIN_MEAN_SIZE = 10


@dataclass(frozen=True)
class Phenotypes:
    """`labels` (n,) run from 0, the largest cluster first. `layout` is (n, dimensions)."""

    labels: NDArray[np.intp]
    layout: NDArray[np.float32]
    bic: pd.DataFrame
    family: str


def find_phenotypes(
    embeddings: NDArray[np.float32],
    k: int | None = None,
    dimensions: int = 3,
    random_state: int = 0,
) -> Phenotypes:
    """Cluster (n, features). Without `k`, BIC chooses from 2 to 20, and at most n / 10."""
    from umap.umap_ import UMAP  # takes seconds to import

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        # No gap is kept between points: the layout is for clustering, not for reading.
        umap = UMAP(
            n_components=dimensions,
            min_dist=0.0,
            metric="cosine",
            compatibility_layout=True,
            random_state=random_state,
        )
        layout = umap.fit_transform(embeddings - embeddings.mean(axis=0))
    largest = max(2, min(MAX_CLUSTERS, len(embeddings) // _MIN_MEAN_SIZE))
    sizes = [k] if k else range(2, largest + 1)
    mixture = ModelBasedClustering(sizes, random_state=random_state).fit(layout)
    return Phenotypes(by_size(mixture.labels_), layout, mixture.bic_, mixture.family_)


def by_size(labels: NDArray[np.intp]) -> NDArray[np.intp]:
    """The labels renumbered from 0 without gaps, the largest cluster first."""
    _, dense, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[dense]
