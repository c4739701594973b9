"""Every step, in an order in which they can run.

These modules are imported to plan, so each imports its heavy libraries only when it runs.
"""

from renal_assets.pipeline.declarations import CohortStep, ModelStep, SlideStep
from renal_assets.pipeline.steps import (
    associations,
    batches,
    clinical,
    cohort,
    cortex,
    crops,
    encoder,
    examples,
    morphometry,
    patches,
    phenotypes,
    predictions,
    report,
    scan,
    score_tables,
    scores,
    sections,
    segmentation,
    spatial,
    structures,
    tiles,
    words,
)

STAIN_STEPS: tuple[SlideStep | ModelStep, ...] = (
    scan.SLIDE_SCAN,
    scan.STAIN_REFERENCE,
    segmentation.SEGMENTER,
    segmentation.SEGMENTATION,
    structures.STRUCTURES,
    cortex.CORTEX,
    morphometry.MORPHOMETRY,
    encoder.TILE_ENCODER,
    tiles.TILES_AND_EMBEDDINGS,
    words.VISUAL_DICTIONARY,
    words.TILE_WORDS,
    spatial.WORD_NEIGHBOURS,
    crops.GLOMERULUS_CROPS,
    encoder.GLOMERULUS_ENCODER,
    phenotypes.GLOMERULUS_EMBEDDINGS,
    phenotypes.GLOMERULUS_MODEL,
    phenotypes.GLOMERULUS_SCORES,
    patches.PATCH_MODEL,
    patches.PATCH_SCORES,
    report.SLIDE_VIEW,
)
SLIDE_STEPS = tuple(step for step in STAIN_STEPS if isinstance(step, SlideStep))
MODEL_STEPS = tuple(step for step in STAIN_STEPS if isinstance(step, ModelStep))
SLIDE_ASSETS = tuple(asset for step in SLIDE_STEPS for asset in step.assets)

COHORT_STEPS: tuple[CohortStep, ...] = (
    sections.SERIAL_SECTIONS,
    scores.patient_scores(SLIDE_ASSETS),
    clinical.CLINICAL_DATA,
    cohort.ANALYSIS_COHORT,
    batches.batch_effects(SLIDE_ASSETS),
    score_tables.SCORE_TABLES,
    associations.CLINICAL_ASSOCIATIONS,
    predictions.OUTCOME_PREDICTIONS,
    examples.CLUSTER_EXAMPLES,
    associations.ASSOCIATION_TABLES,
    report.REPORT,
)
