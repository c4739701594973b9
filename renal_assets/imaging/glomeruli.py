"""From outlines as people draw them to one outline for each glomerulus on the tissue."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import Box
from renal_assets.imaging.tissue import TISSUE

MIN_UM, MAX_UM = 20, 700
_MIN_TISSUE, _SAME_OVERLAP = 0.1, 0.7


@dataclass(frozen=True)
class Glomerulus:
    """An outline or a point in level-0 pixels. `problem` says why it does not count."""

    geometry: shapely.Geometry
    structure: str
    problem: str | None = None

    def is_the_same_as(self, other: shapely.Geometry) -> bool:
        """Whether one of the two lies about the other's centre."""
        return bool(
            self.geometry.intersects(other.centroid) or other.intersects(self.geometry.centroid)
        )


def square_about(geometry: shapely.Geometry, mpp: tuple[float, float], point_um: float) -> Box:
    """The smallest square that holds an outline, or one of `point_um` about a point."""
    left, top, right, bottom = geometry.bounds
    side = max((right - left) * mpp[0], (bottom - top) * mpp[1]) or point_um
    width, height = max(1, round(side / mpp[0])), max(1, round(side / mpp[1]))
    return round((left + right - width) / 2), round((top + bottom - height) / 2), width, height


def screen(
    drawn: Iterable[tuple[shapely.Geometry, str]], mask: SlideMask, mpp: tuple[float, float]
) -> list[Glomerulus]:
    """Each part of each (geometry, structure), in reading order, with any problem.

    Of outlines that lie on one another, such as a tuft and its capsule, the largest counts.
    """
    parts = [
        (part, structure)
        for geometry, structure in drawn
        for part in _without_loops(shapely.get_parts(shapely.get_parts(geometry)))
    ]
    parts.sort(key=lambda part: (-part[0].area, part[0].wkb))
    tree, found = shapely.STRtree([part for part, _ in parts]), list[Glomerulus]()
    for index, (part, structure) in enumerate(parts):
        problem = _problem(part, mask, mpp)
        larger = [found[i] for i in tree.query(part) if i < index and not found[i].problem]
        if problem is None and any(_lies_on(part, other.geometry) for other in larger):
            problem = "lies on another outline"
        found.append(Glomerulus(part, structure, problem))
    return sorted(found, key=lambda one: np.nan_to_num(one.geometry.bounds[1::-1]).tolist())


def _without_loops(parts: NDArray[Any]) -> list[shapely.Geometry]:
    """A line that overshoots its start closes a small loop, which touches what was meant."""
    first, second = shapely.STRtree(parts).query(parts, "touches")
    areas = shapely.area(parts)
    return list(np.delete(parts, first[areas[first] < areas[second] / 2]))


def _lies_on(part: shapely.Geometry, other: shapely.Geometry) -> bool:
    shared = part.intersection(other)
    return not shared.is_empty and bool(shared.area >= _SAME_OVERLAP * part.area)


def _problem(part: shapely.Geometry, mask: SlideMask, mpp: tuple[float, float]) -> str | None:
    if part.is_empty or part.geom_type not in ("Point", "Polygon"):
        return "is a line, not an outline"
    corners = np.reshape(part.bounds, (2, 2))
    across = (np.ptp(corners, axis=0) * mpp).max()
    if part.geom_type == "Polygon" and not MIN_UM <= across <= MAX_UM:
        return f"is not {MIN_UM} to {MAX_UM} µm across"
    on_mask = (corners - mask.bounds[:2]) / mask.scale
    centre = on_mask.mean(axis=0)
    if not ((centre >= 0) & (centre < mask.labels.shape[::-1])).all():
        return "is off the slide"
    (left, top), (right, bottom) = on_mask.clip(0).astype(int)
    if (mask.labels[top : bottom + 1, left : right + 1] == TISSUE).mean() < _MIN_TISSUE:
        return "is off the tissue"
    return None
