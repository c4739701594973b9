"""From the clinical tables to associations and predictions."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_assets.deferred import deferred
from renal_assets.methods.clinical.association_tables import TEST_TABLES
from renal_assets.methods.clinical.inputs import (
    biopsies_with_slides,
    flagged_biopsies,
    held_stains,
    slide_keys,
    slide_origins,
    why_not_external,
    why_unscored,
)
from renal_assets.methods.clinical.outputs import (
    BASELINE,
    BATCH_EFFECTS,
    CHANGES,
    CLINICAL,
    COHORT,
    EGFR_VALUES,
    NOTES,
    PATIENTS,
    VARIABLES,
    BatchFlags,
    ClinicalSummary,
)
from renal_assets.methods.clinical.prediction_tables import TABLES
from renal_assets.methods.clinical.primary import standings
from renal_assets.methods.clinical.records import load_tables
from renal_assets.methods.scores.outputs import naming
from renal_assets.results.fingerprints import file_digest, files_signature
from renal_assets.results.store import Receipt
from renal_assets.steps.checks import Check, at_most, none_of
from renal_assets.steps.declarations import INVENTORY, REFERENCE_COHORT, CohortStep
from renal_assets.steps.state import StudyState
from renal_assets.steps.step_list import Method, StepList
from renal_assets.study.conventions import Conventions
from renal_assets.study.folder import Study
from renal_assets.study.table_files import MAX_BYTES

if TYPE_CHECKING:
    from renal_assets.methods.clinical import associations, batches, cohort, predictions
else:
    associations, batches, cohort, predictions = deferred(
        __package__, "associations", "batches", "cohort", "predictions"
    )


def _reads(state: StudyState) -> object:
    files = [
        p
        for p in sorted(state.study.root.iterdir())
        if p.name.lower().startswith(("clinical.", "labs."))
    ]
    contents = [(path.name, _content(path)) for path in files if path.is_file()]
    biopsies = biopsies_with_slides(state)
    return contents, {p: {b: str(date) for b, date in own.items()} for p, own in biopsies.items()}


def _content(path: Path) -> str:
    try:
        return files_signature([path]) if path.stat().st_size > MAX_BYTES else file_digest(path)
    except (PermissionError, FileNotFoundError):
        return "unreadable"


def _settings(study: Study) -> dict[str, Any]:
    return study.settings.model_dump(
        include={"clinical", "statistics", "prediction", *Conventions.model_fields}
    )


_READABLE: Check[StudyState] = Check(
    "readable",
    "problems",
    "Problems in the clinical tables.",
    "The analyses that need those values wait. `renal status` and clinical_notes name each.",
    ClinicalSummary.reading(lambda summary: at_most(summary.n_problems, 0)),
)
_NO_BATCH_EFFECT: Check[StudyState] = Check(
    "no_batch_effect",
    "batch_effect",
    "Scores that closely follow the site, the scanner or the slide.",
    "They may show the lab and not the disease. See the table batch_effects.",
    BatchFlags.reading(lambda found: none_of([" ".join(score) for score in found.flagged])),
)
CLINICAL_DATA = CohortStep(
    name="clinical_data",
    description="clinical.csv and labs.csv as a row per biopsy, with eGFR and its slope.",
    group="cohort",
    needs=(INVENTORY,),
    settings=_settings,
    reads=_reads,
    volatile=True,
    run=load_tables,
    version=2,
    tables=(CLINICAL, EGFR_VALUES, VARIABLES, NOTES),
    checks=(_READABLE,),
)

ANALYSIS_COHORT = CohortStep(
    name="analysis_cohort",
    description="Each patient's index biopsy with its scores and values, and who is left out.",
    group="cohort",
    needs=("patient_scores", "clinical_data", "slide_quality"),
    reads=lambda state: (
        slide_keys(state),
        flagged_biopsies(state),
        why_unscored(state),
        held_stains(state),
    ),
    run=cohort.enrol_patients,
    version=2,
    tables=(COHORT, PATIENTS, BASELINE, CHANGES),
    views=(naming("score_changes"),),
)

CLINICAL_ASSOCIATIONS = CohortStep(
    name="clinical_associations",
    description="Linear, mixed, logistic and Cox models and ANOVA, corrected; survival curves.",
    group="statistics",
    needs=("analysis_cohort", "batch_effects", "score_tables"),
    settings=lambda study: study.settings.model_dump(include={"statistics", "seed"}),
    reads=standings,
    volatile=True,
    run=associations.associate_scores,
    version=2,
    tables=TEST_TABLES,
    views=(naming("associations"),),
    planned_late=True,
)

ASSOCIATION_TABLES = CohortStep(
    name="association_tables",
    description="results/renal.duckdb, swapped in again with the statistics.",
    group="statistics",
    needs=("clinical_associations", "outcome_predictions", "cluster_ratings"),
    optional=("cluster_ratings",),
    run=lambda _state, _folder: Receipt(),
    swaps_snapshot=True,
)

OUTCOME_PREDICTIONS = CohortStep(
    name="outcome_predictions",
    description="Clinical models, and what histology adds to them, validated by patient.",
    group="statistics",
    needs=("analysis_cohort", "score_tables"),
    settings=lambda study: study.settings.model_dump(
        include={"prediction": True, "seed": True, "preset": True, "statistics": {"survival"}}
    ),
    reads=lambda state: [
        (model_id, why_not_external(state, stain))
        for stain in state.stains
        if (model_id := state.sets.of(stain).pinned.get(REFERENCE_COHORT))
    ],
    version=3,
    run=predictions.predict_outcomes,
    tables=TABLES,
    views=(naming("feature_importance"),),
    planned_late=True,
)


def _batch_effects(steps: StepList) -> CohortStep:
    return CohortStep(
        name="batch_effects",
        description="How much of each score follows the site, the scanner or the slide.",
        group="cohort",
        needs=("patient_scores", "clinical_data"),
        reads=slide_origins,
        run=functools.partial(batches.measure_batches, steps),
        tables=(BATCH_EFFECTS,),
        views=(naming("batch_effects"),),
        checks=(_NO_BATCH_EFFECT,),
    )


METHOD = Method(
    name="clinical",
    steps=(
        CLINICAL_DATA,
        ANALYSIS_COHORT,
        CLINICAL_ASSOCIATIONS,
        OUTCOME_PREDICTIONS,
        ASSOCIATION_TABLES,
    ),
    gathering=(_batch_effects,),
)
