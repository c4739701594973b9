"""A slide's outlines as they are being corrected."""

import functools
from pathlib import Path
from typing import Any

import shapely

from renal_assets.imaging import classes
from renal_assets.imaging.glomeruli import MAX_UM, Glomerulus, screen, square_about
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.polygons import area_of, parts_of, rings_of
from renal_assets.imaging.segmentation import Shapes
from renal_assets.methods.slides.outputs import MASK, Scan
from renal_assets.methods.slides.placement import outlines_of
from renal_assets.methods.structures.glomeruli import marked_and_found
from renal_assets.methods.structures.shapes import compartments_of, read_confidences, read_shapes
from renal_assets.results.fingerprints import file_digest
from renal_assets.results.models import utc_now
from renal_assets.review.journal import RefusedError
from renal_assets.review.requests import SlideEdit
from renal_assets.steps.state import SlideState
from renal_assets.study.annotations.geojson import geojson_text, qupath_feature
from renal_assets.study.annotations.outlines import Outlines, read_outlines
from renal_assets.study.review import FOLDER, ReviewFolder, ReviewNote

REJECTED = "other"
_SAME_UM = 60
_OUTSIDE = (classes.MEDULLA, classes.OTHER_TISSUE, classes.NO_TISSUE)


class Draft:
    """From the review's file, or until there is one from the user's, which is only read."""

    def __init__(self, slide: SlideState) -> None:
        if slide.entry.crops or "segmentation" not in slide.receipts:
            raise RefusedError(
                "This slide has no outlines to correct: it is not scored yet, or came as crops."
            )
        self._slide, self._scan = slide, Scan.of(slide)
        self._mask, self._found, self._confidences = _of_the_model(
            slide.result("slide_scan"), slide.result("segmentation")
        )
        path, own = ReviewFolder(slide.study.root).outlines(slide.slide_id), slide.entry.annotation
        if path.exists():
            drawn = read_outlines(path, {}).placed(self._scan.bounds, None)
        else:
            drawn = outlines_of(slide)
        brought = (
            own
            and not own.path.startswith(f"{FOLDER}/")
            and file_digest(slide.study.root / own.path)
        )
        has_marks = bool(drawn.shapes.keys() & set(classes.GLOMERULI))
        self.note = drawn.review or ReviewNote(adds_to_finds=not has_marks, base=brought or None)
        self._shapes = {name: list(shapely.get_parts(own)) for name, own in drawn.shapes.items()}

    def glomeruli(self) -> list[dict[str, Any]]:
        """The least confident first. Their order does not change as they are decided."""
        finds = [g for name in classes.GLOMERULI for g in self._found.get(name, ())]
        tree, rows = shapely.STRtree(finds), []
        for id_, (one, is_decided) in self._listed().items():
            left, top, size, _ = square_about(
                one.geometry, self._scan.pixel_size, self._slide.study.settings.glomeruli.point_um
            )
            under = (
                self._confidences.get(finds[i].wkt)
                for i in tree.query(one.geometry.centroid, "intersects")
            )
            ring = (
                one.geometry.exterior
                if one.geometry.area
                else one.geometry.buffer(size / 4).exterior
            )
            rows.append(
                {
                    "id": id_,
                    "structure": one.structure,
                    "decided": is_decided,
                    "confidence": next(under, None),
                }
                | {"x": left + size / 2, "y": top + size / 2, "size": size}
                | {"outline": shapely.get_coordinates(ring).round().tolist()}
            )
        return sorted(rows, key=lambda row: (row["confidence"] or 2, row["id"]))

    def compartments(self) -> dict[str, list[Any]]:
        areas = {} if self._slide.stain.is_format_1 else self._areas()
        return {name: rings_of([area & self._mask.frame]) for name, area in areas.items()}

    def apply(self, edit: SlideEdit) -> str:
        """Gives what was done, for the journal."""
        if edit.action == "reviewed":
            self._finish(edit.who)
            return "marked as reviewed"
        if edit.action == "paint":
            self._paint(edit)
            return f"painted {edit.structure.replace('_', ' ')}"
        if edit.structure not in (*classes.GLOMERULI, REJECTED):
            raise RefusedError("A glomerulus is open, sclerosed or rejected.")
        geometry = self._new(edit) if edit.action == "add" else self._taken(edit.glomerulus)
        if geometry.area or edit.structure != REJECTED:
            self._shapes.setdefault(edit.structure, []).append(geometry)
        verb = (
            "added"
            if edit.action == "add"
            else "rejected"
            if edit.structure == REJECTED
            else "accepted"
        )
        return f"{verb} {_id_of(geometry)}" + " as sclerosed" * (
            edit.structure == classes.SCLEROSED
        )

    def text(self, who: str) -> str:
        note, origin = (
            self.note.model_dump() | {"edited_by": who, "edited_at": utc_now()},
            self._scan.bounds[:2],
        )
        features = (
            qupath_feature(g, name, origin) for name, own in self._shapes.items() for g in own
        )
        return geojson_text(features, review=note)

    def _outlines(self) -> Outlines:
        return Outlines({name: own for name, own in self._shapes.items() if own}, review=self.note)

    def _areas(self) -> dict[str, shapely.Geometry]:
        return compartments_of(self._slide, self._outlines(), self._found, self._mask).by_name()

    def _listed(self) -> dict[str, tuple[Glomerulus, bool]]:
        """By id, each with whether somebody has decided on it."""
        marked, found, _ = marked_and_found(self._slide, self._outlines(), self._found, self._mask)
        largest = (MAX_UM / self._scan.mpp) ** 2
        rejected = [
            Glomerulus(g, REJECTED) for g in self._shapes.get(REJECTED, ()) if 0 < g.area < largest
        ]
        every = [*((one, False) for one in found), *((one, True) for one in (*rejected, *marked))]
        return {
            _id_of(one.geometry): (one, is_decided) for one, is_decided in every if not one.problem
        }

    def _taken(self, id_: str) -> shapely.Geometry:
        if not (listed := self._listed().get(id_)):
            raise RefusedError("There is no such glomerulus any more.")
        for name in (*classes.GLOMERULI, REJECTED):
            self._shapes[name] = [
                g for g in self._shapes.get(name, ()) if not g.equals(listed[0].geometry)
            ]
        if (
            not any(self._shapes[name] for name in classes.GLOMERULI)
            and not self.note.adds_to_finds
        ):
            self._shapes.setdefault(
                "complete", [self._mask.frame]
            )  # or the model's finds would come back
        return listed[0].geometry

    def _new(self, edit: SlideEdit) -> shapely.Geometry:
        if len(edit.points) != 1:
            raise RefusedError("Click on one place.")
        point = shapely.Point(edit.points[0])
        [one] = screen([(point, edit.structure)], self._mask, self._scan.pixel_size)
        reach = _SAME_UM / self._scan.mpp
        if any(
            own.geometry.distance(point) <= reach * (not own.geometry.area)
            for own, _ in self._listed().values()
        ):
            raise RefusedError("There is a glomerulus here already.")
        if one.problem:
            raise RefusedError(f"That place {one.problem}.")
        return point

    def _paint(self, edit: SlideEdit) -> None:
        if (
            self._slide.stain.is_format_1
            or not edit.points
            or edit.structure not in (classes.CORTEX, *_OUTSIDE)
        ):
            raise RefusedError("Painting needs a stroke, and a study that has the tissue model.")
        stroke = shapely.LineString(edit.points * (1 + (len(edit.points) == 1))).buffer(
            edit.radius, 4
        )
        if edit.structure == classes.CORTEX:  # an outline of this class is all of the cortex
            self._shapes[classes.CORTEX] = [self._areas()[classes.CORTEX]]
        for name in _OUTSIDE:
            self._shapes[name] = parts_of([area_of(self._shapes.get(name, [])) - stroke])
        self._shapes[edit.structure] = parts_of([area_of([*self._shapes[edit.structure], stroke])])

    def _finish(self, who: str) -> None:
        """What is left undecided is accepted."""
        for one, is_decided in self._listed().values():
            if not is_decided:
                self._shapes.setdefault(one.structure, []).append(one.geometry)
        if not self._slide.stain.is_format_1 and any(
            map(self._shapes.get, (classes.PRESERVED, classes.SCARRED))
        ):
            # In a Complete area, these classes would be all that there is.
            areas = self._areas()
            self._shapes |= {
                name: parts_of([areas[name]]) for name in (classes.CORTEX, classes.SCARRED)
            }
        self._shapes["complete"], self.note = (
            [self._mask.frame],
            self.note.model_copy(update={"reviewed_by": who}),
        )


@functools.lru_cache(maxsize=4)
def _of_the_model(
    scan: Path, segmentation: Path
) -> tuple[SlideMask, Shapes, dict[str, float | None]]:
    return SlideMask.load(scan / MASK), read_shapes(segmentation), read_confidences(segmentation)


def _id_of(geometry: shapely.Geometry) -> str:
    """The same once its corners are rounded, as they are in the file."""
    centre = shapely.transform(geometry, lambda points: points.round(2)).centroid
    return f"x{centre.x:.0f}_y{centre.y:.0f}"
