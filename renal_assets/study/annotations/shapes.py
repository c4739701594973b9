"""What every annotation format comes down to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import shapely
from shapely import affinity

from renal_assets.study.review import ReviewNote

Frame = Literal["slide", "scanned_area", "nanometres"]
"""Coordinates are level-0 pixels from the slide's corner or from the scanned area's, or
nanometres from the centre of the glass."""

_MAX_GAP = 0.15  # of a freehand line's length


@dataclass(frozen=True)
class Shape:
    """`labels` are the texts that may name its class, the most telling first."""

    labels: tuple[str, ...]
    geometry: shapely.Geometry


@dataclass(frozen=True)
class Drawing:
    """A file's shapes. `mpp` is the pixel size of the image that it says they were drawn on."""

    shapes: list[Shape]
    frame: Frame = "scanned_area"
    mpp: float | None = None
    is_imagescope: bool = False
    review: ReviewNote | None = None


def finite(text: str) -> float:
    """Mending an outline would quietly drop a vertex that is NaN."""
    if not math.isfinite(value := float(text)):
        raise ValueError("a coordinate is not a number")
    return value


def enclosed(points: Sequence[tuple[float, float]], closed: bool = True) -> shapely.Geometry:
    """The area inside the points. A line whose ends nearly meet was meant to enclose one."""
    if len(points) < 3:
        return shapely.Point(points[0]) if len(points) == 1 else shapely.LineString(points)
    line = shapely.LineString(points)
    gap = shapely.Point(points[0]).distance(shapely.Point(points[-1]))
    return valid(shapely.Polygon(points)) if closed or gap <= _MAX_GAP * line.length else line


def ellipse(x: float, y: float, half_width: float, half_height: float) -> shapely.Geometry:
    return affinity.scale(shapely.Point(x, y).buffer(1), half_width, half_height)


def valid(geometry: shapely.Geometry) -> shapely.Geometry:
    """An outline that crosses itself, mended."""
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)
