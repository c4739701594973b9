"""Every method's scores by biopsy, and the snapshot that publishes them."""

import functools
from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.methods.scores import slides_and_models as tables
from renal_assets.methods.scores.inputs import pooled_inputs
from renal_assets.methods.scores.outputs import (
    CLUSTER_MATCHES,
    FEATURES,
    MODELS,
    QUANTILES,
    SCORES,
    SEGMENTER_METRICS,
    SLIDES,
    naming,
)
from renal_assets.steps.checks import Check, none_of
from renal_assets.steps.declarations import CohortStep
from renal_assets.steps.state import StudyState
from renal_assets.steps.step_list import Method, StepList

if TYPE_CHECKING:
    from renal_assets.methods.scores import pooling
else:
    [pooling] = deferred(__package__, "pooling")

_CHECKS: tuple[Check[StudyState], ...] = (
    Check(
        "no_duplicates",
        "duplicate",
        "Slides with the same content as another.",
        "One patient's copies count twice. Remove or exclude all but one.",
        lambda state: none_of(tables.duplicates(state)),
    ),
    Check(
        "one_patient_each",
        "two_patients",
        "Slides that are filed under more than one patient.",
        "They give no scores. Correct slides.csv, or exclude the wrong copy.",
        lambda state: none_of(sorted(state.disputed())),
    ),
    Check(
        "patients_known",
        "no_patient",
        "Slides that slides.csv gives to no patient.",
        "They are in no statistics. Fill in their patient_id.",
        lambda state: none_of(tables.without_patient(state)),
    ),
)


def _patient_scores(steps: StepList) -> CohortStep:
    return CohortStep(
        name="patient_scores",
        description="Each biopsy's scores by every method, pooled over its slides of a stain.",
        group="cohort",
        needs=tuple(steps.scorings),
        reads=functools.partial(pooled_inputs, steps),
        run=functools.partial(pooling.pool_scores, steps),
        version=2,
        tables=(SCORES, FEATURES, QUANTILES),
        views=(pooling.add_histograms, naming("scores"), pooling.add_percentiles),
    )


def _score_tables(steps: StepList) -> CohortStep:
    cohort = ("patient_scores", "clinical_data", "analysis_cohort", "batch_effects")
    return CohortStep(
        name="score_tables",
        description="results/renal.duckdb, swapped in whole, with the slides, scores and models.",
        group="cohort",
        needs=("slide_quality", "serial_sections", *cohort),
        optional=("serial_sections",),
        reads=lambda state: (
            tables.slide_rows(steps, state),
            tables.model_rows(state),
            [slide.fingerprints for slide in state.slides.values()],
        ),
        run=functools.partial(tables.write_tables, steps),
        version=2,
        tables=(SLIDES, MODELS, CLUSTER_MATCHES, SEGMENTER_METRICS),
        checks=_CHECKS,
        swaps_snapshot=True,
    )


METHOD = Method(name="scores", gathering=(_patient_scores, _score_tables))
