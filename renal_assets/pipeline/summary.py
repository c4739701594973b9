"""Where a study stands, for a person."""

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from renal_assets.deferred import deferred
from renal_assets.methods.clinical.outputs import ClinicalSummary
from renal_assets.methods.clinical.records import clinical_summary
from renal_assets.methods.common.notices import model_notices
from renal_assets.methods.scores.slides_and_models import slide_rows
from renal_assets.methods.words.outputs import why_too_coarse
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import plan
from renal_assets.steps.state import SlideState, StudyState

if TYPE_CHECKING:
    from renal_assets.methods.slides import preview
else:
    [preview] = deferred("renal_assets.methods.slides", "preview")


@dataclass(frozen=True)
class Summary:
    """A study after a run, or before one.

    Attributes:
        counts: How many slides have each status.
        failed: By slide, why.
        flagged: By flag, the slides.
        due: The runs with which a run would start.
        slides: Rows of the table slides, each with `why` it is not ok.
    """

    counts: dict[str, int]
    failed: dict[str, str]
    flagged: dict[str, list[str]]
    notices: list[str]
    due: list[str]
    report: Path | None
    is_synthetic: bool
    runs: int
    seconds: float
    slides: list[dict[str, Any]] = field(repr=False)
    clinical: ClinicalSummary = field(repr=False)

    @classmethod
    def of(
        cls, state: StudyState, runs: int = 0, seconds: float = 0, foresee: bool = False
    ) -> Self:
        """With `foresee`, new slides are opened, to say which would fail."""
        steps, report = steps_of(state.study), state.store.root / "report" / "index.html"
        rows, flagged = slide_rows(steps, state), dict[str, list[str]]()
        doomed, warnings = _foreseen(state) if foresee else ({}, [])
        for row in rows:
            row["why"] = doomed.get(row["slide_id"]) or _why(state.slides[row["slide_id"]])
            for flag in row["flags"].split(", ") if row["flags"] else ():
                flagged.setdefault(flag, []).append(row["slide_id"])
        notices = [state.why_tables_wait(), *model_notices(steps, state), *state.inventory.notices]
        return cls(
            counts=dict(Counter(row["status"] for row in rows).most_common()),
            failed={row["slide_id"]: row["why"] for row in rows if row["status"] == "failed"},
            flagged=flagged,
            notices=list(filter(None, [*warnings, *notices])),
            due=list(map(str, plan(state, retry_before=0 if runs else time.time()))),
            report=report if report.exists() else None,
            is_synthetic=state.study.is_synthetic,
            runs=runs,
            seconds=seconds,
            slides=rows,
            clinical=clinical_summary(state),
        )


def _foreseen(state: StudyState) -> tuple[dict[str, str], list[str]]:
    due = [slide for slide in state.slides.values() if "slide_scan" in slide.due]
    new = [s for s in due if not (s.entry.is_only_crops or s.entry.problem or s.receipts)]
    seen = list(preview.pixel_sizes(new)) if new else []
    causes = {slide.slide_id: slide.entry.problem for slide in due}
    for slide, found in seen:
        if isinstance(found, str):
            causes[slide.slide_id] = found
        elif "normalized_tiles" in steps_of(state.study).assets.keys() - state.unused:
            causes[slide.slide_id] = why_too_coarse(found, state.study.settings.tiles.mpp)
    doomed = {name: f"Will fail: {cause}" for name, cause in causes.items() if cause}
    warnings = [f"{count} slides: {why}" for why, count in Counter(doomed.values()).most_common(5)]
    if len(seen) < len(new):
        warnings.append(
            f"The pixel size was checked in the first {len(seen)} of {len(new)} new slides."
        )
    return doomed, warnings


def _why(slide: SlideState) -> str | None:
    if slide.status == "excluded":
        return (
            f"Excluded: {slide.entry.exclusion}"
            if slide.entry.exclusion
            else "Excluded in slides.csv."
        )
    if slide.status != "pending":
        return slide.error
    if slide.entry.details.awaits_row:
        return "Waits for a row in slides.csv to give its stain."
    if slide.entry.waiting:
        return "Still being copied. Run again when it has arrived."
    if slide.due:
        return f"Needs {', '.join(slide.due)}."
    return "Waits for its stain's models, which are fitted when every slide is ready."
