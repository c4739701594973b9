"""Build the report from the published tables."""

from pathlib import Path
from typing import Any

import numpy as np

from renal_assets.errors import NotReadyError
from renal_assets.methods.common.notices import model_notices
from renal_assets.methods.words.tiles import read_tiles
from renal_assets.report.build import build_report
from renal_assets.results.store import Receipt
from renal_assets.steps.state import StudyState


def _notices(state: StudyState) -> list[str]:
    return [*state.inventory.notices, *model_notices(state)]


def write_report(state: StudyState, folder: Path) -> Receipt:
    if {"score_tables", "association_tables"} & set(state.due):
        raise NotReadyError("The report waits for the tables.")

    def tile(slide_id: str, index: int) -> Any:
        return read_tiles(state.slides[slide_id], np.array([index]))[0]

    pages = build_report(state.study, state.slides, tile, _notices(state), folder)
    return Receipt(facts={"n_pages_written": pages})
