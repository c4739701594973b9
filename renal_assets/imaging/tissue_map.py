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
from renal_assets.imaging.tissue import TISSUE, disc

LAYOUT = BlockLayout(side=280, margin=28, stride=14)
MIN_CONFIDENCE = {classes.GLOMERULUS: 0.85, classes.SCLEROSED: 0.88}
_CELLS = 4  # of the map of glomeruli, along one of the map of compartments
_CELL = LAYOUT.stride / _CELLS
_ZOOM = 3
_MIN_GLOMERULUS_UM, _RIM, _RIM_CELLS = 50, 0.25, 3
_COMPARTMENT_UM, _SCAR_UM = 130, 30
_MIN_ISLAND_MM2, _SURE_CORTEX, _MIN_CORTEX_SHARE = 0.3, 0.75, 0.25
_FIELD_UM, _FIELD_SHARE, _FIELD_GLOMERULI, _FIELD_VOTES = 3000, 0.7, 1, 0.15
_TRACE_SHARE, _TRACE_MM2 = 0.15, 1.5
_SURE_GLOMERULUS, _GLOMERULUS_UM, _GLOMERULUS_ODDS = 0.9, 300, 4.0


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


def _with_rims(owners: Pixels, doubtful: NDArray[np.bool_]) -> Pixels:
    """What is doubtful beside a numbered body, such as a thickened capsule, joins it."""
    away, nearest = ndimage.distance_transform_edt(owners == 0, return_indices=True)
    joins = (away == 0) | doubtful & (away <= _RIM_CELLS * _ZOOM)
    return np.asarray(owners[tuple(nearest)] * joins)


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

    def finds(self) -> list[Find]:
        """Without specks, and with touching glomeruli split."""
        either = cv2.add(self.glomeruli[..., 0], self.glomeruli[..., 1])
        blobs, _ = ndimage.label(either > 127, np.ones((3, 3)))
        windows = enumerate(ndimage.find_objects(blobs), start=1)
        found = (find for number, window in windows for find in self._bodies(blobs, number, window))
        return [find for find in found if find.confidence >= MIN_CONFIDENCE[find.structure]]

    def _bodies(self, blobs: NDArray[Any], number: int, tight: Any) -> Iterator[Find]:
        radius = _MIN_GLOMERULUS_UM / 2 / self.blocks.mpp / _CELL * _ZOOM
        window = tuple(
            slice(max(axis.start - _RIM_CELLS, 0), axis.stop + _RIM_CELLS) for axis in tight
        )
        if (blobs[window] == number).sum() * _ZOOM**2 < 2 * radius**2:
            return
        own = self.glomeruli[window] * np.isin(blobs[window], (0, number))[..., None]
        zoomed = cv2.resize(own, None, fx=_ZOOM, fy=_ZOOM) / 255
        either, corner = zoomed.sum(axis=2), np.array([window[1].start, window[0].start]) * _ZOOM
        cores = [shapely.Polygon(blob.exterior) for blob in traced(either > 0.5, corner)]
        bodies = [body for core in cores for body in split_at_necks(core, radius)]
        owners = np.zeros(either.shape, np.uint8)
        for owner, body in enumerate(bodies, start=1):
            paint(owners, [body], corner, 1, owner)
        rimmed = _with_rims(owners, either > _RIM)
        for owner, body in enumerate(bodies, start=1):
            if body.area >= np.pi * radius**2 and (whole := traced(rimmed == owner, corner)):
                kinds = zoomed[owners == owner].mean(axis=0)
                outline = shapely.Polygon(max(whole, key=shapely.area).exterior)
                placed, confidence = self.blocks.placed(outline, _CELL / _ZOOM), float(kinds.sum())
                yield Find(placed, classes.GLOMERULI[kinds.argmax()], min(round(confidence, 3), 1))

    def regions(self, finds: list[Find]) -> dict[str, list[shapely.Polygon]]:
        """Cortex, medulla and other tissue, reaching a little onto the glass. `SCARRED` is
        whatever would be scarred if it were cortex, so that a lab may draw the cortex elsewhere."""
        nothing, preserved, scarred, medulla, other = self._smoothed(_COMPARTMENT_UM)
        cortex = preserved + scarred
        sure = self._cells_of(find for find in finds if find.confidence >= _SURE_GLOMERULUS)
        away = cv2.distanceTransform((~sure).astype(np.uint8), cv2.DIST_L2, 3).clip(max=1e6)
        nearness = np.exp(-((away * self.blocks.mpp * LAYOUT.stride / _GLOMERULUS_UM) ** 2) / 2)
        # Glomeruli lie nowhere else, so they speak for cortex.
        best = np.argmax([cortex * _GLOMERULUS_ODDS**nearness, medulla, other, nothing], axis=0)
        near = cv2.dilate((self.tissue > 0).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
        barren = self._barren(best == 0, self._cells_of(finds))
        other[barren] += cortex[barren]
        kept = self._credible(near & (best == 0) & ~barren, cortex / (cortex + other + 1e-6), sure)
        _, preserved, scarred, *_ = self._smoothed(_SCAR_UM)
        masks = {
            classes.CORTEX: kept,
            classes.MEDULLA: near & ~kept & (best < 3) & (medulla > other),
            classes.OTHER_TISSUE: near & ~kept & (best < 3) & (medulla <= other),
            classes.SCARRED: near & (scarred > preserved),
        }
        return {name: self._outlined(mask) for name, mask in masks.items()}

    def _cells_of(self, finds: Iterable[Find]) -> NDArray[np.bool_]:
        cells = np.zeros(self.tissue.shape, bool)
        for find in finds:
            place = (find.outline.centroid.coords[0] - self.blocks.origin) / self.blocks.scale
            cells[tuple((place[::-1] // LAYOUT.stride).astype(int))] = True
        return cells

    def _barren(self, cortex: NDArray[np.bool_], glomeruli: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Wide fields with hardly a glomerulus, as in a tumour whose cells look like tubules.
        No needle core is wide enough to be one."""
        cell_um = self.blocks.mpp * LAYOUT.stride
        field = disc(_FIELD_UM / cell_um).astype(np.float32)

        def in_field(cells: NDArray[Any]) -> NDArray[Any]:
            return cv2.filter2D(cells.astype(np.float32), -1, field, borderType=cv2.BORDER_CONSTANT)

        is_wide = in_field(cortex * self.tissue) > _FIELD_SHARE * field.sum()
        centres = is_wide & (in_field(glomeruli) < _FIELD_GLOMERULI + 0.5)
        return np.asarray(cortex & (in_field(centres) > _FIELD_VOTES * field.sum()))

    def _smoothed(self, reach_um: float) -> list[NDArray[Any]]:
        """Each compartment's probability on the tissue near by."""
        sigma = reach_um / self.blocks.mpp / LAYOUT.stride
        layers = np.moveaxis(self.compartments, 2, 0)
        return [cv2.GaussianBlur(layer * self.tissue, (0, 0), sigma) for layer in layers]

    def _credible(
        self, cortex: NDArray[np.bool_], sureness: NDArray[Any], glomeruli: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """A doubtful or small island in other tissue is no cortex, unless it has a glomerulus.
        Nor is a mere trace on a slide that has none."""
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
        credible[islands[glomeruli]] = True
        kept = credible[islands] & cortex
        is_trace = self.tissue[kept].sum() < min(weight.sum() * _TRACE_SHARE, _TRACE_MM2 / cell_mm2)
        return np.asarray(kept & (glomeruli[kept].any() or not is_trace))

    def _outlined(self, mask: NDArray[np.bool_]) -> list[shapely.Polygon]:
        zoomed = cv2.resize(mask * np.uint8(255), None, fx=_ZOOM, fy=_ZOOM) > 127
        return [self.blocks.placed(area, LAYOUT.stride / _ZOOM) for area in traced(zoomed)]
