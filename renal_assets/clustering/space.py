"""A feature space in which the lab counts for little.

It learns what a lab does to an embedding from images that were altered on purpose. It never
removes what sets slides or sites apart: that would take the patients' disease with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.intp]
_COMPONENTS, _OF_WHOLE = 64, 0.02


@dataclass(frozen=True)
class Observations:
    """Embeddings (n, features) and the numbers (n,) of their patients and slides.

    `shifts` (m, features) is how far another lab would move the embeddings in the rows `shifted`.
    """

    embeddings: Floats
    patients: Rows
    slides: Rows
    shifted: Rows
    shifts: Floats

    def subset(self, rows: Rows) -> Self:
        """`rows` are sorted."""
        kept = np.isin(self.shifted, rows)
        shifted = np.searchsorted(rows, self.shifted[kept])
        owners = self.patients[rows], self.slides[rows]
        return type(self)(self.embeddings[rows], *owners, shifted, self.shifts[kept])


@dataclass(frozen=True)
class FeatureSpace:
    """`projection` is (features, dimensions), or None to leave embeddings as they are."""

    projection: Floats | None = None

    @classmethod
    def fit(cls, seen: Observations, damping: float, dimensions: int) -> Self:
        """Shrink each direction to tissue / (tissue + damping * lab), the variances along it."""
        from sklearn.decomposition import PCA

        if not damping:
            return cls()
        count = min(_COMPONENTS, len(seen.embeddings) - 1, seen.embeddings.shape[1])
        leading = PCA(count, random_state=0).fit(seen.embeddings)
        axes = leading.components_.T.astype(np.float64)
        points, shifts = (seen.embeddings - leading.mean_) @ axes, seen.shifts @ axes
        within, slides = points.copy(), np.unique(seen.slides)
        for slide in slides:
            within[seen.slides == slide] -= points[seen.slides == slide].mean(axis=0)
        # A little of the whole variance, for slides that have a single image.
        tissue = within.T @ within + _OF_WHOLE * points.T @ points
        tissue /= (1 + _OF_WHOLE) * len(points) - len(slides)
        tissue += 1e-9 * np.trace(tissue) * np.eye(count)
        lab = shifts.T @ shifts / max(len(shifts), 1)
        damped = np.linalg.solve(tissue + damping * lab, tissue)
        kept = PCA(min(dimensions, count), random_state=0).fit(points @ damped).components_.T
        return cls((axes @ damped @ kept).astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(arrays.get("projection"))

    def arrays(self) -> dict[str, Floats]:
        return {} if self.projection is None else {"projection": self.projection}

    def transform(self, embeddings: Floats) -> NDArray[np.float32]:
        """(..., features) to (..., dimensions)."""
        points = embeddings if self.projection is None else embeddings @ self.projection
        return points.astype(np.float32, copy=False)


def evenly(count: int, most: int) -> Rows:
    """At most `most` of the numbers below `count`, evenly spaced."""
    taken = min(count, most)
    return (2 * np.arange(taken) + 1) * count // (2 * max(taken, 1))


def directions(points: NDArray[np.float32], origin: Floats) -> NDArray[np.float32]:
    """(n, dimensions) as unit vectors from `origin`."""
    centred = points - origin
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12))
