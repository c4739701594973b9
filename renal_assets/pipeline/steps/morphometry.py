"""Counts and areas of structures, from one section of each core."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from renal_assets.pipeline.declarations import Scoring, SlideAsset, SlideStep
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.cortex import cortex_of
from renal_assets.pipeline.steps.scan import MASK, SECTIONS
from renal_assets.pipeline.steps.segmentation import read_shapes
from renal_assets.pipeline.steps.structures import GLOMERULI
from renal_assets.results.store import Receipt
from renal_assets.study.annotations.classes import OTHER_STRUCTURES


def _run(slide: SlideState, _folders: Mapping[str, Path]) -> dict[str, Receipt]:
    import shapely

    from renal_assets.imaging.overview import SlideMask
    from renal_assets.imaging.polygons import traced
    from renal_assets.imaging.sections import Sections

    scan, found = slide.result("slide_scan"), slide.result("structures")
    mask, sections = SlideMask.load(scan / MASK), Sections.load(scan / SECTIONS)
    rows = GLOMERULI.read(found).to_pylist()
    outlines = shapely.from_wkt([row["outline"] for row in rows])
    standing = sections.counted([sections.piece_under(g.bounds, mask) for g in outlines])
    tissue = traced(standing[sections.pieces] & (sections.pieces > 0), mask.bounds[:2], mask.scale)
    region = shapely.union_all(shapely.buffer(tissue, mask.scale.mean() / 2, quad_segs=1))
    region = region if (cortex := cortex_of(slide)) is None else region & cortex
    counted = [(row, g) for row, g in zip(rows, outlines, strict=True) if row["counted"]]
    sums = {
        "region": region.area * float(np.prod(slide.facts["pixel_size"])),
        "glomeruli": len(counted),
        "in_region": sum(cortex is None or cortex.intersects(g) for _, g in counted),
        "outlined": sum(bool(row["area_um2"]) for row, _ in counted),
        "area": sum(row["area_um2"] or 0 for row, _ in counted),
    }
    classes, shapes = slide.receipts["segmentation"].facts["classes"], read_shapes(found)
    if "sclerosed_glomerulus" in classes:
        sums["sclerosed"] = sum(row["structure"] == "sclerosed_glomerulus" for row, _ in counted)
    if taught := [name for name in OTHER_STRUCTURES if name in classes]:
        shapes["glomerulus"], free = list(outlines), region
        for name in ["glomerulus", *taught]:  # where outlines overlap, the earlier class stands
            covered = shapely.union_all(shapes.get(name, [])) & free
            sums[f"{name}_fraction"] = covered.area / (region.area or 1) * sums["region"]
            free = free - covered
    return {"morphometry": Receipt(facts={"measures": sums})}


def _pool(receipts: Sequence[Receipt], _artefacts: Collection[str]) -> tuple[dict[str, float], int]:
    """A biopsy's slides of one stain are levels of one block, so the count is the fullest's."""
    sums = Counter[str]()
    for receipt in receipts:
        sums.update(receipt.facts["measures"])
    scores = {"glomerulus_count": max(r.facts["measures"]["glomeruli"] for r in receipts)}
    ratios = {
        "glomerulus_density": (1e6 * sums["in_region"], sums["region"]),
        "glomerulus_area": (sums["area"], sums["outlined"]),
        "sclerosed_share": (sums["sclerosed"], sums["glomeruli"] * ("sclerosed" in sums)),
        **{name: (sums[name], sums["region"]) for name in sums if name.endswith("_fraction")},
    }
    scores |= {name: part / whole for name, (part, whole) in ratios.items() if whole}
    return scores, sums["glomeruli"]


MORPHOMETRY = SlideStep(
    assets=(
        SlideAsset(
            name="morphometry",
            description="The count, density and size of glomeruli, and each structure's area.",
            group="structures",
            needs=("slide_scan", "segmentation", "structures", "cortex"),
            optional=("structures",),
            methods=("morphometry",),
            applies=lambda entry: not entry.crops,
            scoring=Scoring("morphometry", "segmenter", _pool, from_glomeruli=True),
        ),
    ),
    run=_run,
)
