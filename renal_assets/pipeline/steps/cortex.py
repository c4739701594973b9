"""The region that counts on each slide, and its outlines as a file to correct in QuPath."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from renal_assets.imaging import classes
from renal_assets.pipeline.declarations import Check, SlideAsset, SlideStep
from renal_assets.pipeline.format_1 import cortex_about_glomeruli
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.scan import MASK, SECTIONS, outlines_of
from renal_assets.pipeline.steps.segmentation import compartments_of, read_shapes, write_shapes
from renal_assets.pipeline.steps.structures import GLOMERULI
from renal_assets.results.layout import OUTLINES, THUMBNAIL
from renal_assets.results.store import Receipt

if TYPE_CHECKING:
    import shapely

    from renal_assets.imaging.compartments import Compartments
    from renal_assets.imaging.overview import SlideMask
    from renal_assets.study.annotations.outlines import Outlines

    Named = list[tuple[shapely.Geometry, str]]

NO_CORTEX = Check("has_cortex", "no_cortex", "There is kidney cortex on the slide.")
UNLIKE_PIECE = Check("pieces_alike", "unlike_piece", "The pieces of cortex look like one biopsy.")
_CORTEX_MISSED = Check(
    "cortex_found", "cortex_missed", "Most marked glomeruli lie in found cortex."
)


def cortex_of(slide: SlideState) -> "shapely.Geometry | None":
    """In level-0 pixels, or None where all tissue counts."""
    return next(iter(read_shapes(slide.result("cortex")).get(classes.CORTEX, ())), None)


def _run(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    import shapely

    from renal_assets.imaging.overview import SlideMask

    folder, outlines = folders["cortex"], outlines_of(slide)
    mask = SlideMask.load(slide.result("slide_scan") / MASK)
    rows = [row for row in GLOMERULI.read(slide.result("structures")).to_pylist() if row["outline"]]
    glomeruli = [(shapely.from_wkt(row["outline"]), row["structure"]) for row in rows]
    found = read_shapes(slide.result("segmentation"))
    if slide.stain.is_format_1:
        cortex, region = cortex_about_glomeruli(slide, outlines, [g for g, _ in glomeruli], found)
        areas = {} if cortex is None else {classes.CORTEX: cortex}
        receipt = Receipt(facts={"region": region})
    else:
        compartments = compartments_of(slide, outlines, found, mask)
        areas = compartments.by_name()
        receipt = _review(slide, compartments, glomeruli, mask, folder)
    write_shapes(folder, {name: [area] for name, area in areas.items()})
    regions = [(area & mask.frame, name) for name, area in areas.items()]
    _export(slide, outlines, [(mask.frame, "complete"), *glomeruli], regions, folder)
    return {"cortex": receipt}


def _review(
    slide: SlideState, found: "Compartments", glomeruli: "Named", mask: "SlideMask", folder: Path
) -> Receipt:
    """Draw the compartments, and say what is doubtful."""
    from renal_assets.imaging import pictures
    from renal_assets.imaging.odd_pieces import has_odd_piece
    from renal_assets.imaging.sections import Sections
    from renal_assets.imaging.tissue import white_balanced

    scan = slide.result("slide_scan")
    thumbnail = pictures.load_picture(scan / THUMBNAIL)
    picture = pictures.compartment_map(thumbnail, mask, found.by_name(), glomeruli)
    pictures.save_picture(folder / "compartments.jpg", picture)
    cortex, scarred = mask.tissue_in(found.cortex), mask.tissue_in(found.scarred)
    # An outline that misses the tissue is a mistake, which the words report as one.
    is_absent = found.region != "cortex" and not cortex.any()
    mpp = float(mask.scale[0] * slide.facts["mpp"])
    pieces, balanced = (
        Sections.load(scan / SECTIONS).pieces,
        white_balanced(thumbnail, slide.facts["glass"]),
    )
    flags = {
        NO_CORTEX.flag: is_absent,
        _CORTEX_MISSED.flag: found.missed > len(glomeruli) / 2,
        UNLIKE_PIECE.flag: has_odd_piece(pieces, cortex, scarred, balanced, mpp),
    }
    raised = [flag for flag in flags if flags[flag]]
    return Receipt(facts={"region": found.region}, flags=raised, empty=is_absent)


def _export(
    slide: SlideState, outlines: "Outlines", first: "Named", last: "Named", folder: Path
) -> None:
    from renal_assets.study.annotations.geojson import qupath_feature, write_geojson

    others = {} if slide.entry.crops else read_shapes(slide.result("structures"))
    for name in ("ignore", "other", classes.NO_TISSUE):
        others[name] = outlines.shapes.get(name, [])
    drawn = [*first, *((g, name) for name, own in others.items() for g in own), *last]
    origin = slide.facts["bounds"][:2]
    write_geojson(folder / OUTLINES, [qupath_feature(g, name, origin) for g, name in drawn])


CORTEX = SlideStep(
    assets=(
        SlideAsset(
            name="cortex",
            description="The cortex and its scars, as outlined or as the tissue model sees them.",
            group="structures",
            needs=("slide_scan", "segmentation", "structures"),
            optional=("structures",),
            applies=lambda entry: not entry.is_only_crops,
            settings=lambda study: {"cortex": study.settings.cortex.model_dump()},
            reads=lambda entry: [entry.outlined(name) for name in ("cortex", "other", "complete")],
            since_format_2=lambda slide: list(
                map(slide.entry.outlined, (*classes.REGIONS, *classes.GLOMERULI))
            ),
            exports={OUTLINES: "outlines"},
            checks=(NO_CORTEX, UNLIKE_PIECE, _CORTEX_MISSED),
        ),
    ),
    run=_run,
)
