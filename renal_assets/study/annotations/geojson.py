"""QuPath's GeoJSON, old and new."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import shape

from renal_assets.imaging.classes import COLOURS
from renal_assets.study.annotations.shapes import Drawing, Shape, enclosed, finite, valid
from renal_assets.study.review import ReviewNote


def read_geojson(data: bytes) -> Drawing:
    document = json.loads(data, parse_float=finite, parse_constant=_constant)
    review = document.get("review") if isinstance(document, dict) else None
    return Drawing(list(_shapes(document)), review=review and ReviewNote.model_validate(review))


def _shapes(document: Any) -> Iterator[Shape]:
    for feature in _features(document):
        if feature.get("geometry"):
            geometry = shape(feature["geometry"])
            if geometry.geom_type == "LineString":
                geometry = enclosed(list(geometry.coords), closed=False)
            yield Shape((_label(feature.get("properties") or {}),), valid(geometry))


def qupath_feature(
    geometry: shapely.Geometry,
    name: str,
    origin: Sequence[int],
    colour: Sequence[int] = (),
    /,
    **more: Any,
) -> dict[str, Any]:
    """A geometry in level-0 pixels, measured from `origin`, the scanned area's corner, as QuPath
    does. `more` are further properties."""
    moved = shapely.transform(geometry, lambda points: (points - origin).round(2))
    return _feature(json.loads(shapely.to_geojson(valid(moved))), name, colour, more)


def qupath_tile(
    box: Sequence[int], name: str, colour: Sequence[int], **more: Any
) -> dict[str, Any]:
    """The same for x, y, width and height from that corner. A slide has thousands of these."""
    left, top, right, bottom = *box[:2], box[0] + box[2], box[1] + box[3]
    ring = [[right, top], [right, bottom], [left, bottom], [left, top], [right, top]]
    square = {"type": "Polygon", "coordinates": [ring]}
    return _feature(square, name, colour, {"objectType": "tile"} | more)


def _feature(
    geometry: dict[str, Any], name: str, colour: Sequence[int], more: dict[str, Any]
) -> dict[str, Any]:
    classification = {
        "name": name if colour else name.replace("_", " ").capitalize(),
        "color": list(colour or COLOURS[name]),
    }
    properties = {"objectType": "annotation", "classification": classification} | more
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_geojson(path: Path, features: Iterable[dict[str, Any]]) -> None:
    path.write_text(geojson_text(features), encoding="utf-8")


def geojson_text(features: Iterable[dict[str, Any]], **members: object) -> str:
    drawn = [feature for feature in features if any(feature["geometry"].get("coordinates", ()))]
    return json.dumps({"type": "FeatureCollection", "features": drawn, **members})


def _constant(_name: str) -> None:
    """QuPath writes NaN for a missing measurement. As a coordinate, None is refused."""


def _features(document: Any) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a bare list or a single feature, and may nest objects in it."""
    if isinstance(document, list):
        for item in document:
            yield from _features(item)
    elif document["type"] == "FeatureCollection":
        yield from _features(document["features"])
    else:
        yield document if document["type"].lower() == "feature" else {"geometry": document}
        yield from _features((document.get("properties") or {}).get("childObjects") or [])


def _label(properties: dict[str, Any]) -> str:
    """The class, or the name where there is no class."""
    classification = properties.get("classification") or {}
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    return str(classification or properties.get("name") or "")
