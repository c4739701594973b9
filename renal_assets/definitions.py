"""What Dagster loads. RENAL_STUDY names the study's folder."""

import os

import dagster as dg

from renal_assets.defs.build import build_definitions
from renal_assets.defs.warm_start import start_runs_warm
from renal_assets.errors import StudyError
from renal_assets.study.folder import Study


@dg.definitions
def defs() -> dg.Definitions:
    if not os.environ.get("RENAL_STUDY"):
        raise StudyError("Set RENAL_STUDY to the study's folder, or use `renal ui STUDY`.")
    start_runs_warm()
    return build_definitions(Study.open(os.environ["RENAL_STUDY"]))
