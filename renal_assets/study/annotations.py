"""QuPath's GeoJSON: the cortex that counts, and the areas to ignore."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely
from shapely import affinity
from shapely.errors import ShapelyError
from shapely.geometry import shape

from renal_assets.errors import BadInputError

MAX_BYTES = 200_000_000
_CLASSES = {"cortex": "cortex", "renal cortex": "cortex", "ignore": "ignore"}


@dataclass(frozen=True)
class Regions:
    """Each is None where nothing of that class is outlined."""

    cortex: shapely.Geometry | None = None
    ignore: shapely.Geometry | None = None


def read_regions(path: Path | None, origin: tuple[int, int] = (0, 0)) -> Regions:
    """The regions in level-0 pixels. QuPath measures from `origin`, the scanned area's corner."""
    if path is None:
        return Regions()
    if path.stat().st_size > MAX_BYTES:
        raise BadInputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB.")
    found: dict[str, list[shapely.Geometry]] = {}
    try:
        for feature in _features(json.loads(path.read_bytes())):
            if region := _region_of(feature.get("properties") or {}):
                found.setdefault(region, []).append(_area(feature, region, path))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, ShapelyError) as error:
        raise BadInputError(
            f"{path.name} is not GeoJSON that can be read ({error}). Export it from QuPath again."
        ) from error
    merged = {region: shapely.union_all(areas) for region, areas in found.items()}
    return Regions(**{region: affinity.translate(area, *origin) for region, area in merged.items()})


def _features(document: Any) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a bare list or a single feature."""
    if isinstance(document, list):
        for item in document:
            yield from _features(item)
    elif document["type"] == "FeatureCollection":
        yield from _features(document["features"])
    else:
        yield document


def _region_of(properties: dict[str, Any]) -> str | None:
    """By class, or by name where there is no class. `Ignore*` and `Cortex: scar` count."""
    classification = properties.get("classification") or {}
    if isinstance(classification, dict):
        classification = classification.get("name") or ":".join(classification.get("names", ()))
    label = classification or properties.get("name") or ""
    return _CLASSES.get(label.split(":")[0].strip("* ").casefold())


def _area(feature: dict[str, Any], region: str, path: Path) -> shapely.Geometry:
    area = shapely.make_valid(shape(feature["geometry"]), method="structure", keep_collapsed=False)
    if not area.area > 0:
        raise BadInputError(
            f"{path.name} has a line or point of class {region.title()}. Draw it as a closed area."
        )
    return area
