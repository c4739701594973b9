"""Measure the cortex on each piece of tissue, and what covers it."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.polygons import area_of, paint, traced
from renal_assets.statistics.intervals import BLOCKS, compact_blocks, effective_sizes

RIM_UM = 75


@dataclass(frozen=True)
class Areas:
    """`pieces` numbers the mask's tissue from 1. With no `cortex`, all of it counts."""

    mask: SlideMask
    pieces: NDArray[np.int32]
    cortex: shapely.Geometry | None
    pixel_size: tuple[float, float]

    @functools.cached_property
    def _regions(self) -> list[shapely.Geometry]:
        """What counts of each piece, in level-0 pixels. The first is that of the glass."""
        regions, scale = [shapely.Polygon()], self.mask.scale
        for piece, (rows, columns) in enumerate(ndimage.find_objects(self.pieces), start=1):
            corner = self.mask.bounds[:2] + scale * (columns.start, rows.start)
            parts = traced(self.pieces[rows, columns] == piece, corner, scale)
            whole = area_of(shapely.buffer(parts, scale.mean() / 2, quad_segs=1))
            regions.append(whole if self.cortex is None else area_of(whole & self.cortex))
        return regions

    def by_piece(self, covers: Mapping[str, shapely.Geometry]) -> list[Counter[str]]:
        """In µm²: each piece's `region`, the `rim` of that, and how much lies in each cover."""
        inside = self.mask.pixels_in(self._regions) & (self.pieces > 0)
        depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
        unit, mask_mpp = float(np.prod(self.pixel_size)), self.mask.scale[0] * self.pixel_size[0]
        on_rim = self.pieces[(inside > 0) & (depth * mask_mpp <= RIM_UM)]
        rims = np.bincount(on_rim, minlength=len(self._regions)) * self.mask.scale.prod()
        measured: list[Any] = []
        for region, rim in zip(self._regions, rims.tolist(), strict=True):
            own = {name: (cover & region).area for name, cover in covers.items()}
            own |= {"region": region.area, "rim": rim}
            measured.append(Counter({name: area * unit for name, area in own.items() if area}))
        return measured

    def effective_sizes(
        self, standing: NDArray[np.bool_], covers: Mapping[str, shapely.Geometry]
    ) -> dict[str, float]:
        """How many independent points each cover's share of the `standing` pieces is worth.
        The covers do not overlap."""
        if not covers:
            return {}
        region = area_of(np.array(self._regions)[standing])
        classes = self.mask.pixels_in([region])
        for number, cover in enumerate(covers.values(), start=2):
            paint(classes, [cover & region], self.mask.bounds[:2], self.mask.scale, number)
        places = np.argwhere(classes[::2, ::2])
        counts = np.zeros((BLOCKS, len(covers) + 1))
        np.add.at(counts, (compact_blocks(places), classes[tuple(2 * places.T)] - 1), 1)
        return dict(zip(covers, effective_sizes(counts)[1:].tolist(), strict=True))
