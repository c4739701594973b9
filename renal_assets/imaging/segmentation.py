"""Segment a slide block by block, and join the blocks' outlines into whole structures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from renal_assets.imaging.blocks import BlockLayout, Blocks
from renal_assets.imaging.classes import GLOMERULUS, SCLEROSED
from renal_assets.imaging.polygons import parts_of, split_at_necks, traced

Shapes = dict[str, list[shapely.Polygon]]
LAYOUT = BlockLayout(side=640, margin=48, stride=16)
_CONFIDENT, _MIN_CONFIDENT_SHARE = 0.8, 0.3
_MIN_GLOMERULUS_UM, _MIN_OTHER_UM = 55, 10


@dataclass(frozen=True)
class Segmentation:
    """How to outline one slide's structures. The first of `classes` is the background."""

    classes: Sequence[str]
    blocks: Blocks

    def trace_block(self, probabilities: NDArray[np.float32], box: NDArray[np.int64]) -> Shapes:
        """One block's outlines. They reach one pixel into the next block, so that the two join."""
        inner = slice(LAYOUT.margin, 1 - LAYOUT.margin)
        found = probabilities[:, inner, inner]
        either = np.isin(self.classes, (GLOMERULUS, SCLEROSED))
        glomerular, best = (
            found[either].sum(axis=0),
            np.where(either[:, None, None], 0, found).argmax(axis=0),
        )
        masks = {
            name: (best == i) & (glomerular <= 0.5) for i, name in enumerate(self.classes) if i
        }
        masks |= {GLOMERULUS: glomerular > 0.5, "confident": glomerular > _CONFIDENT}
        if SCLEROSED in self.classes:
            masks[SCLEROSED] = found[self.classes.index(SCLEROSED)] > glomerular.clip(0.5) / 2
        return {name: traced(mask, box[:2]) for name, mask in masks.items()}

    def join(self, blocks: Iterable[Shapes]) -> Shapes:
        """In level-0 pixels, without specks, and with touching glomeruli split."""
        pieces: Shapes = defaultdict(list)
        for block in blocks:
            for name, polygons in block.items():
                pieces[name] += polygons
        whole = defaultdict(
            list, {name: parts_of(shapely.union_all(own)) for name, own in pieces.items()}
        )
        confident, sclerosed = (
            shapely.STRtree(whole.pop(name, [])) for name in ("confident", SCLEROSED)
        )
        radius, found = _MIN_GLOMERULUS_UM / 2 / self.blocks.mpp, defaultdict(list)
        for blob in whole.pop(GLOMERULUS, []):
            filled = shapely.Polygon(blob.exterior)
            for body in split_at_necks(filled, radius) if filled.area >= np.pi * radius**2 else ():
                if (
                    body.area >= np.pi * radius**2
                    and share_in(body, confident) >= _MIN_CONFIDENT_SHARE
                ):
                    found[SCLEROSED if share_in(body, sclerosed) > 0.5 else GLOMERULUS].append(body)
        for name, polygons in whole.items():
            found[name] = [p for p in polygons if p.area >= (_MIN_OTHER_UM / self.blocks.mpp) ** 2]
        return {name: list(map(self.blocks.placed, own)) for name, own in found.items() if own}


def share_in(polygon: shapely.Geometry, others: shapely.STRtree) -> float:
    """How much of the polygon lies in the others, which do not overlap."""
    near = others.geometries[others.query(polygon)]
    return float(shapely.area(shapely.intersection(polygon, near)).sum() / polygon.area)


def matches(drawn: Sequence[shapely.Geometry], found: Sequence[shapely.Geometry]) -> list[bool]:
    """For each of `drawn`, whether one of `found` overlaps it with an IoU over 0.5."""
    tree = shapely.STRtree(found)

    def is_found(outline: shapely.Geometry) -> bool:
        near = tree.geometries[tree.query(outline)]
        shared = shapely.area(shapely.intersection(outline, near))
        return bool((shared > (outline.area + shapely.area(near) - shared) / 2).any())

    return [is_found(outline) for outline in drawn]
