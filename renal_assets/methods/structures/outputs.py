"""The tables and records of structures."""

from renal_assets.results.tables import Table
from renal_assets.steps.records import Record
from renal_assets.steps.state import SlideState, StudyState

NO_CORTEX, UNLIKE_PIECE = "no_cortex", "unlike_piece"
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


class Finds(Record):
    """`classes` are those of a trained DeepLabV3+, if the segmenter has one."""

    asset = "segmentation"
    classes: list[str]
    damaged_share: float = 0


class Structures(Record):
    """A slide's glomeruli. `n_counted` lie on one section of each core.

    Where only those that are marked count, the last three are how many there are, how many more
    the segmenter finds, and how many it takes for sclerosed if none is marked so.
    """

    asset = "structures"
    n_glomeruli: int
    n_counted: int
    sources: list[str]
    n_marked: int | None = None
    n_unmarked: int = 0
    n_unmarked_sclerosed: int = 0


class Region(Record):
    """Where the cortex came from, and the share of glomeruli that lie outside what was found."""

    asset = "cortex"
    region: str
    missed_share: float | None = None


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
