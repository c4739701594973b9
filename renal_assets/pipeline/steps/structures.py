"""Where each slide's glomeruli are."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_assets.errors import BadInputError
from renal_assets.pipeline.declarations import Check, SlideAsset, SlideStep
from renal_assets.pipeline.inventory import Crops, Entry, crop_paths
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.scan import MASK, THUMBNAIL, outlines_of
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.study.annotations.classes import GLOMERULI as STRUCTURES_OF_GLOMERULI

if TYPE_CHECKING:
    from renal_assets.imaging.glomeruli import Glomerulus

Row = dict[str, Any]
GLOMERULI = Table(
    "glomeruli",
    "A row per glomerulus that counts. One that came as a crop has no place or size.",
    {
        "glomerulus_id": ("VARCHAR", "A crop's file stem; otherwise made of x and y."),
        "source": ("VARCHAR", "annotation or crop."),
        "structure": ("VARCHAR", "glomerulus, or sclerosed_glomerulus if it was marked so."),
        "x": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "y": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "area_um2": ("DOUBLE", "The outline's area in square microns; NULL for a point."),
        "outline": ("VARCHAR", "As WKT, in level-0 pixels."),
        "cluster": ("INTEGER", "The most probable cluster, from 1. Cluster 3 is cluster_03."),
        "probability": ("DOUBLE", "The classifier's probability of that cluster."),
        "model_id": ("VARCHAR", "The glomerulus model."),
        "crop_index": ("INTEGER", "Its row in the slide's crop_store, from 0."),
    },
)
OUTLINES_LEFT_OUT = Table(
    "outlines_left_out",
    "A row per annotated glomerulus that does not count.",
    {
        "x": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "y": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "reason": ("VARCHAR", "Why it does not count."),
    },
)


def _from_crops(slide: SlideState, crops: Crops) -> list[Row]:
    stems = [path.stem for path in crop_paths(slide.study, crops)]
    [(stem, count)] = Counter(stems).most_common(1)
    if count > 1:
        raise BadInputError(f"{count} crops are named {stem}. Keep one, or rename them.")
    return [{"glomerulus_id": stem, "source": "crop", "structure": "glomerulus"} for stem in stems]


def _from_outlines(slide: SlideState, folder: Path) -> tuple[list[Row], list[Row]]:
    from renal_assets.imaging import pictures
    from renal_assets.imaging.glomeruli import screen
    from renal_assets.imaging.overview import SlideMask

    scan, shapes = slide.result("slide_scan"), outlines_of(slide).shapes
    mask, mpp = SlideMask.load(scan / MASK), slide.facts["pixel_size"]
    drawn = [(shape, name) for name in STRUCTURES_OF_GLOMERULI for shape in shapes.get(name, ())]
    found = screen(drawn, mask, mpp)
    marked = pictures.with_outlines(
        pictures.load_picture(scan / THUMBNAIL),
        mask.bounds,
        [(one.geometry, pictures.ORANGE if one.problem else pictures.GREEN) for one in found],
    )
    pictures.save_picture(folder / "glomeruli.jpg", marked)
    rows, times = [], Counter[str]()
    for one in (one for one in found if not one.problem):
        row = _centre(one) | {"source": "annotation", "structure": one.structure}
        times[name := f"x{row['x']:.0f}_y{row['y']:.0f}"] += 1
        row["glomerulus_id"] = name if times[name] == 1 else f"{name}_{times[name]}"
        area = one.geometry.area * mpp[0] * mpp[1]
        rows.append(row | {"area_um2": area or None, "outline": one.geometry.wkt})
    return rows, [_centre(one) | {"reason": f"It {one.problem}."} for one in found if one.problem]


def _centre(glomerulus: "Glomerulus") -> Row:
    centre = glomerulus.geometry.centroid
    return {} if centre.is_empty else {"x": centre.x, "y": centre.y}


def _run(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder, crops = folders["structures"], slide.entry.crops
    rows, left_out = (_from_crops(slide, crops), []) if crops else _from_outlines(slide, folder)
    GLOMERULI.write_rows(folder, [row | {"crop_index": index} for index, row in enumerate(rows)])
    OUTLINES_LEFT_OUT.write_rows(folder, left_out)
    facts = {"n_glomeruli": len(rows), "n_left_out": len(left_out)}
    flags = ["outlines_left_out"] if left_out else []
    return {"structures": Receipt(facts=facts, flags=flags, empty=not rows)}


def _reads(entry: Entry) -> list[str | None]:
    return (
        [entry.crops.digest] if entry.crops else list(map(entry.outlined, STRUCTURES_OF_GLOMERULI))
    )


STRUCTURES = SlideStep(
    assets=(
        SlideAsset(
            name="structures",
            description="The slide's glomeruli, from its annotations or its folder of crops.",
            group="glomeruli",
            needs=("slide_scan",),
            methods=("glomeruli", "patches"),
            applies=lambda entry: entry.waiting or any(_reads(entry)),
            reads=_reads,
            tables=(GLOMERULI, OUTLINES_LEFT_OUT),
            checks=(
                Check(
                    "outlines_count", "outlines_left_out", "Each outline is a glomerulus on tissue."
                ),
            ),
        ),
    ),
    run=_run,
)
