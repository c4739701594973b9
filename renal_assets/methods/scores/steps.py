"""Every method's scores by biopsy, and the snapshot that publishes them."""

from renal_assets.methods.scores.outputs import CLUSTER_MATCHES, MODELS, SEGMENTER_METRICS, SLIDES
from renal_assets.methods.scores.slides_and_models import model_rows, slide_rows, write_tables
from renal_assets.steps.declarations import CohortStep

SCORE_TABLES = CohortStep(
    name="score_tables",
    description="results/renal.duckdb, swapped in whole: slides, tiles, scores, clinical, models.",
    group="cohort",
    needs=(
        "serial_sections",
        "patient_scores",
        "clinical_data",
        "analysis_cohort",
        "batch_effects",
    ),
    reads=lambda state: (
        slide_rows(state),
        model_rows(state),
        [slide.fingerprints for slide in state.slides.values()],
    ),
    run=write_tables,
    version=2,
    tables=(SLIDES, MODELS, CLUSTER_MATCHES, SEGMENTER_METRICS),
    swaps_snapshot=True,
)
