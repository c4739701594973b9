"""The one interface through which every slide is read."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.errors import DamagedRegionError
from renal_assets.imaging.readers.profiles import Convert

Pixels = NDArray[np.uint8]
Box = tuple[int, int, int, int]
"""x, y, width and height in level-0 pixels."""

MAX_READ_PIXELS = 64_000_000
_PIECE, _CELL, _MAX_DAMAGED_CELLS = 2048, 256, 200
_LEVEL_TOLERANCE = 1.02


@dataclass(frozen=True)
class Level:
    """One layer of a slide's pyramid."""

    width: int
    height: int
    downsample: float


class SlideReader(ABC):
    """A brightfield slide. Reads are thread-safe and give (height, width, 3) RGB.

    Attributes:
        levels: The pyramid, finest first.
        bounds: The scanned area.
        stated_mpp: Microns per level-0 pixel in x and y as the file states them, if it does.
        from_nanometres: For NDPI, shapely's affine matrix from NDP.view's coordinates to pixels.
        scanner: The maker, model or serial number, as far as the file states them.
        orientation: The TIFF or EXIF tag. Pixels are read as stored, whatever it says.
        mpp: `stated_mpp`, as checked or overridden by `open_slide`.
    """

    levels: tuple[Level, ...]
    bounds: Box
    stated_mpp: tuple[float, float] | None = None
    mpp: tuple[float, float]
    from_nanometres: tuple[float, ...] | None = None
    scanner: str | None = None
    orientation: int = 1
    _to_srgb: Convert | None = None

    @abstractmethod
    def _read_level(self, level: int, x: int, y: int, width: int, height: int, /) -> Pixels:
        """Read a box that lies inside `level`, in that level's pixels. Unscanned is white."""

    @abstractmethod
    def close(self) -> None:
        """Release the file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def extent(self, size: int, mpp: float) -> tuple[int, int]:
        """Level-0 width and height of a square of `size` pixels at `mpp` µm/px.

        A level within 2% of `mpp` is taken as it is: resampling by so little only blurs.
        """
        scale_x, scale_y = mpp / self.mpp[0], mpp / self.mpp[1]
        for level in self.levels:
            ratios = (scale_x / level.downsample, scale_y / level.downsample)
            if all(1 / _LEVEL_TOLERANCE <= ratio <= _LEVEL_TOLERANCE for ratio in ratios):
                scale_x = scale_y = level.downsample
                break
        return max(1, round(size * scale_x)), max(1, round(size * scale_y))

    def read(self, x: int, y: int, size: int, mpp: float) -> Pixels:
        """Read `size` by `size` pixels at `mpp` µm/px, from the level-0 corner `x`, `y`."""
        return self.read_box((x, y, *self.extent(size, mpp)), (size, size))

    def read_box(self, box: Box, size: tuple[int, int], damage: list[Box] | None = None) -> Pixels:
        """Read `box` in sRGB, resampled to `size` (width, height), in pieces of bounded memory.

        Raises:
            DamagedRegionError: A part is corrupt. If `damage` is given, that part is added to it
                instead, and shown as glass.
        """
        if size[0] * size[1] > MAX_READ_PIXELS:
            raise ValueError(f"One read gives at most {MAX_READ_PIXELS:,} pixels, not {size}.")
        scale_x, scale_y = box[2] / size[0], box[3] / size[1]
        limit = max(1.0, min(scale_x, scale_y) * _LEVEL_TOLERANCE)
        level = max(i for i, layer in enumerate(self.levels) if layer.downsample <= limit)
        downsample = self.levels[level].downsample
        step = max(1, math.floor(_PIECE * downsample / max(scale_x, scale_y, downsample)))
        result = np.empty((size[1], size[0], 3), np.uint8)
        for top in range(0, size[1], step):
            for left in range(0, size[0], step):
                target = result[top : top + step, left : left + step]
                height, width = target.shape[:2]
                piece = self._read_padded(
                    level,
                    round((box[0] + left * scale_x) / downsample),
                    round((box[1] + top * scale_y) / downsample),
                    max(1, round(width * scale_x / downsample)),
                    max(1, round(height * scale_y / downsample)),
                    damage,
                )
                piece = _resized(piece, width, height)
                target[:] = self._to_srgb(piece) if self._to_srgb else piece
        return result

    def _read_padded(
        self, level: int, x: int, y: int, width: int, height: int, damage: list[Box] | None
    ) -> Pixels:
        layer = self.levels[level]
        left, top = max(x, 0), max(y, 0)
        right, bottom = min(x + width, layer.width), min(y + height, layer.height)
        if (right - left, bottom - top) == (width, height):
            return self._read_around_damage(level, (x, y, width, height), damage)
        padded = np.full((height, width, 3), 255, np.uint8)
        if right > left and bottom > top:
            inside = self._read_around_damage(
                level, (left, top, right - left, bottom - top), damage
            )
            padded[top - y : bottom - y, left - x : right - x] = inside
        return padded

    def _read_around_damage(self, level: int, box: Box, damage: list[Box] | None) -> Pixels:
        """Halve the box, on the grid that files' tiles mostly follow, until the damage is found."""
        try:
            return self._read_level(level, *box)
        except DamagedRegionError:
            if damage is None or len(damage) > _MAX_DAMAGED_CELLS:
                raise
        x, y, width, height = box
        right, below = _middle(x, width), _middle(y, height)
        if right and (width >= height or not below):
            halves, axis = [(x, y, right, height), (x + right, y, width - right, height)], 1
        elif below:
            halves, axis = [(x, y, width, below), (x, y + below, width, height - below)], 0
        else:
            left, top, across, down = (round(n * self.levels[level].downsample) for n in box)
            damage.append((left, top, across, down))
            return np.full((height, width, 3), 255, np.uint8)
        return np.concatenate([self._read_around_damage(level, h, damage) for h in halves], axis)


def _middle(start: int, length: int) -> int:
    """How far in the middle grid line of a span lies, or 0 if none crosses it."""
    lines = range(_CELL - start % _CELL, length, _CELL)
    return lines[len(lines) // 2] if lines else 0


def _resized(piece: Pixels, width: int, height: int) -> Pixels:
    if piece.shape[:2] == (height, width):
        return piece
    if 2 * width < piece.shape[1] < 2.5 * width and 2 * height < len(piece) < 2.5 * height:
        # As from a 40x scan. An exact halving is three times as fast as any other average.
        piece = np.asarray(cv2.resize(piece, (2 * width, 2 * height)), np.uint8)
    method = cv2.INTER_AREA if piece.shape[1] >= width else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(piece, (width, height), interpolation=method), np.uint8)


def on_white(pixels: Pixels) -> Pixels:
    """RGB from RGB or RGBA, with what is transparent shown as clear glass."""
    if pixels.shape[2] == 3:
        return pixels
    rgb = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), np.uint8)
    alpha = cv2.extractChannel(pixels, 3)
    if alpha.min() == 255:
        return rgb
    shade = cv2.multiply(255 - rgb, cv2.merge([alpha] * 3), scale=1 / 255)
    return np.asarray(255 - shade, np.uint8)
