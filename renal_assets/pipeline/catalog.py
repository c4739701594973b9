"""Every method. Their steps.py are imported to plan, so they import no large library."""

import functools
import pkgutil

from renal_assets.steps.step_list import StepList
from renal_assets.study.folder import Study

CATALOG = (
    "renal_assets.methods.slides",
    "renal_assets.methods.structures",
    "renal_assets.methods.words",
    "renal_assets.methods.spatial",
    "renal_assets.methods.glomeruli",
    "renal_assets.methods.patches",
    "renal_assets.methods.morphometry",
    "renal_assets.methods.scores",
    "renal_assets.methods.clinical",
    "renal_assets.methods.report",
)


def steps_of(study: Study) -> StepList:
    return step_list(study.catalog or CATALOG)


@functools.cache
def step_list(catalog: tuple[str, ...] = CATALOG) -> StepList:
    return StepList([pkgutil.resolve_name(f"{package}.steps:METHOD") for package in catalog])
