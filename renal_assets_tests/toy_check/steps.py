"""A check that a later release might add."""

from renal_assets.methods.slides.outputs import Scan
from renal_assets.steps.checks import Check, at_least
from renal_assets.steps.step_list import Method

LARGE = Check(
    "large", "small", "Area.", "Small.", Scan.reading(lambda s: at_least(s.tissue_mm2, 1))
)
METHOD = Method(name="size", checks=(LARGE,))
