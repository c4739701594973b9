"""What the clinical steps read of the slides, which the planner reads too."""

import datetime as dt

from renal_assets.methods.scores.quantiles import imported_reference, on_its_scale
from renal_assets.methods.slides.outputs import scanner_of
from renal_assets.methods.structures.outputs import UNLIKE_PIECE
from renal_assets.steps.state import StudyState

ODD = {"unlike_model", UNLIKE_PIECE, "out_of_focus"}


def biopsies_with_slides(state: StudyState) -> dict[str, dict[str, dt.date | None]]:
    """By patient and biopsy, the date that slides.csv gives."""
    found: dict[str, dict[str, dt.date | None]] = {}
    for row in (entry.details for entry in state.inventory.slides.values()):
        if row.patient_id is not None and not row.exclude:
            date = dt.date.fromisoformat(row.biopsy_date) if row.biopsy_date else None
            found.setdefault(row.patient_id, {})[row.biopsy_id] = date
    return found


def slide_keys(state: StudyState) -> list[tuple[str, str, str, str]]:
    """Patient, biopsy, stain and site, with "" for none."""
    rows = (entry.details for entry in state.inventory.slides.values())
    return sorted(
        {(r.patient_id or "", r.biopsy_id, r.stain, r.site or "") for r in rows if not r.exclude}
    )


def flagged_biopsies(state: StudyState, flags: set[str]) -> list[tuple[str, str, str]]:
    """Patient, biopsy and stain of the slides with any of these flags."""
    odd = [s.entry.details for s in state.slides.values() if flags.intersection(s.flags)]
    return sorted({(row.patient_id or "", row.biopsy_id, row.stain) for row in odd})


def slide_origins(state: StudyState) -> list[tuple[str, ...]]:
    """Patient, biopsy, stain, site and scanner, with "" for none."""
    return sorted(
        {
            (row.patient_id or "", row.biopsy_id, row.stain, row.site or "", scanner_of(s) or "")
            for s in state.slides.values()
            if s.receipts and (row := s.entry.details)
        }
    )


def why_not_external(state: StudyState, stain: str) -> str | None:
    if (reference := imported_reference(state, stain)) is None:
        return None
    if not on_its_scale(state, stain, reference):
        return "names.csv marks other words as artefacts than the model's own cohort did."
    theirs = set(reference.facts["slides"])
    own = state.slides_of(stain)
    if shared := sum(slide.digest in theirs for slide in own):
        return f"{shared} slides here were in the model's own cohort. Exclude them in slides.csv."
    return None
