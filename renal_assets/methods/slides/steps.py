"""The first look at each slide, and the colour reference made from those looks."""

from typing import TYPE_CHECKING

from renal_assets.steps.declarations import INVENTORY, Check, ModelStep, SlideAsset, SlideStep
from renal_assets.steps.deferred import deferred
from renal_assets.steps.inventory import Entry

if TYPE_CHECKING:
    from renal_assets.methods.slides import colours, scan
else:
    colours, scan = deferred(__package__, "colours", "scan")


def _reads(entry: Entry) -> object:
    return entry.problem, entry.details.mpp, entry.outlined("ignore")


SLIDE_SCAN = SlideStep(
    assets=(
        SlideAsset(
            name="slide_scan",
            description="The slide's hash, pixel size, tissue mask, sections, colours and focus.",
            group="slides",
            needs=(INVENTORY,),
            reads=_reads,
            version=2,
            checks=(
                Check("has_tissue", "no_tissue", "There is tissue on the slide."),
                Check("in_focus", "out_of_focus", "At most a quarter of the tissue is blurred."),
            ),
        ),
    ),
    run=scan.scan_slide,
)

STAIN_REFERENCE = ModelStep(
    name="stain_reference",
    description="Frozen, one per stain: the tissue colour to which every slide is normalized.",
    group="slides",
    needs=("slide_scan",),
    fit=colours.fit_reference,
    shapes_embeddings=True,
)
