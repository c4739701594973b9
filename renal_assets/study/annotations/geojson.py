"""QuPath's GeoJSON, old and new."""

import json
from collections.abc import Iterator
from typing import Any

from shapely.geometry import shape

from renal_assets.study.annotations.shapes import Shape, enclosed, valid


def read_geojson(data: bytes) -> Iterator[Shape]:
    for feature in _features(json.loads(data)):
        if feature.get("geometry"):
            geometry = shape(feature["geometry"])
            if geometry.geom_type == "LineString":
                geometry = enclosed(list(geometry.coords), closed=False)
            yield Shape((_label(feature.get("properties") or {}),), valid(geometry))


def _features(document: Any) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a bare list or a single feature."""
    if isinstance(document, list):
        for item in document:
            yield from _features(item)
    elif document["type"] == "FeatureCollection":
        yield from _features(document["features"])
    else:
        yield document if document["type"] == "Feature" else {"geometry": document}


def _label(properties: dict[str, Any]) -> str:
    """The class, or the name where there is no class."""
    classification = properties.get("classification") or {}
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    return str(classification or properties.get("name") or "")
