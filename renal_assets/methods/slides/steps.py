"""The first look at each slide, and the colour reference made from those looks."""

from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.methods.slides.checks import CHECKS, slide_quality
from renal_assets.steps.declarations import INVENTORY, ModelStep, SlideAsset
from renal_assets.steps.entries import Entry
from renal_assets.steps.step_list import Method

if TYPE_CHECKING:
    from renal_assets.methods.slides import colours, scan
else:
    colours, scan = deferred(__package__, "colours", "scan")


def _reads(entry: Entry) -> object:
    return entry.problem, entry.details.mpp, entry.outlined("ignore")


SLIDE_SCAN = SlideAsset(
    name="slide_scan",
    description="The slide's hash, pixel size, tissue mask, sections, colours and focus.",
    group="slides",
    needs=(INVENTORY,),
    reads=_reads,
    version=2,
).made_by(scan.scan_slide)

STAIN_REFERENCE = ModelStep(
    name="stain_reference",
    description="Frozen, one per stain: the tissue colour to which every slide is normalized.",
    group="slides",
    needs=("slide_scan",),
    fit=colours.fit_reference,
    shapes_embeddings=True,
)


METHOD = Method(
    name="slides",
    steps=(
        SLIDE_SCAN,
        STAIN_REFERENCE,
    ),
    gathering=(slide_quality,),
    checks=CHECKS,
)
