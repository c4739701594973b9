"""The report's examples and views."""

from collections.abc import Iterator
from typing import Any

from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.results.layout import CLUSTERED
from renal_assets.results.tables import Table
from renal_assets.steps.records import Record
from renal_assets.steps.state import SlideState, StudyState

EXPLAINED = {method: CLUSTERED[method] for method in ("glomeruli", "patches")}
EXAMPLES = Table(
    "cluster_examples",
    "The five most probable glomeruli or patches of each cluster, in the slides fitted on.",
    {
        "stain": ("VARCHAR", "The stain."),
        "method": ("VARCHAR", "glomeruli or patches."),
        "cluster": ("INTEGER", "The cluster, from 1."),
        "rank": ("INTEGER", "1 is the most probable."),
        "slide_id": ("VARCHAR", "The slide."),
        "glomerulus_id": GLOMERULI.columns["glomerulus_id"],
        "patch": ("INTEGER", "Which of its 16 patches, in reading order from 1."),
        "probability": ("DOUBLE", "The classifier's probability of the cluster."),
        "picture": (
            "VARCHAR",
            "From the study's folder: the image, Grad-CAM, Score-CAM, and each of those guided.",
        ),
    },
)


class View(Record):
    """The pyramid's sizes, as the viewer's script takes them."""

    asset = "slide_view"
    view: dict[str, Any]


def example_slides(state: StudyState) -> Iterator[tuple[str, str, list[SlideState]]]:
    """By stain and method, the slides that the model was fitted on, so that a new one changes
    no example."""
    for name in sorted(state.stains):
        for method, (kind, asset) in EXPLAINED.items():
            scored = [s for s in state.slides_of(name) if asset in s.receipts]
            if scored:
                fitted = scored[0].model(kind).fitted_among({s.slide_id: s.digest for s in scored})
                yield name, method, [state.slides[slide_id] for slide_id in fitted]
