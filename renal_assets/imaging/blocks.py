"""Cut a slide's tissue into overlapping blocks for a network."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import Box, Pixels, SlideReader
from renal_assets.imaging.tissue import TISSUE, white_balanced


@dataclass(frozen=True)
class BlockLayout:
    """In the network's pixels. A block's sides are multiples of `stride`, and it is read with
    a `margin` of context."""

    side: int
    margin: int
    stride: int


@dataclass(frozen=True)
class Blocks:
    """A network's grid of pixels on one slide. Light enough to send to a worker.

    Attributes:
        mpp: The microns per pixel that the network works at.
        origin: The level-0 corner of the grid.
        scale: The level-0 pixels in one of its own, in x and y.
    """

    layout: BlockLayout
    mpp: float
    origin: NDArray[np.float64]
    scale: NDArray[np.float64]
    glass: tuple[float, float, float]

    def boxes(self, mask: SlideMask) -> NDArray[np.int64]:
        """(n, 4) left, top, right and bottom in the network's pixels, tight about the tissue."""
        ratio, boxes, side, stride = (
            self.scale / mask.scale,
            [],
            self.layout.side,
            self.layout.stride,
        )
        for cell in np.ndindex(*np.ceil(np.divide(mask.bounds[2:], self.scale) / side).astype(int)):
            start = np.array(cell) * side
            first, last = (start * ratio).astype(int), np.ceil((start + side) * ratio).astype(int)
            tissue = mask.labels[first[1] : last[1], first[0] : last[0]] == TISSUE
            found = ndimage.find_objects(tissue.astype(np.uint8)) if tissue.size else ()
            for rows, columns in found:
                low = np.floor((first + np.array([columns.start, rows.start])) / ratio / stride)
                high = np.ceil((first + np.array([columns.stop, rows.stop])) / ratio / stride)
                low, high = np.maximum(low * stride, start), np.minimum(high * stride, start + side)
                boxes.append([*low, *high])
        return np.array(boxes, np.int64).reshape(-1, 4)

    def read(self, slide: SlideReader, box: NDArray[np.int64]) -> tuple[Pixels, list[Box]]:
        """A block with its margin, on white glass, and where its image data is corrupt."""
        corner, size = box[:2] - self.layout.margin, box[2:] - box[:2] + 2 * self.layout.margin
        region = np.round([*(self.origin + corner * self.scale), *(size * self.scale)]).astype(int)
        holes: list[Box] = []
        image = slide.read_box(tuple(region.tolist()), tuple(size.tolist()), holes)
        return white_balanced(image, self.glass), holes

    def placed(self, polygon: shapely.Polygon, pixel: float = 1) -> shapely.Polygon:
        """In level-0 pixels, an outline traced through the centres of edge pixels of this size."""
        grown, scale = polygon.simplify(0.5).buffer(0.5, join_style="bevel"), self.scale * pixel
        return shapely.transform(grown, lambda points: (self.origin + points * scale).round(2))
