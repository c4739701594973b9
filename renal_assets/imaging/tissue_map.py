"""From the tissue model's probabilities to a slide's glomeruli and compartments."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from renal_assets.imaging import classes
from renal_assets.imaging.blocks import BlockLayout, Blocks
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.polygons import paint, split_at_necks, traced
from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.tissue import TISSUE

LAYOUT = BlockLayout(side=280, margin=28, stride=14)
MIN_CONFIDENCE = 0.7
_CELLS = 4  # of the map of glomeruli, along one of the map of compartments
_CELL = LAYOUT.stride / _CELLS
_ZOOM = 3
_MIN_GLOMERULUS_UM = 50
_COMPARTMENT_UM, _SCAR_UM = 130, 30
_MIN_ISLAND_MM2, _SURE_CORTEX, _MIN_CORTEX_SHARE = 0.3, 0.75, 0.25
_SURE_GLOMERULUS = 0.9


class BlockMaps(NamedTuple):
    """Probabilities from 0 to 255, of the two kinds of glomerulus and of the compartments."""

    box: NDArray[np.int64]
    glomeruli: Pixels
    compartments: Pixels


class Find(NamedTuple):
    """A glomerulus in level-0 pixels. `confidence` is its mean probability of being one."""

    outline: shapely.Polygon
    structure: str
    confidence: float


def block_maps(probabilities: NDArray[np.float32], box: NDArray[np.int64]) -> BlockMaps:
    """From the network's (classes, rows, columns) for a block with its margin."""
    margin = round(LAYOUT.margin / _CELL)
    inner = 255 * probabilities[:, margin:-margin, margin:-margin].transpose(1, 2, 0)
    glomeruli, compartments = np.split(inner[..., 1:], [len(classes.GLOMERULI)], axis=2)
    rows, columns = (side // _CELLS for side in inner.shape[:2])
    compartments = compartments.reshape(rows, _CELLS, columns, _CELLS, -1).mean(axis=(1, 3))
    return BlockMaps(box, glomeruli.round().astype(np.uint8), compartments.round().astype(np.uint8))


@dataclass(frozen=True)
class TissueMap:
    """The maps of a whole slide. `tissue` is each compartment cell's share of the tissue mask."""

    blocks: Blocks
    glomeruli: Pixels
    compartments: Pixels
    tissue: NDArray[np.float32]

    @classmethod
    def of(cls, blocks: Blocks, mask: SlideMask, parts: Iterable[BlockMaps]) -> Self:
        extent = np.divide(mask.bounds[2:], blocks.scale) / LAYOUT.stride
        columns, rows = np.ceil(extent).astype(int) + 1
        glomeruli = np.zeros((rows * _CELLS, columns * _CELLS, 2), np.uint8)
        compartments = np.zeros((rows, columns, len(classes.COMPARTMENTS)), np.uint8)
        for box, *maps in parts:
            for whole, part, cells in zip(
                (glomeruli, compartments), maps, (_CELLS, 1), strict=True
            ):
                left, top, right, bottom = box // LAYOUT.stride * cells
                whole[top:bottom, left:right] = part
        size = extent.round().astype(int).clip(1)
        shares = cv2.resize(
            (mask.labels == TISSUE) * np.uint8(255), size.tolist(), interpolation=cv2.INTER_AREA
        )
        tissue = np.zeros((rows, columns), np.float32)
        tissue[: size[1], : size[0]] = shares / 255
        return cls(blocks, glomeruli, compartments, tissue)

    def finds(self, min_confidence: float = MIN_CONFIDENCE) -> list[Find]:
        """Without specks, and with touching glomeruli split."""
        either = cv2.add(self.glomeruli[..., 0], self.glomeruli[..., 1])
        blobs, _ = ndimage.label(either > 127, np.ones((3, 3)))
        windows = enumerate(ndimage.find_objects(blobs), start=1)
        found = (find for number, window in windows for find in self._bodies(blobs, number, window))
        return [find for find in found if find.confidence >= min_confidence]

    def _bodies(self, blobs: NDArray[Any], number: int, tight: Any) -> Iterator[Find]:
        radius = _MIN_GLOMERULUS_UM / 2 / self.blocks.mpp / _CELL * _ZOOM
        window = tuple(slice(max(axis.start - 2, 0), axis.stop + 2) for axis in tight)
        if (blobs[window] == number).sum() * _ZOOM**2 < 2 * radius**2:
            return
        own = self.glomeruli[window] * np.isin(blobs[window], (0, number))[..., None]
        zoomed = cv2.resize(own, None, fx=_ZOOM, fy=_ZOOM) / 255
        either, corner = zoomed.sum(axis=2), np.array([window[1].start, window[0].start]) * _ZOOM
        for blob in traced(either > 0.5, corner):
            for body in split_at_necks(shapely.Polygon(blob.exterior), radius):
                if body.area >= np.pi * radius**2:
                    paint(inside := np.zeros(either.shape, np.uint8), [body], corner, 1, 1)
                    kinds = zoomed[inside > 0].mean(axis=0)
                    outline = self.blocks.placed(body, _CELL / _ZOOM)
                    structure = classes.GLOMERULI[kinds.argmax()]
                    yield Find(outline, structure, min(round(float(kinds.sum()), 3), 1))

    def regions(self, finds: Iterable[Find]) -> dict[str, list[shapely.Polygon]]:
        """Cortex, medulla and other tissue, reaching a little onto the glass. `SCARRED` is
        whatever would be scarred if it were cortex, so that a lab may draw the cortex elsewhere."""
        nothing, preserved, scarred, medulla, other = self._smoothed(_COMPARTMENT_UM)
        cortex = preserved + scarred
        best = np.argmax([cortex, medulla, other, nothing], axis=0)
        near = cv2.dilate((self.tissue > 0).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
        kept = self._credible(near & (best == 0), cortex / (cortex + other + 1e-6), finds)
        _, preserved, scarred, *_ = self._smoothed(_SCAR_UM)
        masks = {
            classes.CORTEX: kept,
            classes.MEDULLA: near & ~kept & (best < 3) & (medulla > other),
            classes.OTHER_TISSUE: near & ~kept & (best < 3) & (medulla <= other),
            classes.SCARRED: near & (scarred > preserved),
        }
        return {name: self._outlined(mask) for name, mask in masks.items()}

    def _smoothed(self, reach_um: float) -> list[NDArray[Any]]:
        """Each compartment's probability on the tissue near by."""
        sigma = reach_um / self.blocks.mpp / LAYOUT.stride
        layers = np.moveaxis(self.compartments, 2, 0)
        return [cv2.GaussianBlur(layer * self.tissue, (0, 0), sigma) for layer in layers]

    def _credible(
        self, cortex: NDArray[np.bool_], sureness: NDArray[Any], finds: Iterable[Find]
    ) -> NDArray[np.bool_]:
        """A doubtful or small island in another organ is no cortex, unless it has a glomerulus."""
        islands, count = ndimage.label(cortex)
        pieces, _ = ndimage.label(self.tissue > 0, np.ones((3, 3)))
        on_tissue = self.tissue > 0
        island, piece, weight = islands[on_tissue], pieces[on_tissue], self.tissue[on_tissue]

        def mean(values: NDArray[Any], groups: NDArray[Any], size: int = 0) -> NDArray[Any]:
            totals = np.bincount(groups, weight, size).clip(1e-6)
            return np.asarray(np.bincount(groups, values * weight, size) / totals)

        cell_mm2 = (self.blocks.mpp * LAYOUT.stride / 1000) ** 2
        is_large = np.bincount(island, weight, count + 1) * cell_mm2 >= _MIN_ISLAND_MM2
        is_sure = mean(sureness[on_tissue], island, count + 1) >= _SURE_CORTEX
        of_piece = mean(mean(island > 0, piece)[piece], island, count + 1)
        credible = is_sure & is_large & (of_piece >= _MIN_CORTEX_SHARE) | (of_piece >= 0.7)
        for find in finds:
            if find.confidence >= _SURE_GLOMERULUS:
                place = (find.outline.centroid.coords[0] - self.blocks.origin) / self.blocks.scale
                column, row = (place // LAYOUT.stride).astype(int)
                credible[islands[row, column]] = True
        return np.asarray(credible[islands] & cortex)

    def _outlined(self, mask: NDArray[np.bool_]) -> list[shapely.Polygon]:
        zoomed = cv2.resize(mask * np.uint8(255), None, fx=_ZOOM, fy=_ZOOM) > 127
        return [self.blocks.placed(area, LAYOUT.stride / _ZOOM) for area in traced(zoomed)]
