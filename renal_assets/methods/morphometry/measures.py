"""Measure each of a slide's pieces, and pool a biopsy's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from renal_assets.imaging.areas import Areas
from renal_assets.imaging.classes import CORTEX, GLOMERULUS, OTHER_STRUCTURES, SCARRED, SCLEROSED
from renal_assets.imaging.polygons import area_of
from renal_assets.methods.morphometry.outputs import SCLEROSED_SHARE, Measures
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.slides.scan import mask_of, sections_of
from renal_assets.methods.structures.outputs import GLOMERULI, Finds
from renal_assets.methods.structures.sections import pieces_of_biopsy
from renal_assets.methods.structures.shapes import read_shapes
from renal_assets.results.store import Receipt
from renal_assets.statistics import intervals
from renal_assets.steps.declarations import Pooled
from renal_assets.steps.state import SlideState


def measure_slide(slide: SlideState, _folders: Mapping[str, Path]) -> dict[str, Receipt]:
    found = slide.result("structures")
    mask, sections = mask_of(slide), sections_of(slide)
    rows, regions = GLOMERULI.read(found).to_pylist(), read_shapes(slide.result("cortex"))
    outlines = shapely.from_wkt([row["outline"] for row in rows])
    on = [sections.piece_under(outline.bounds, mask) for outline in outlines]
    cortex, is_current = regions.get(CORTEX, [None])[0], not slide.stain.is_format_1
    classes, shapes = Finds.of(slide).classes, read_shapes(found)
    covered, taken = {}, shapely.Polygon()
    if trained := [name for name in OTHER_STRUCTURES if name in classes]:
        shapes[GLOMERULUS] = list(outlines)
        for name in [GLOMERULUS, *trained]:  # where outlines overlap, the earlier class stands
            covered[f"{name}_fraction"] = area_of(shapes.get(name, [])) - taken
            taken |= covered[f"{name}_fraction"]
    scar = {"scarred_share": regions[SCARRED][0]} if is_current else {}
    areas = Areas(mask, sections.pieces, cortex, Scan.of(slide).pixel_size)
    pieces = areas.by_piece(covered | scar)
    for piece, row, outline in zip(on, rows, outlines, strict=True):
        area, own = row["area_um2"] or 0, pieces[piece]
        own.update(glomeruli=1, in_region=int(cortex is None or cortex.intersects(outline)))
        own.update(outlined=int(area > 0), area=area, area_squared=area**2)
        own.update(sclerosed=int(row["structure"] == SCLEROSED))
    standing, measures = sections.counted(on), Counter[str](glomeruli=0, region=0, outlined=0)
    for piece in np.flatnonzero(standing).tolist():
        measures.update(pieces[piece])
    sizes = areas.effective_sizes(standing, covered) | areas.effective_sizes(standing, scar)
    by_piece = {str(piece): dict(own) for piece, own in enumerate(pieces) if own and is_current}
    return {
        "morphometry": Measures(measures=dict(measures), sizes=sizes, pieces=by_piece).receipt()
    }


def _counted_once(slides: Sequence[SlideState]) -> tuple[Counter[str], Counter[str]]:
    """The sums and effective sizes of one section of each core."""
    records = {slide.slide_id: Measures.of(slide) for slide in slides}
    if len(slides) == 1:
        [only] = records.values()
        return Counter(only.measures), Counter(only.sizes)
    sums, sizes = Counter[str](), Counter[str]()
    for row in pieces_of_biopsy(slides):
        own = records[row["slide_id"]]
        if row["counted"] and (piece := own.pieces.get(str(row["piece"]))):
            sums.update(piece)
            share = min(piece.get("region", 0) / (own.measures["region"] or 1), 1)
            sizes.update({name: size * share for name, size in own.sizes.items()})
    return sums, sizes


def pool(slides: Sequence[SlideState], withheld: Collection[str]) -> Pooled:
    """The count and each interval rest on `once`, in which no tissue is seen twice."""
    if is_format_1 := slides[0].stain.is_format_1:
        sums, once, sizes = _measures_of_levels(slides)
    else:
        sums, sizes = _counted_once(slides)
        once = sums
    found: dict[str, tuple[float, Any]]
    found = {"glomerulus_count": (once["glomeruli"], intervals.count_limits(once["glomeruli"]))}
    if sums["region"]:
        density, mm2 = 1e6 * sums["in_region"] / sums["region"], once["region"] / 1e6
        found["glomerulus_density"] = density, intervals.count_limits(density * mm2) / mm2
        if not is_format_1:
            found["cortex_area"] = mm2, mm2 + np.array([-1, 1]) * min(sums["rim"] / 1e6, mm2)
    if sums["outlined"]:
        mean, square = (sums[key] / sums["outlined"] for key in ("area", "area_squared"))
        found["glomerulus_area"] = mean, intervals.size_limits(mean, square, once["outlined"] or 1)
    shares = {name: (sums[name], sums["region"], n) for name, n in sizes.items()}
    if SCLEROSED_SHARE not in withheld:
        shares[SCLEROSED_SHARE] = sums["sclerosed"], sums["glomeruli"], once["glomeruli"]
    for name, (part, whole, size) in shares.items():
        if whole:
            share = min(part / whole, 1)
            found[name] = share, intervals.mean_limits(share, share, size)
    scores, limits = zip(*found.values(), strict=True)
    return intervals.estimates(found, scores, np.array(limits)), sums["glomeruli"]


def _measures_of_levels(
    slides: Sequence[SlideState],
) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """Morphometry's sums over all slides, those of the fullest, and its effective sizes."""
    records, sums = [Measures.of(slide) for slide in slides], Counter[str]()
    for own in records:
        sums.update(own.measures)
    fullest = max(records, key=lambda own: (own.measures["glomeruli"], own.measures["region"]))
    widest = max(own.measures["region"] for own in records)
    return sums, Counter(fullest.measures | {"region": widest}), Counter(fullest.sizes)
