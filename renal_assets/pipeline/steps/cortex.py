"""The region that counts on each slide, and its outlines as a file to correct in QuPath."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from renal_assets.pipeline.declarations import SlideAsset, SlideStep
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.scan import outlines_of
from renal_assets.pipeline.steps.segmentation import read_shapes, write_shapes
from renal_assets.pipeline.steps.structures import GLOMERULI
from renal_assets.results.store import Receipt
from renal_assets.study.annotations.classes import GLOMERULI as KINDS

if TYPE_CHECKING:
    import shapely

_OUTLINES = "outlines.geojson"
_MIN_GLOMERULI = 3


def cortex_of(slide: SlideState) -> "shapely.Geometry | None":
    """In level-0 pixels, or None where all tissue counts."""
    return next(iter(read_shapes(slide.result("cortex")).get("cortex", ())), None)


def _run(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    import shapely

    from renal_assets.study.annotations.geojson import qupath_feature, write_geojson

    folder, settings, outlines = folders["cortex"], slide.study.settings.cortex, outlines_of(slide)
    rows = [row for row in GLOMERULI.read(slide.result("structures")).to_pylist() if row["outline"]]
    cortex, region = outlines.area("cortex"), "cortex"
    # Unmarked finds count too, or marking a few glomeruli would shrink the cortex to them.
    marked = [shapely.from_wkt(row["outline"]) for row in rows]
    known = shapely.union_all([*marked, outlines.area("complete")])
    found = read_shapes(slide.result("segmentation"))
    unmarked = [
        g for name in KINDS for g in found.get(name, ()) if not known.intersects(g.centroid)
    ]
    if cortex is None and settings.estimate and len(marked + unmarked) >= _MIN_GLOMERULI:
        reach, region = settings.reach_um / slide.facts["mpp"], "estimated cortex"
        centres = shapely.multipoints(shapely.centroid(marked + unmarked))
        # Grown twice as far and shrunk back, which spans a scar that has lost its glomeruli.
        cortex = centres.buffer(2 * reach).buffer(-reach).simplify(reach / 50)
    write_shapes(folder, {} if cortex is None else {"cortex": [cortex]})
    left, top, width, height = slide.facts["bounds"]
    scanned = shapely.box(left, top, left + width, top + height)
    drawn = [(outline, row["structure"]) for outline, row in zip(marked, rows, strict=True)]
    if not slide.entry.crops:
        drawn += [
            (g, name) for name, own in read_shapes(slide.result("structures")).items() for g in own
        ]
    drawn += [(g, name) for name in ("ignore", "other") for g in outlines.shapes.get(name, ())]
    drawn += [] if cortex is None else [(cortex & scanned, "cortex")]
    features = [qupath_feature(g, name, (left, top)) for g, name in [(scanned, "complete"), *drawn]]
    write_geojson(folder / _OUTLINES, features)
    return {"cortex": Receipt(facts={"region": "tissue" if cortex is None else region})}


CORTEX = SlideStep(
    assets=(
        SlideAsset(
            name="cortex",
            description="The cortex, as outlined or as estimated from the glomeruli.",
            group="structures",
            needs=("slide_scan", "segmentation", "structures"),
            optional=("structures",),
            applies=lambda entry: not entry.is_only_crops,
            settings=lambda study: {"cortex": study.settings.cortex.model_dump()},
            reads=lambda entry: [entry.outlined(name) for name in ("cortex", "other", "complete")],
            exports={_OUTLINES: "outlines"},
        ),
    ),
    run=_run,
)
