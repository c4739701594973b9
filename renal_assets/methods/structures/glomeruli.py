"""Each slide's glomeruli and other structures: those annotated, and those the segmenter found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from renal_assets.errors import BadInputError, DamagedRegionError
from renal_assets.imaging import pictures
from renal_assets.imaging.classes import GLOMERULI as KINDS_OF_GLOMERULUS
from renal_assets.imaging.classes import OTHER_STRUCTURES, SCLEROSED
from renal_assets.imaging.crops import CROP
from renal_assets.imaging.glomeruli import Glomerulus, screen, square_about
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.polygons import parts_of
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.segmentation import Shapes
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.slides.placement import outlines_of, require_origin
from renal_assets.methods.slides.scan import mask_of, sections_of
from renal_assets.methods.structures.outputs import GLOMERULI, OUTLINES_LEFT_OUT, Structures
from renal_assets.methods.structures.shapes import (
    compartments_of,
    read_confidences,
    read_shapes,
    write_shapes,
)
from renal_assets.results.layout import THUMBNAIL
from renal_assets.results.store import Receipt
from renal_assets.steps.inventory import crop_paths
from renal_assets.steps.state import SlideState
from renal_assets.study.annotations.outlines import Outlines

Row = dict[str, Any]


def _from_crops(slide: SlideState) -> list[Row]:
    assert slide.entry.crops
    stems = [path.stem for path in crop_paths(slide.study, slide.entry.crops)]
    [(stem, count)] = Counter(stems).most_common(1)
    if count > 1:
        raise BadInputError(f"{count} crops are named {stem}. Keep one, or rename them.")
    return [{"glomerulus_id": stem, "source": "crop", "structure": "glomerulus"} for stem in stems]


def marked_and_found(
    slide: SlideState, outlines: Outlines, found: Shapes, mask: SlideMask
) -> tuple[list[Glomerulus], list[Glomerulus], dict[str, int]]:
    """Those that are marked, those that are added to them, and any counts of those that are not."""
    marked, finds = (
        screen(
            [(g, n) for n in KINDS_OF_GLOMERULUS for g in shapes.get(n, ())],
            mask,
            Scan.of(slide).pixel_size,
        )
        for shapes in (outlines.shapes, found)
    )
    if not slide.stain.is_format_1:
        shapely.prepare(cortex := compartments_of(slide, outlines, found, mask).cortex)
        finds = [one for one in finds if cortex.intersects(one.geometry)]
    taken = shapely.STRtree([one.geometry for one in marked])
    reviewed = outlines.area("complete") or shapely.Polygon()
    if adds := bool(outlines.review and outlines.review.adds_to_finds):
        reviewed = reviewed.union(outlines.area("other") or reviewed)
    new = [
        one
        for one in finds
        if not one.problem
        and not reviewed.intersects(one.geometry.centroid)
        and not any(
            one.is_the_same_as(marked[index].geometry) for index in taken.query(one.geometry)
        )
    ]
    if adds or not marked or slide.study.settings.segmenter.add_to_annotations:
        return marked, new, {}
    scars = [one.geometry.centroid for one in finds if one.structure == SCLEROSED]
    unchecked = (
        0 if SCLEROSED in outlines.shapes else sum(not reviewed.intersects(c) for c in scars)
    )
    counts = {"n_marked": len(marked), "n_unmarked": len(new), "n_unmarked_sclerosed": unchecked}
    return marked, [], counts


def _with_damage_marked(slide: SlideState, glomeruli: list[Glomerulus]) -> list[Glomerulus]:
    checked, point_um = [], slide.study.settings.glomeruli.point_um
    with open_slide(slide.file.path, slide.file.mpp) as reader:
        for one in glomeruli:
            try:
                if not one.problem:
                    reader.read_box(square_about(one.geometry, reader.mpp, point_um), (CROP, CROP))
                checked.append(one)
            except DamagedRegionError:
                checked.append(replace(one, problem="lies on damaged image data"))
    return checked


def _other_structures(outlines: Outlines, found: Shapes) -> Shapes:
    """What is drawn stands. Predictions fill in, except in a Complete area that has that class."""
    drawn = {name: parts_of(outlines.shapes.get(name, [])) for name in OTHER_STRUCTURES}
    taken = shapely.union_all([polygon for own in drawn.values() for polygon in own])
    shapes = {}
    for name in OTHER_STRUCTURES:
        settled = taken.union(outlines.area("complete") or taken) if drawn[name] else taken
        shapes[name] = drawn[name] + parts_of(shapely.difference(found.get(name, []), settled))
    return shapes


def _from_outlines(slide: SlideState, folder: Path) -> tuple[list[Row], list[Row], dict[str, int]]:
    scan, outlines = slide.result("slide_scan"), outlines_of(slide)
    mask, found = mask_of(slide), read_shapes(slide.result("segmentation"))
    require_origin(slide, mask)
    marked, added, counts = marked_and_found(slide, outlines, found, mask)
    marked, added = _with_damage_marked(slide, marked), _with_damage_marked(slide, added)
    write_shapes(folder, _other_structures(outlines, found))
    colours = [(one.geometry, pictures.ORANGE if one.problem else pictures.GREEN) for one in marked]
    colours += [(one.geometry, pictures.BLUE) for one in added]
    picture = pictures.with_outlines(pictures.load_picture(scan / THUMBNAIL), mask.bounds, colours)
    pictures.save_picture(folder / "glomeruli.jpg", picture)
    used = [(one, "annotation") for one in marked if not one.problem] + [
        (one, "detector") for one in added if not one.problem
    ]
    sections, (across, down) = sections_of(slide), Scan.of(slide).pixel_size
    pieces = [sections.piece_under(one.geometry.bounds, mask) for one, _ in used]
    numbers, counted = sections.numbers(), sections.counted(pieces)
    rows, times, confidences = [], Counter[str](), read_confidences(slide.result("segmentation"))
    for (one, source), piece in zip(used, pieces, strict=True):
        row = _centre(one) | {"source": source, "structure": one.structure}
        times[name := f"x{row['x']:.0f}_y{row['y']:.0f}"] += 1
        row["glomerulus_id"] = name if times[name] == 1 else f"{name}_{times[name]}"
        row |= {"area_um2": one.geometry.area * across * down or None, "outline": one.geometry.wkt}
        row["confidence"] = confidences.get(one.geometry.wkt) if source == "detector" else None
        row |= {"piece": piece, "section": int(numbers[piece]), "counted": bool(counted[piece])}
        rows.append(row)
    left_out = [
        _centre(one) | {"reason": f"It {one.problem}."} for one in marked + added if one.problem
    ]
    return rows, left_out, counts


def _centre(glomerulus: Glomerulus) -> Row:
    centre = glomerulus.geometry.centroid
    return {} if centre.is_empty else {"x": centre.x, "y": centre.y}


def list_structures(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder = folders["structures"]
    rows, left_out, counts = (
        (_from_crops(slide), [], {}) if slide.entry.crops else _from_outlines(slide, folder)
    )
    GLOMERULI.write_rows(folder, [row | {"crop_index": index} for index, row in enumerate(rows)])
    OUTLINES_LEFT_OUT.write_rows(folder, left_out)
    counted = sum(row.get("counted", True) for row in rows)
    reviewed = slide.entry.outlined("complete") or left_out
    sources = {row["source"] for row in rows} or {"annotation" if reviewed else "detector"}
    record = Structures(n_glomeruli=len(rows), n_counted=counted, sources=sorted(sources), **counts)
    return {"structures": record.receipt(empty=not rows)}
