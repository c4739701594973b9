"""Every step, in an order in which they can run.

These modules are imported to plan, so each imports its heavy libraries only when it runs.
"""

from renal_assets.methods.clinical import steps as clinical
from renal_assets.methods.clinical.batches import batch_effects
from renal_assets.methods.glomeruli import steps as glomeruli
from renal_assets.methods.morphometry import steps as morphometry
from renal_assets.methods.patches import steps as patches
from renal_assets.methods.report import steps as report
from renal_assets.methods.scores import steps as scores
from renal_assets.methods.scores.pooling import patient_scores
from renal_assets.methods.slides import steps as slides
from renal_assets.methods.spatial import steps as spatial
from renal_assets.methods.structures import steps as structures
from renal_assets.methods.words import steps as words
from renal_assets.steps.declarations import CohortStep, ModelStep, SlideStep

STAIN_STEPS: tuple[SlideStep | ModelStep, ...] = (
    slides.SLIDE_SCAN,
    slides.STAIN_REFERENCE,
    structures.SEGMENTER,
    structures.SEGMENTATION,
    structures.STRUCTURES,
    structures.CORTEX,
    morphometry.MORPHOMETRY,
    words.TILE_ENCODER,
    words.TILES_AND_EMBEDDINGS,
    words.VISUAL_DICTIONARY,
    words.TILE_WORDS,
    spatial.WORD_NEIGHBOURS,
    glomeruli.GLOMERULUS_CROPS,
    glomeruli.GLOMERULUS_ENCODER,
    glomeruli.GLOMERULUS_EMBEDDINGS,
    glomeruli.GLOMERULUS_MODEL,
    glomeruli.GLOMERULUS_SCORES,
    patches.PATCH_MODEL,
    patches.PATCH_SCORES,
    report.SLIDE_VIEW,
)
SLIDE_STEPS = tuple(step for step in STAIN_STEPS if isinstance(step, SlideStep))
MODEL_STEPS = tuple(step for step in STAIN_STEPS if isinstance(step, ModelStep))
SLIDE_ASSETS = tuple(asset for step in SLIDE_STEPS for asset in step.assets)

COHORT_STEPS: tuple[CohortStep, ...] = (
    structures.SERIAL_SECTIONS,
    patient_scores(SLIDE_ASSETS),
    clinical.CLINICAL_DATA,
    clinical.ANALYSIS_COHORT,
    batch_effects(SLIDE_ASSETS),
    scores.SCORE_TABLES,
    clinical.CLINICAL_ASSOCIATIONS,
    clinical.OUTCOME_PREDICTIONS,
    report.CLUSTER_EXAMPLES,
    clinical.ASSOCIATION_TABLES,
    report.REPORT,
)
