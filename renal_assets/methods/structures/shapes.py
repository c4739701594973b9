"""Outlines as they are stored between steps."""

from collections.abc import Mapping
from pathlib import Path

import shapely

from renal_assets.imaging import classes
from renal_assets.imaging.compartments import Compartments
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.segmentation import Shapes
from renal_assets.methods.slides.outputs import Scan
from renal_assets.results.tables import Table
from renal_assets.steps.state import SlideState
from renal_assets.study.annotations.outlines import Outlines

_SHAPES = Table(
    "shapes",
    "",
    {"structure": ("VARCHAR", ""), "outline": ("VARCHAR", ""), "confidence": ("DOUBLE", "")},
)


def write_shapes(
    folder: Path, shapes: Shapes, confidences: Mapping[shapely.Polygon, float] | None = None
) -> None:
    rows = [
        {"structure": name, "outline": one.wkt, "confidence": (confidences or {}).get(one)}
        for name, own in sorted(shapes.items())
        for one in own
    ]
    _SHAPES.write_rows(folder, rows)


def read_confidences(folder: Path) -> dict[str, float | None]:
    """By outline, as WKT."""
    return {row["outline"]: row["confidence"] for row in _SHAPES.read(folder).to_pylist()}


def compartments_of(
    slide: SlideState, outlines: Outlines, found: Shapes, mask: SlideMask
) -> Compartments:
    detect = slide.study.settings.cortex.estimate
    return Compartments.of(found, outlines.shapes, mask, Scan.of(slide).mpp, detect)


def read_shapes(folder: Path) -> Shapes:
    shapes: Shapes = {}
    for row in _SHAPES.read(folder).to_pylist():
        shapes.setdefault(row["structure"], []).append(shapely.from_wkt(row["outline"]))
    return shapes


def cortex_of(slide: SlideState) -> shapely.Geometry | None:
    """In level-0 pixels, or None where all tissue counts."""
    return next(iter(read_shapes(slide.result("cortex")).get(classes.CORTEX, ())), None)
