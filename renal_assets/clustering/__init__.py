"""Clustering of embeddings, on plain arrays."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from renal_assets.clustering.model_based import ModelBasedClustering

__all__ = ["ModelBasedClustering"]


def __getattr__(name: str) -> object:
    """Import scikit-learn only when it is asked for: scoring a new slide needs none of it."""
    if name != "ModelBasedClustering":
        raise AttributeError(name)
    from renal_assets.clustering.model_based import ModelBasedClustering

    return ModelBasedClustering
