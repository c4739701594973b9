"""Glomeruli, cortex and serial sections, which every method starts from."""

from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.imaging import classes
from renal_assets.imaging.classes import GLOMERULI as KINDS_OF_GLOMERULUS
from renal_assets.imaging.classes import OTHER_STRUCTURES, REGIONS
from renal_assets.methods.structures.checks import CHECKS
from renal_assets.methods.structures.outputs import (
    GLOMERULI,
    OUTLINES_LEFT_OUT,
    PIECES,
    biopsy_inputs,
)
from renal_assets.methods.structures.wording import DESCRIPTION, notices
from renal_assets.results.layout import OUTLINES
from renal_assets.steps.declarations import CohortStep, ModelStep, SlideAsset
from renal_assets.steps.entries import Entry
from renal_assets.steps.step_list import Method

if TYPE_CHECKING:
    from renal_assets.methods.structures import cortex, glomeruli, sections, segmenter, training
    from renal_assets.results.snapshot import Snapshot
else:
    cortex, glomeruli, sections, segmenter, training = deferred(
        __package__, "cortex", "glomeruli", "sections", "segmenter", "training"
    )


SEGMENTER = ModelStep(
    name="segmenter",
    description="Frozen, one per stain: the shipped tissue model. With `refit: true`, it is "
    "trained on the study's annotations.",
    group="structures",
    needs=(),
    fit=segmenter.pin_tissue_model,
    train=training.train_segmenter,
    learns_from_slides=False,
)

SEGMENTATION = SlideAsset(
    name="segmentation",
    description="The glomeruli and compartments found, whatever the annotations say.",
    group="structures",
    needs=("slide_scan", "segmenter"),
    applies=lambda entry: not entry.is_only_crops,
).made_by(segmenter.segment_slide, uses_accelerator=True)


def _outlines_read(entry: Entry) -> list[str | None]:
    read: tuple[str, ...] = (*KINDS_OF_GLOMERULUS, *OTHER_STRUCTURES, "complete")
    if entry.review and entry.review.adds_to_finds:
        read = (*read, "other")
    return [entry.crops.digest] if entry.crops else list(map(entry.outlined, read))


STRUCTURES = SlideAsset(
    name="structures",
    description="The slide's glomeruli: its crops, or its annotations, or the segmenter's.",
    group="structures",
    needs=("slide_scan", "segmentation"),
    optional=("segmentation",),
    settings=lambda study: study.settings.segmenter.model_dump(include={"add_to_annotations"}),
    reads=_outlines_read,
    since_format_2=lambda slide: (
        slide.study.settings.cortex.estimate,
        list(map(slide.entry.outlined, REGIONS)),
    ),
    tables=(GLOMERULI, OUTLINES_LEFT_OUT),
).made_by(glomeruli.list_structures)

CORTEX = SlideAsset(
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
).made_by(cortex.outline_cortex)


def _count_each_core_once(snapshot: "Snapshot") -> None:
    """A slide's own results know nothing of the biopsy's other slides."""
    snapshot.connection.execute(
        "UPDATE glomeruli SET section = s.section, counted = s.counted FROM sections s "
        "WHERE glomeruli.slide_id = s.slide_id AND glomeruli.piece = s.piece"
    )


SERIAL_SECTIONS = CohortStep(
    name="serial_sections",
    description="Each biopsy's pieces of tissue by core, and the section of each that is counted.",
    group="cohort",
    needs=("cortex",),
    reads=biopsy_inputs,
    run=sections.match_sections,
    tables=(PIECES,),
    views=(_count_each_core_once,),
)


METHOD = Method(
    name="structures",
    steps=(
        SEGMENTER,
        SEGMENTATION,
        STRUCTURES,
        CORTEX,
        SERIAL_SECTIONS,
    ),
    checks=CHECKS,
    description=DESCRIPTION,
    notices=notices,
)
