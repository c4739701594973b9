"""What the clinical steps read of the slides, which the planner reads too."""

import datetime as dt
from collections import defaultdict

from renal_assets.methods.common.cluster_names import dropped_names
from renal_assets.methods.scores.quantiles import imported_reference, on_its_scale
from renal_assets.methods.slides.outputs import scanner_of
from renal_assets.methods.structures.outputs import NO_CORTEX, UNLIKE_PIECE
from renal_assets.results.layout import EXCLUDED_FOR
from renal_assets.steps.state import SlideState, StudyState

_ODD = {"unlike_model", UNLIKE_PIECE, "out_of_focus"}
_NO_CORTEX = "No kidney cortex was found in the biopsy (no_cortex). Outline it, if it has some."
_BY_STATUS = {
    "excluded": "The slide is excluded.",
    "failed": "The slide failed.",
    "pending": "The slide is not scored yet.",
}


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


def flagged_biopsies(state: StudyState) -> list[tuple[str, str, str]]:
    """Patient, biopsy and stain of the slides that are odd."""
    return sorted(
        {_key(slide) for slide in state.slides.values() if _ODD.intersection(slide.flags)}
    )


def why_unscored(state: StudyState) -> list[tuple[tuple[str, str, str], str]]:
    """By patient, biopsy and stain, why some of the slides give no scores."""
    reasons, disputed = defaultdict(set), state.disputed()
    for slide in state.slides.values():
        if slide.slide_id in disputed:
            reasons[_key(slide)].add("The same slide is filed under another patient too.")
        elif NO_CORTEX in slide.flags:
            reasons[_key(slide)].add(_NO_CORTEX)
        elif slide.entry.exclusion:
            reasons[_key(slide)].add(f"{EXCLUDED_FOR}{slide.entry.exclusion.rstrip('.')}.")
        elif slide.status != "ok":
            reasons[_key(slide)].add(_BY_STATUS[slide.status])
    return sorted((key, " ".join(sorted(own))) for key, own in reasons.items())


def held_stains(state: StudyState) -> dict[str, str]:
    """Those whose statistics wait, with the reason."""
    return {stain: reason for stain in state.stains if (reason := dropped_names(state, stain))}


def _key(slide: SlideState) -> tuple[str, str, str]:
    row = slide.entry.details
    return row.patient_id or "", row.biopsy_id, row.stain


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
