"""The tables and records of structures."""

from renal_assets.results.tables import Table
from renal_assets.steps.declarations import Check
from renal_assets.steps.state import SlideState, StudyState

MIN_GLOMERULI = 8
GLOMERULI = Table(
    "glomeruli",
    "A row per glomerulus, in every section. One that came as a crop has no place or size.",
    {
        "glomerulus_id": ("VARCHAR", "A crop's file stem; otherwise made of x and y."),
        "source": ("VARCHAR", "annotation, crop, or detector, which nobody has reviewed."),
        "structure": ("VARCHAR", "glomerulus, or sclerosed_glomerulus if marked or found so."),
        "x": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "y": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "area_um2": ("DOUBLE", "The outline's area in square microns; NULL for a point."),
        "outline": ("VARCHAR", "As WKT, in level-0 pixels."),
        "section": ("INTEGER", "Which serial section of its core it lies on, from 1."),
        "counted": ("BOOLEAN", "Whether that is the section that morphometry counts."),
        "cluster": ("INTEGER", "The most probable cluster, from 1. Cluster 3 is cluster_03."),
        "probability": ("DOUBLE", "The classifier's probability of that cluster."),
        "model_id": ("VARCHAR", "The glomerulus model."),
        "crop_index": ("INTEGER", "Its row in the slide's crop_store, from 0."),
        "confidence": ("DOUBLE", "The tissue model's probability that its find is a glomerulus."),
        "piece": ("INTEGER", "The piece of tissue that it lies on, as in the table sections."),
    },
)
OUTLINES_LEFT_OUT = Table(
    "outlines_left_out",
    "A row per glomerulus that is not used.",
    {
        "x": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "y": ("DOUBLE", "Its centre, in level-0 pixels of the slide."),
        "reason": ("VARCHAR", "Why it is not used."),
    },
)
NO_CORTEX = Check("has_cortex", "no_cortex", "There is kidney cortex on the slide.")
UNLIKE_PIECE = Check("pieces_alike", "unlike_piece", "The pieces of cortex look like one biopsy.")
CORTEX_MISSED = Check("cortex_found", "cortex_missed", "Most marked glomeruli lie in found cortex.")
PIECES = Table(
    "sections",
    "A row per piece of tissue on a slide with cortex. Pieces of one core are its serial sections.",
    {
        "slide_id": ("VARCHAR", "The slide."),
        "piece": ("INTEGER", "Its number on the slide, from 1, top to bottom."),
        "core": ("INTEGER", "Its core, numbered from 1 within the biopsy and stain."),
        "section": ("INTEGER", "Which serial section of that core it is, from 1."),
        "tissue_mm2": ("DOUBLE", "Its area, in square millimetres."),
        "n_glomeruli": ("INTEGER", "How many glomeruli lie on it."),
        "counted": ("BOOLEAN", "Whether morphometry counts it."),
        "doubtful": ("BOOLEAN", "Whether it is unclear if another piece shows the same core."),
    },
)


def biopsies_with_cortex(state: StudyState) -> dict[tuple[str, ...], list[SlideState]]:
    found: dict[tuple[str, ...], list[SlideState]] = {}
    for slide in state.slides.values():
        has_cortex = "cortex" in slide.receipts and not slide.lacks("cortex")
        if has_cortex and not slide.entry.crops and not slide.stain.is_format_1:
            row = slide.entry.details
            found.setdefault((row.patient_id or "", row.biopsy_id, row.stain), []).append(slide)
    return dict(sorted(found.items()))


def biopsy_inputs(state: StudyState) -> list[tuple[tuple[str, ...], object]]:
    return [
        (key, [(slide.slide_id, slide.fingerprints["structures"]) for slide in slides])
        for key, slides in biopsies_with_cortex(state).items()
    ]
