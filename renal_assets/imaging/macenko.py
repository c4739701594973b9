"""Macenko colour normalization, from stain vectors fitted to a whole slide's tissue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.tissue import white_balanced

DENSITY = -np.log((np.arange(256) + 1) / 256).astype(np.float32)
_MIN_DENSITY, _MIN_PIXELS = 0.15, 200
_MIN_ANGLE = np.radians(4)
_MAX_GAIN = 3.0


@dataclass(frozen=True)
class Stains:
    """Two stains' unit optical densities (2, 3), the bluer first, and their 99th percentiles."""

    vectors: NDArray[np.float64]
    strengths: NDArray[np.float64]

    @classmethod
    def of(cls, pixels: Pixels, glass: tuple[float, float, float]) -> Self | None:
        """From RGB `pixels` of any shape (..., 3), or None if they do not show two stains."""
        red, green, blue = (row := white_balanced(pixels.reshape(1, -1, 3), glass))[0].T
        is_stained = DENSITY[np.maximum(np.maximum(red, green), blue)] > _MIN_DENSITY
        density = cv2.LUT(row, DENSITY)[0].compress(is_stained, axis=0).astype(np.float64)
        if len(density) < _MIN_PIXELS:
            return None
        plane = np.linalg.eigh(density.T @ density)[1][:, [2, 1]]
        plane[:, 0] *= np.sign(plane[:, 0].sum())
        along, across = (density @ plane).T
        angles = np.percentile(np.arctan2(across, along), (1, 99))
        vectors = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
        vectors = vectors[np.argsort(-vectors[:, 0])]
        if np.ptp(angles) < _MIN_ANGLE:
            return None
        strengths = np.percentile(density @ np.linalg.pinv(vectors), 99, axis=0)
        return cls(vectors, strengths) if (strengths > 0.01).all() else None

    @classmethod
    def typical_of(cls, slides: Sequence[Self]) -> Self:
        vectors = np.mean([slide.vectors for slide in slides], axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return cls(vectors, np.mean([slide.strengths for slide in slides], axis=0))


class Macenko:
    """Maps one slide's stains to a target's. If either is None, only the glass is made white."""

    def __init__(
        self, source: Stains | None, target: Stains | None, glass: tuple[float, float, float]
    ) -> None:
        self._glass, self._matrix = glass, np.eye(3)
        if source and target:
            gain = np.clip(target.strengths / source.strengths, 1 / _MAX_GAIN, _MAX_GAIN)
            self._matrix = (np.linalg.pinv(source.vectors) * gain @ target.vectors).T

    def transform(self, image: Pixels) -> Pixels:
        """Normalize a (height, width, 3) RGB image."""
        density = cv2.transform(cv2.LUT(white_balanced(image, self._glass), DENSITY), self._matrix)
        return np.asarray((256 * np.exp(-density) - 0.5).clip(0, 255), np.uint8)
