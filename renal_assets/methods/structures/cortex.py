"""The region that counts on each slide, and its outlines as a file to correct in QuPath."""

from collections.abc import Mapping
from pathlib import Path

import shapely

from renal_assets.imaging import classes, pictures
from renal_assets.imaging.compartments import Compartments
from renal_assets.imaging.odd_pieces import widest_difference
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.tissue import white_balanced
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.slides.placement import outlines_of
from renal_assets.methods.slides.scan import mask_of, sections_of
from renal_assets.methods.structures.format_1 import cortex_about_glomeruli
from renal_assets.methods.structures.outputs import (
    GLOMERULI,
    Region,
)
from renal_assets.methods.structures.shapes import compartments_of, read_shapes, write_shapes
from renal_assets.results.layout import OUTLINES, THUMBNAIL
from renal_assets.results.store import Receipt
from renal_assets.steps.checks import Reading, at_most
from renal_assets.steps.state import SlideState
from renal_assets.study.annotations.geojson import qupath_feature, write_geojson
from renal_assets.study.annotations.outlines import Outlines

Named = list[tuple[shapely.Geometry, str]]


def outline_cortex(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder, outlines = folders["cortex"], outlines_of(slide)
    mask = mask_of(slide)
    rows = [row for row in GLOMERULI.read(slide.result("structures")).to_pylist() if row["outline"]]
    glomeruli = [(shapely.from_wkt(row["outline"]), row["structure"]) for row in rows]
    found = read_shapes(slide.result("segmentation"))
    if slide.stain.is_format_1:
        cortex, region = cortex_about_glomeruli(slide, outlines, [g for g, _ in glomeruli], found)
        areas = {} if cortex is None else {classes.CORTEX: cortex}
        receipt = Region(region=region).receipt()
    else:
        compartments = compartments_of(slide, outlines, found, mask)
        areas = compartments.by_name()
        receipt = _review(slide, compartments, glomeruli, mask, folder)
    write_shapes(folder, {name: [area] for name, area in areas.items()})
    regions = [(area & mask.frame, name) for name, area in areas.items()]
    _export(slide, outlines, [(mask.frame, "complete"), *glomeruli], regions, folder)
    return {"cortex": receipt}


def _review(
    slide: SlideState, found: Compartments, glomeruli: Named, mask: SlideMask, folder: Path
) -> Receipt:
    """Draw the compartments, and say if there is no cortex."""
    thumbnail = pictures.load_picture(slide.result("slide_scan") / THUMBNAIL)
    picture = pictures.compartment_map(thumbnail, mask, found.by_name(), glomeruli)
    pictures.save_picture(folder / "compartments.jpg", picture)
    # An outline that misses the tissue is a mistake, which the words report as one.
    is_absent = found.region != "cortex" and not mask.tissue_in(found.cortex).any()
    missed = found.missed / max(len(glomeruli), 1)
    return Region(region=found.region, missed_share=missed).receipt(empty=is_absent)


def compare_pieces(slide: SlideState) -> Reading | None:
    if slide.stain.is_format_1 or "cortex" not in slide.receipts:
        return None
    mask, areas, scan = mask_of(slide), read_shapes(slide.result("cortex")), Scan.of(slide)
    cortex, scarred = (mask.tissue_in(areas[name][0]) for name in (classes.CORTEX, classes.SCARRED))
    thumbnail = pictures.load_picture(slide.result("slide_scan") / THUMBNAIL)
    balanced, mpp = white_balanced(thumbnail, scan.glass), float(mask.scale[0] * scan.mpp)
    widest = widest_difference(sections_of(slide).pieces, cortex, scarred, balanced, mpp)
    return at_most(*widest) if widest else None


def _export(slide: SlideState, outlines: Outlines, first: Named, last: Named, folder: Path) -> None:
    others = {} if slide.entry.crops else read_shapes(slide.result("structures"))
    for name in ("ignore", "other", classes.NO_TISSUE):
        others[name] = outlines.shapes.get(name, [])
    drawn = [*first, *((g, name) for name, own in others.items() for g in own), *last]
    origin = Scan.of(slide).bounds[:2]
    write_geojson(folder / OUTLINES, [qupath_feature(g, name, origin) for g, name in drawn])
