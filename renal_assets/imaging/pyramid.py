"""The tiles of a zoomable view of a slide's tissue."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import Box, Pixels, SlideReader
from renal_assets.imaging.tissue import GLASS

TILE = 512


@dataclass(frozen=True)
class Pyramid:
    """Each level has half the pixels across of the next. Level 0 is a single tile.

    Attributes:
        scale: Level-0 pixels of the slide in one pixel of the finest level, in x and y.
    """

    bounds: Box
    scale: tuple[float, float]

    @property
    def size(self) -> list[int]:
        return [
            math.ceil(side / scale) for side, scale in zip(self.bounds[2:], self.scale, strict=True)
        ]

    @property
    def finest(self) -> int:
        return max(0, math.ceil(math.log2(max(self.size) / TILE)))

    def tiles(self, mask: SlideMask) -> NDArray[np.int64]:
        """(n, 3) level, column and row of the tiles that are not bare glass."""
        found = [(0, 0, 0)]
        for level in range(1, self.finest + 1):
            span = TILE * 2 ** (self.finest - level)
            step = span * np.array(self.scale) / mask.scale
            for cell in np.ndindex(*(math.ceil(side / span) for side in self.size)):
                (left, top), (right, bottom) = (np.array([cell, np.add(cell, 1)]) * step).astype(
                    int
                )
                if (mask.labels[top : bottom + 1, left : right + 1] != GLASS).any():
                    found.append((level, cell[0], cell[1]))
        return np.array(found)

    def read(self, slide: SlideReader, level: int, column: int, row: int) -> Pixels:
        shrink, start = 2 ** (self.finest - level), np.array([column, row]) * TILE
        size = np.minimum(TILE, np.ceil(np.divide(self.size, shrink)) - start).astype(int)
        factor = shrink * np.array(self.scale)
        box = np.round([*(self.bounds[:2] + start * factor), *(size * factor)]).astype(int)
        return slide.read_box(tuple(box.tolist()), tuple(size.tolist()))
