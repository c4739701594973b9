"""Structures, as the report tells of them."""

import json
from collections.abc import Iterator

from renal_assets.report.descriptions import TISSUE_MODEL, Description, StainSummary, cited
from renal_assets.steps.state import StudyState

_FORMAT_1 = (
    "The {stain} slides keep the detector of an earlier release, so that their scores stay. It "
    "misses most sclerosed glomeruli and the scarred cortex around them, which makes the sickest "
    "biopsies look healthier, and it uses no outline of scar, medulla or other tissue. "
    "`renal refit STUDY --segmenter` takes up the tissue model, and changes the scores."
)


def _sentences(stain: StainSummary) -> Iterator[str]:
    segmenter = stain.models["segmenter"]
    trained = json.loads(segmenter["settings"]).get("classes", ())
    finder = (
        "a DeepLabV3+ network" if stain.is_format_1 or "glomerulus" in trained else TISSUE_MODEL
    )
    origins = {
        "annotation": "were taken from annotations",
        "crop": "were supplied as crops",
        "detector": f"were found by {finder} ({cited(segmenter)}) and not reviewed",
    }
    sql = "SELECT source, count(*) n FROM glomeruli JOIN slides USING (slide_id) WHERE stain = ?"
    for row in stain.query(f"{sql} GROUP BY 1 ORDER BY 1", stain.name):
        yield f"{row['n']} glomeruli {origins[row['source']]}."


def notices(state: StudyState, stain: str) -> Iterator[str]:
    has_slides = any(not slide.entry.is_only_crops for slide in state.slides_of(stain))
    if state.stains[stain].is_format_1 and has_slides:
        yield _FORMAT_1.format(stain=stain)


DESCRIPTION = Description("Structures", "", _sentences)
