"""The network that finds structures, and what it finds on each slide."""

from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from renal_assets.imaging.classes import STRUCTURES
from renal_assets.pipeline.declarations import ModelStep, SlideAsset, SlideStep
from renal_assets.pipeline.state import SlideState
from renal_assets.results.models import Model, ModelShelf, read_model
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    import shapely

    from renal_assets.imaging.compartments import Compartments
    from renal_assets.imaging.overview import SlideMask
    from renal_assets.imaging.segmentation import Shapes
    from renal_assets.study.annotations.outlines import Outlines

_SHAPES = Table(
    "shapes",
    "",
    {"structure": ("VARCHAR", ""), "outline": ("VARCHAR", ""), "confidence": ("DOUBLE", "")},
)


def shipped_tissue_model() -> Model:
    weights = resources.files("renal_assets.networks") / "tissue_model.safetensors"
    with resources.as_file(weights) as path:
        return read_model(path)


def write_shapes(
    folder: Path, shapes: "Shapes", confidences: Mapping["shapely.Polygon", float] | None = None
) -> None:
    rows = [
        {"structure": name, "outline": one.wkt, "confidence": (confidences or {}).get(one)}
        for name, own in sorted(shapes.items())
        for one in own
    ]
    _SHAPES.write_rows(folder, rows)


def read_confidences(folder: Path) -> dict[str, float | None]:
    """By outline, as WKT."""
    return {row["outline"]: row["confidence"] for row in _SHAPES.read(folder).to_pylist()}


def compartments_of(
    slide: SlideState, outlines: "Outlines", found: "Shapes", mask: "SlideMask"
) -> "Compartments":
    from renal_assets.imaging.compartments import Compartments

    detect = slide.study.settings.cortex.estimate
    return Compartments.of(found, outlines.shapes, mask, slide.facts["mpp"], detect)


def read_shapes(folder: Path) -> "Shapes":
    import shapely

    shapes: Shapes = {}
    for row in _SHAPES.read(folder).to_pylist():
        shapes.setdefault(row["structure"], []).append(shapely.from_wkt(row["outline"]))
    return shapes


def _pin(_study: Study, _slides: Sequence[SlideState], _folder: Path) -> Model:
    """The study keeps a copy, so that a later release's tissue model changes no score."""
    shipped = shipped_tissue_model()
    return Model(shipped.arrays, {"tissue_mpp": shipped.facts["tissue_mpp"]})


def _teach(study: Study, slides: Sequence[SlideState], folder: Path) -> Model:
    from renal_assets.pipeline.teaching import teach_segmenter

    return teach_segmenter(study, slides, folder)


def _run(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    import shapely

    from renal_assets.imaging.damage import damage_flags
    from renal_assets.pipeline.segmenters import segment

    facts = slide.model("segmenter").facts
    weights = ModelShelf(slide.study.root).require(
        "segmenter", slide.stain.models["segmenter"].model_id
    )
    found = segment(slide, weights, facts)
    lost = shapely.union_all(found.damaged).area * slide.facts["mpp"] ** 2 / 1e6
    flags = damage_flags(lost, max(lost, slide.facts["tissue_mm2"]))
    write_shapes(folders["segmentation"], found.shapes, found.confidences)
    counts = {f"n_found {n}": len(found.shapes[n]) for n in STRUCTURES if n in found.shapes}
    classes = {"classes": facts.get("classes", [])}
    return {"segmentation": Receipt(facts=counts | classes, flags=flags)}


SEGMENTER = ModelStep(
    name="segmenter",
    description="Frozen, one per stain: the shipped tissue model. With `refit: true`, it is "
    "trained on the study's annotations.",
    group="structures",
    needs=(),
    fit=_pin,
    teach=_teach,
    learns_from_slides=False,
)

SEGMENTATION = SlideStep(
    assets=(
        SlideAsset(
            name="segmentation",
            description="The glomeruli and compartments found, whatever the annotations say.",
            group="structures",
            needs=("slide_scan", "segmenter"),
            applies=lambda entry: not entry.is_only_crops,
        ),
    ),
    run=_run,
    uses_accelerator=True,
)
