"""Between pixels and polygons."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

_SUBPIXEL_BITS = 4
_MAX_NECK = 0.75


def parts_of(geometry: Any) -> list[shapely.Polygon]:
    """The polygons in a geometry, or in an array of them."""
    parts = shapely.get_parts(shapely.get_parts(np.asarray(geometry, object)))
    return [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]


def area_of(geometry: Any) -> shapely.Geometry:
    """The union of its polygons. GEOS cannot overlay a collection with stray lines in it."""
    return shapely.MultiPolygon(parts_of(shapely.union_all(parts_of(geometry))))


def paint(
    canvas: NDArray[Any],
    areas: Iterable[shapely.Geometry],
    corner: Any,
    scale: Any,
    value: int,
) -> None:
    """Fill `areas` on a canvas that starts at `corner`, with pixels of `scale`, in their units."""
    for polygon in parts_of(list(areas)):
        rings = [
            (shapely.get_coordinates(r) - corner) / scale - 0.5 for r in shapely.get_rings(polygon)
        ]
        fixed = [
            (ring.clip(-1e6, 1e6) * 2**_SUBPIXEL_BITS).round().astype(np.int32) for ring in rings
        ]
        cv2.fillPoly(canvas, fixed, [value], shift=_SUBPIXEL_BITS)


def traced(mask: NDArray[Any], corner: Any = (0, 0), scale: Any = 1) -> list[shapely.Polygon]:
    """Polygons, with their holes, through the centres of the mask's edge pixels."""
    contours, tree = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    rings: dict[int, list[Any]] = {}
    for index, contour in enumerate(contours):
        if len(contour) > 2:
            parent = tree[0, index, 3]
            rings.setdefault(index if parent < 0 else parent, []).append(
                (contour[:, 0] + 0.5) * scale + corner
            )
    polygons = [shapely.Polygon(shell, holes) for shell, *holes in rings.values()]
    return parts_of(shapely.make_valid(polygons, method="structure", keep_collapsed=False))


def split_at_necks(polygon: shapely.Polygon, least_radius: float) -> list[shapely.Polygon]:
    """Round bodies that touch, apart. The units are pixels."""
    corner = np.floor(polygon.bounds[:2]) - 2
    inside = np.zeros(tuple((np.ceil(polygon.bounds[2:]) + 2 - corner).astype(int)[::-1]), np.uint8)
    paint(inside, [polygon], corner, 1, 1)
    depth, best = ndimage.distance_transform_edt(inside), (1, inside)
    for level in range(1, int(depth.max() * _MAX_NECK) + 1):
        cores, count = ndimage.label(depth > level)
        if count > best[0]:
            peaks = np.array(ndimage.maximum(depth, cores, range(1, count + 1)))
            bodies = 1 + np.flatnonzero(peaks >= max(least_radius, level / _MAX_NECK))
            best = max(
                best, (len(bodies), cores * np.isin(cores, bodies)), key=lambda pair: pair[0]
            )
    if best[0] == 1:
        return [polygon]
    nearest = ndimage.distance_transform_edt(
        best[1] == 0, return_distances=False, return_indices=True
    )
    owners = best[1][tuple(nearest)] * inside
    return [part for body in np.unique(owners)[1:] for part in traced(owners == body, corner)]


def rings_of(areas: Sequence[shapely.Geometry]) -> list[list[list[int]]]:
    """The corners of every edge, outer and inner, in whole pixels."""
    rings = (ring for polygon in parts_of(list(areas)) for ring in shapely.get_rings(polygon))
    return [shapely.get_coordinates(ring).round().astype(int).tolist() for ring in rings]
