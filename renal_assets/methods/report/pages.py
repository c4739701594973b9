"""Build the report from the published tables."""

from pathlib import Path
from typing import Any

import numpy as np

from renal_assets.errors import NotReadyError
from renal_assets.methods.common.memory import release_memory
from renal_assets.methods.common.notices import model_notices
from renal_assets.methods.report.outputs import View
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.words.tiles import read_tiles
from renal_assets.report.build import build_report
from renal_assets.report.sources import Published
from renal_assets.results.store import Receipt
from renal_assets.steps.state import StudyState
from renal_assets.steps.step_list import StepList


def write_report(steps: StepList, state: StudyState, folder: Path) -> Receipt:
    if any(step.swaps_snapshot and step.name in state.due for step in steps.cohort):
        raise NotReadyError("The report waits for the tables.")
    release_memory()
    notices = [*state.inventory.notices, *model_notices(steps, state)]
    pages = build_report(state.study, published_of(steps, state), notices, folder)
    return Receipt(facts={"n_pages_written": pages})


def published_of(steps: StepList, state: StudyState) -> Published:
    def tile(slide_id: str, index: int) -> Any:
        return read_tiles(state.slides[slide_id], np.array([index]))[0]

    def view(slide_id: str) -> dict[str, Any]:
        slide = state.slides[slide_id]
        return View.of(slide).view | {"origin": Scan.of(slide).bounds[:2]}

    methods = {method.name: method.description for method in steps.methods if method.description}
    return Published(state.slides, methods, tile, view)
