"""Each slide's glomeruli and other structures: those annotated, and those the segmenter found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_assets.errors import BadInputError, DamagedRegionError
from renal_assets.imaging.classes import GLOMERULI as KINDS_OF_GLOMERULUS
from renal_assets.imaging.classes import OTHER_STRUCTURES, REGIONS, SCLEROSED
from renal_assets.pipeline.declarations import Check, SlideAsset, SlideStep
from renal_assets.pipeline.inventory import Entry, crop_paths
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.scan import MASK, SECTIONS, outlines_of
from renal_assets.pipeline.steps.segmentation import (
    compartments_of,
    read_confidences,
    read_shapes,
    write_shapes,
)
from renal_assets.results.layout import THUMBNAIL
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table

if TYPE_CHECKING:
    from renal_assets.imaging.glomeruli import Glomerulus
    from renal_assets.imaging.overview import SlideMask
    from renal_assets.imaging.segmentation import Shapes
    from renal_assets.study.annotations.outlines import Outlines

Row = dict[str, Any]
MIN_GLOMERULI = 8
GLOMERULI = Table(
    "glomeruli",
    "A row per glomerulus, in every section. One that came as a crop has no place or size.",
    {
        "glomerulus_id": ("VARCHAR", "A crop's file stem; otherwise made of x and y."),
        "source": ("VARCHAR", "annotation, crop, or detector, which nobody has reviewed."),
        "structure": ("VARCHAR", "glomerulus, or sclerosed_glomerulus if marked or found so."),
        "x": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "y": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "area_um2": ("DOUBLE", "The outline's area in square microns; NULL for a point."),
        "outline": ("VARCHAR", "As WKT, in level-0 pixels."),
        "section": ("INTEGER", "Which serial section of its core it lies on, from 1."),
        "counted": ("BOOLEAN", "Whether that is the section that morphometry counts."),
        "cluster": ("INTEGER", "The most probable cluster, from 1. Cluster 3 is cluster_03."),
        "probability": ("DOUBLE", "The classifier's probability of that cluster."),
        "model_id": ("VARCHAR", "The glomerulus model."),
        "crop_index": ("INTEGER", "Its row in the slide's crop_store, from 0."),
        "confidence": ("DOUBLE", "The tissue model's probability that its find is a glomerulus."),
        "piece": ("INTEGER", "The piece of tissue that it lies on, as in the table sections."),
    },
)
OUTLINES_LEFT_OUT = Table(
    "outlines_left_out",
    "A row per glomerulus that is not used.",
    {
        "x": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "y": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "reason": ("VARCHAR", "Why it is not used."),
    },
)


def _from_crops(slide: SlideState) -> list[Row]:
    stems = (
        [path.stem for path in crop_paths(slide.study, slide.entry.crops)]
        if slide.entry.crops
        else []
    )
    [(stem, count)] = Counter(stems).most_common(1)
    if count > 1:
        raise BadInputError(f"{count} crops are named {stem}. Keep one, or rename them.")
    return [{"glomerulus_id": stem, "source": "crop", "structure": "glomerulus"} for stem in stems]


def _glomeruli(
    slide: SlideState, outlines: "Outlines", found: "Shapes", mask: "SlideMask"
) -> tuple[list["Glomerulus"], list["Glomerulus"], list[str]]:
    """Those that are marked, those that are added to them, and any flags."""
    import shapely

    from renal_assets.imaging.glomeruli import screen

    marked, finds = (
        screen(
            [(g, n) for n in KINDS_OF_GLOMERULUS for g in shapes.get(n, ())],
            mask,
            slide.facts["pixel_size"],
        )
        for shapes in (outlines.shapes, found)
    )
    if not slide.stain.is_format_1:
        shapely.prepare(cortex := compartments_of(slide, outlines, found, mask).cortex)
        finds = [one for one in finds if cortex.intersects(one.geometry)]
    taken = shapely.STRtree([one.geometry for one in marked])
    reviewed = outlines.area("complete") or shapely.Polygon()
    new = [
        one
        for one in finds
        if not one.problem
        and not reviewed.intersects(one.geometry.centroid)
        and not any(
            one.is_the_same_as(marked[index].geometry) for index in taken.query(one.geometry)
        )
    ]
    if not marked or slide.study.settings.segmenter.add_to_annotations:
        return marked, new, []
    scars = [one.geometry.centroid for one in finds if one.structure == SCLEROSED]
    unchecked = sum(not reviewed.intersects(centre) for centre in scars)
    flags = {
        "more_glomeruli_found": len(new) >= max(3, len(marked) / 2),
        "sclerosis_unmarked": SCLEROSED not in outlines.shapes
        and unchecked >= max(2, len(marked) / 10),
    }
    return marked, [], [flag for flag in flags if flags[flag]]


def _with_damage_marked(slide: SlideState, glomeruli: list["Glomerulus"]) -> list["Glomerulus"]:
    from renal_assets.imaging.crops import CROP
    from renal_assets.imaging.glomeruli import square_about
    from renal_assets.imaging.readers import open_slide

    checked, point_um = [], slide.study.settings.glomeruli.point_um
    with open_slide(slide.path, slide.entry.details.mpp) as reader:
        for one in glomeruli:
            try:
                if not one.problem:
                    reader.read_box(square_about(one.geometry, reader.mpp, point_um), (CROP, CROP))
                checked.append(one)
            except DamagedRegionError:
                checked.append(replace(one, problem="lies on damaged image data"))
    return checked


def _other_structures(outlines: "Outlines", found: "Shapes") -> "Shapes":
    """What is drawn stands. Predictions fill in, except in a Complete area that has that class."""
    import shapely

    from renal_assets.imaging.polygons import parts_of

    drawn = {name: parts_of(outlines.shapes.get(name, [])) for name in OTHER_STRUCTURES}
    taken = shapely.union_all([polygon for own in drawn.values() for polygon in own])
    shapes = {}
    for name in OTHER_STRUCTURES:
        settled = taken.union(outlines.area("complete") or taken) if drawn[name] else taken
        shapes[name] = drawn[name] + parts_of(shapely.difference(found.get(name, []), settled))
    return shapes


def _from_outlines(slide: SlideState, folder: Path) -> tuple[list[Row], list[Row], list[str]]:
    from renal_assets.imaging import pictures
    from renal_assets.imaging.overview import SlideMask
    from renal_assets.imaging.sections import Sections

    scan, outlines = slide.result("slide_scan"), outlines_of(slide)
    mask, found = SlideMask.load(scan / MASK), read_shapes(slide.result("segmentation"))
    marked, added, flags = _glomeruli(slide, outlines, found, mask)
    marked, added = _with_damage_marked(slide, marked), _with_damage_marked(slide, added)
    write_shapes(folder, _other_structures(outlines, found))
    colours = [(one.geometry, pictures.ORANGE if one.problem else pictures.GREEN) for one in marked]
    colours += [(one.geometry, pictures.BLUE) for one in added]
    picture = pictures.with_outlines(pictures.load_picture(scan / THUMBNAIL), mask.bounds, colours)
    pictures.save_picture(folder / "glomeruli.jpg", picture)
    used = [(one, "annotation") for one in marked if not one.problem] + [
        (one, "detector") for one in added if not one.problem
    ]
    sections, (across, down) = Sections.load(scan / SECTIONS), slide.facts["pixel_size"]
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
    return rows, left_out, ["outlines_left_out"] * bool(left_out) + flags


def _centre(glomerulus: "Glomerulus") -> Row:
    centre = glomerulus.geometry.centroid
    return {} if centre.is_empty else {"x": centre.x, "y": centre.y}


def _run(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder = folders["structures"]
    rows, left_out, flags = (
        (_from_crops(slide), [], []) if slide.entry.crops else _from_outlines(slide, folder)
    )
    GLOMERULI.write_rows(folder, [row | {"crop_index": index} for index, row in enumerate(rows)])
    OUTLINES_LEFT_OUT.write_rows(folder, left_out)
    counted = sum(row.get("counted", True) for row in rows)
    reviewed = slide.entry.outlined("complete") or left_out
    sources = {row["source"] for row in rows} or {"annotation" if reviewed else "detector"}
    facts = {"n_glomeruli": len(rows), "n_counted": counted, "sources": sorted(sources)}
    flags += ["few_glomeruli"] if counted < MIN_GLOMERULI else []
    return {"structures": Receipt(facts=facts, flags=flags, empty=not rows)}


def _reads(entry: Entry) -> list[str | None]:
    read = (*KINDS_OF_GLOMERULUS, *OTHER_STRUCTURES, "complete")
    return [entry.crops.digest] if entry.crops else list(map(entry.outlined, read))


STRUCTURES = SlideStep(
    assets=(
        SlideAsset(
            name="structures",
            description="The slide's glomeruli: its crops, or its annotations, or the segmenter's.",
            group="structures",
            needs=("slide_scan", "segmentation"),
            optional=("segmentation",),
            settings=lambda study: study.settings.segmenter.model_dump(
                include={"add_to_annotations"}
            ),
            reads=_reads,
            since_format_2=lambda slide: (
                slide.study.settings.cortex.estimate,
                list(map(slide.entry.outlined, REGIONS)),
            ),
            tables=(GLOMERULI, OUTLINES_LEFT_OUT),
            checks=(
                Check(
                    "outlines_usable",
                    "outlines_left_out",
                    "Each outline is a glomerulus on tissue.",
                ),
                Check(
                    "all_marked",
                    "more_glomeruli_found",
                    "The segmenter finds few unmarked glomeruli.",
                ),
                Check(
                    "sclerosis_marked", "sclerosis_unmarked", "Found sclerosis is marked as such."
                ),
                Check(
                    "enough_glomeruli", "few_glomeruli", f"One section has {MIN_GLOMERULI} or more."
                ),
            ),
        ),
    ),
    run=_run,
)
