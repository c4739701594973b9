"""Reinhard colour normalization in CIELAB, from slide-level statistics of the tissue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.errors import BadInputError
from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.tissue import darkness

COLOUR_MPP = 2.0
_CLEAR, _STAINED = 0.03 * 255, 0.12 * 255  # absorbance between which glass turns to tissue
_DENSITY = 0.45
_MAX_GAIN = 3.0  # more would make detail out of a near-grey slide's noise


@dataclass(frozen=True)
class ColourStatistics:
    """Mean and standard deviation, each (3,), in OpenCV's 8-bit Lab."""

    mean: NDArray[np.float64]
    sd: NDArray[np.float64]

    @classmethod
    def of(cls, pixels: Pixels, glass: tuple[float, float, float], power: float = 1) -> Self:
        """Statistics of the stained pixels among RGB `pixels`, of any shape (..., 3)."""
        row = np.asarray(cv2.LUT(pixels.reshape(1, -1, 3), _balance(glass, power)), np.uint8)
        if not (stained := _is_stained(row)).any():
            raise BadInputError("The tissue holds no stain that can be measured.")
        mean, sd = cv2.meanStdDev(cv2.cvtColor(row, cv2.COLOR_RGB2Lab), mask=stained.view(np.uint8))
        return cls(mean.ravel().astype(np.float64), sd.ravel().astype(np.float64))

    def hue_angle(self, other: Self) -> float:
        """Degrees between the mean colours' optical densities, whatever their strength."""
        lab = np.array([[self.mean, other.mean]]).round().astype(np.uint8)
        first, second = -np.log((cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)[0] + 0.5) / 256)
        return float(
            np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second))
        )

    @classmethod
    def typical_of(cls, slides: Sequence[Self]) -> Self:
        """The cohort's target. Differences between slides are no part of its deviation."""
        return cls(np.mean([s.mean for s in slides], 0), np.mean([s.sd for s in slides], 0))


def levelling_power(pixels: Pixels, glass: tuple[float, float, float]) -> float:
    """The factor that brings the tissue's mean optical density to a fixed one.

    A stronger stain or a thicker section multiplies the density, which no shift and stretch of Lab
    can undo.
    """
    power = 1.0
    for _ in range(3):  # which pixels count as stained depends on the answer
        row = np.asarray(cv2.LUT(pixels.reshape(1, -1, 3), _balance(glass, power)), np.uint8)
        if (stained := _is_stained(row).view(np.uint8)).any():
            counts = sum(
                cv2.calcHist([row], [c], stained, [256], [0, 256]).ravel() for c in range(3)
            )
            power *= _DENSITY / np.average(-np.log((np.arange(256) + 0.5) / 255.5), weights=counts)
        power = float(np.clip(power, 1 / _MAX_GAIN, _MAX_GAIN))
    return power


def _balance(glass: tuple[float, float, float], power: float) -> Pixels:
    """A table that makes the glass white, and multiplies the optical density by `power`."""
    light = np.arange(256)[:, None, None] / np.asarray(glass)
    return np.asarray((255 * light**power).round().clip(0, 255), np.uint8)


def _is_stained(balanced: Pixels) -> NDArray[np.bool_]:
    return np.asarray(darkness(balanced) > (_CLEAR + _STAINED) / 2)


class Levelling:
    """Makes the glass white and levels the density. The hues stay, since fibrosis shows in them."""

    def __init__(self, glass: tuple[float, float, float], power: float) -> None:
        self._table = _balance(glass, power)

    def transform(self, image: Pixels) -> Pixels:
        return np.asarray(cv2.LUT(image, self._table), np.uint8)


class Reinhard:
    """Maps one slide's colours to a target's. Glass and lumens become white on every slide.

    `source` must have been measured with the same `power`.
    """

    def __init__(
        self,
        source: ColourStatistics,
        target: ColourStatistics,
        glass: tuple[float, float, float],
        power: float = 1,
    ) -> None:
        gain = np.clip((target.sd + 1e-6) / (source.sd + 1e-6), 1 / _MAX_GAIN, _MAX_GAIN)
        levels = np.arange(256)
        mapped = (levels[:, None] - source.mean) * gain + target.mean
        self._lab_table = mapped.round().clip(0, 255).astype(np.uint8)[:, None]
        self._weights = np.interp(levels, (_CLEAR, _STAINED), (0, 1)).astype(np.float32)
        self._balance = _balance(glass, power)

    def transform(self, image: Pixels) -> Pixels:
        """Normalize a (height, width, 3) RGB image."""
        balanced = cv2.LUT(image, self._balance)
        lab = cv2.LUT(cv2.cvtColor(balanced, cv2.COLOR_RGB2Lab), self._lab_table)
        weight = cv2.LUT(darkness(balanced), self._weights)
        mapped = cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)
        return np.asarray(cv2.blendLinear(mapped, balanced, weight, 1 - weight), np.uint8)
