"""Counts and areas of structures, from one section of each core."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.imaging.classes import GLOMERULUS, SCLEROSED
from renal_assets.methods.morphometry.outputs import SCLEROSED_SHARE
from renal_assets.methods.morphometry.wording import DESCRIPTION
from renal_assets.methods.structures.outputs import Finds
from renal_assets.steps.declarations import Scoring, SlideAsset
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.steps.step_list import Method

if TYPE_CHECKING:
    from renal_assets.methods.morphometry import measures
else:
    [measures] = deferred(__package__, "measures")


def _withheld(state: StudyState) -> Callable[[Sequence[SlideState]], list[str]]:
    """A lab that calls every outline Glomerulus has not said that none is sclerosed."""
    lab_tells = any(e.outlined(SCLEROSED) and not e.review for e in state.inventory.slides.values())

    def can_tell(slide: SlideState) -> bool:
        if slide.stain.is_format_1:
            return SCLEROSED in Finds.of(slide).classes
        if (review := slide.entry.review) and (review.adds_to_finds or review.reviewed_by):
            return True
        return lab_tells or not slide.entry.outlined(GLOMERULUS)

    return lambda slides: [] if all(map(can_tell, slides)) else [SCLEROSED_SHARE]


MORPHOMETRY = SlideAsset(
    name="morphometry",
    description="Glomeruli's count, size and sclerosis, and the cortex's area and scar.",
    group="structures",
    needs=("slide_scan", "segmentation", "structures", "cortex"),
    optional=("structures",),
    version=2,
    applies=lambda entry: not entry.crops,
    scoring=Scoring(
        "morphometry", "segmenter", measures.pool, from_glomeruli=True, withheld=_withheld
    ),
).made_by(measures.measure_slide)


METHOD = Method(name="morphometry", steps=(MORPHOMETRY,), description=DESCRIPTION)
