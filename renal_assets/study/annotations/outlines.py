"""Read an annotation file into structures, and place them on the slide."""

import gzip
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from xml.etree.ElementTree import ParseError

import numpy as np
import shapely
from shapely import affinity
from shapely.errors import ShapelyError

from renal_assets.errors import BadInputError
from renal_assets.imaging.classes import COMPARTMENTS, GLOMERULI
from renal_assets.study.annotations.classes import structure_of
from renal_assets.study.annotations.geojson import read_geojson
from renal_assets.study.annotations.shapes import Frame
from renal_assets.study.annotations.xml_formats import read_xml
from renal_assets.study.review import ReviewNote

MAX_BYTES, MAX_VERTICES = 200_000_000, 3_000_000
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


@dataclass(frozen=True)
class Outlines:
    """Geometries by structure. `unknown` counts those of each class that names no structure.

    The other fields are those of the file's `Drawing`.
    """

    shapes: dict[str, list[shapely.Geometry]] = field(default_factory=dict)
    frame: Frame = "slide"
    unknown: dict[str, int] = field(default_factory=dict)
    mpp: float | None = None
    is_imagescope: bool = False
    review: ReviewNote | None = None

    def area(self, structure: str) -> shapely.Geometry | None:
        """All of a structure, or None if nothing of it is outlined."""
        return shapely.union_all(self.shapes[structure]) if structure in self.shapes else None

    def placed(self, origin: Sequence[int], from_nanometres: Sequence[float] | None) -> Self:
        """In level-0 pixels, given the scanned area's corner and the scanner's affine matrix."""
        if self.frame == "nanometres" and self.shapes and from_nanometres is None:
            raise BadInputError(
                "NDP.view's annotations can be placed only on the NDPI file that they were drawn "
                "on. Use that file, or export them from QuPath as GeoJSON."
            )
        shifted = (1, 0, 0, 1, *(origin[:2] if self.frame == "scanned_area" else (0, 0)))
        return self.moved((from_nanometres or ()) if self.frame == "nanometres" else shifted)

    def moved(self, matrix: Sequence[float]) -> Self:
        """To level-0 pixels, by shapely's affine matrix."""
        shapes = {
            structure: [affinity.affine_transform(geometry, matrix) for geometry in own]
            for structure, own in self.shapes.items()
        }
        return replace(self, shapes=shapes, frame="slide")


def read_outlines(path: Path | None, classes: Mapping[str, str]) -> Outlines:
    """In the file's own coordinates. `classes` maps the user's class names to structures."""
    if path is None:
        return Outlines()
    data = _unpacked(path)
    # Counted in the text, before anything is built.
    marks = max(data.count(b"[") + data.count(b"{"), data.count(b",") // 4, data.count(b"<") // 2)
    if marks > MAX_VERTICES:
        raise BadInputError(f"{path.name} is over the limit of about {MAX_VERTICES:,} vertices.")
    try:
        with np.errstate(invalid="ignore"):
            is_xml = path.suffix.lower() in (".xml", ".ndpa", ".annotations")
            drawing = read_xml(data) if is_xml else read_geojson(data)
        drawn = drawing.shapes
        if not (np.abs(shapely.get_coordinates([s.geometry for s in drawn])) < 1e12).all():
            raise ValueError("a coordinate is not a number")
    except (*_UNREADABLE, ShapelyError, ParseError) as error:
        raise BadInputError(f"{path.name} cannot be read ({error}). Export it again.") from error
    shapes, unknown = defaultdict(list), Counter[str]()
    for shape in drawn:
        structure = structure_of(shape.labels, classes)
        if structure is None or (structure in COMPARTMENTS and not shape.geometry.area > 0):
            unknown[next(filter(None, shape.labels), "")] += 1
        elif structure in ("cortex", "ignore", "complete") and not shape.geometry.area > 0:
            raise BadInputError(
                f"{path.name} has a line or point of class {structure.capitalize()}. "
                "Draw it as a closed area."
            )
        elif structure != "unused":
            shapes[structure].append(shape.geometry)
    for name in unknown if shapes.keys() & set(GLOMERULI) else ():
        if "glom" in name.casefold():  # the others would pass for all of the slide's glomeruli
            raise BadInputError(
                f"{path.name} has glomeruli, and outlines of the unknown class {name!r}. Under "
                "[annotations] "
                f'in study.toml, set classes."{name}" to "glomerulus", '
                '"sclerosed_glomerulus" or "unused".'
            )
    return Outlines(
        dict(shapes),
        drawing.frame,
        dict(unknown),
        drawing.mpp,
        drawing.is_imagescope,
        drawing.review,
    )


def _unpacked(path: Path) -> bytes:
    """QuPath can compress its GeoJSON in two ways."""
    try:
        with ExitStack() as files:
            stream: Any = files.enter_context(path.open("rb"))
            if path.suffix.lower() == ".gz":
                stream = gzip.GzipFile(fileobj=stream)
            elif path.suffix.lower() == ".zip":
                archive = zipfile.ZipFile(stream)
                [name] = (
                    n
                    for n in archive.namelist()
                    if n.lower().endswith("json") and "__MACOSX" not in n
                )
                stream = archive.open(name)
            data: bytes = b"" if path.stat().st_size > MAX_BYTES else stream.read(MAX_BYTES + 1)
    except (
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        RuntimeError,
    ) as error:
        raise BadInputError(
            f"{path.name} is damaged, or does not hold one GeoJSON file."
        ) from error
    if max(len(data), path.stat().st_size) > MAX_BYTES:
        raise BadInputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB.")
    return data
