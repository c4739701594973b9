"""The report's examples and views."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.results.layout import CLUSTERED
from renal_assets.results.tables import Column, Table
from renal_assets.steps.records import Record
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.ratings import DRAW, RATERS
from renal_assets.study.review import ReviewFolder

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
_RATED: dict[str, Column] = {
    "model_id": ("VARCHAR", "The model whose clusters were rated."),
    "stain": ("VARCHAR", "The stain."),
    "method": ("VARCHAR", "words or glomeruli."),
}
_LABELLED: dict[str, Column] = {
    "feature": ("VARCHAR", "The word or cluster, which the rater was not told."),
    "label": ("VARCHAR", "What the rater called the image."),
}
RATINGS = Table(
    "ratings",
    "A row per rater and image of a blinded review.",
    {
        **_RATED,
        **_LABELLED,
        "image": ("INTEGER", "Its place in the random draw, from 0."),
        "rater": ("VARCHAR", "Who labelled it."),
        "slide_id": ("VARCHAR", "The slide."),
        "x": ("DOUBLE", "Its centre, in level-0 pixels."),
        "y": ("DOUBLE", "Its centre, in level-0 pixels."),
    },
)
MAKEUP = Table(
    "cluster_makeup",
    "A row per cluster and label of a blinded review.",
    {
        **_RATED,
        **_LABELLED,
        "n_images": ("INTEGER", "The cluster's images that have a label."),
        "share": ("DOUBLE", "Their share with this one. An image is divided among its raters."),
        "ci_low": ("DOUBLE", "Wilson's lower 95% limit, as if the images were independent."),
        "ci_high": ("DOUBLE", "The upper limit."),
    },
)
AGREEMENT = Table(
    "rater_agreement",
    "A row per pair of raters, and one for all if there are more than two.",
    {
        **_RATED,
        "raters": ("VARCHAR", "Their names."),
        "n_images": ("INTEGER", "Those that each of them has labelled."),
        "agreement": ("DOUBLE", "The share on which they all agree."),
        "statistic": ("VARCHAR", "Cohen for a pair, and Fleiss for more."),
        "kappa": ("DOUBLE", "Their agreement beyond chance; NULL if only one label was used."),
        "ci_low": ("DOUBLE", "Of Cohen's kappa, the lower 95% limit."),
        "ci_high": ("DOUBLE", "The upper limit."),
    },
)


def rating_files(state: StudyState) -> dict[str, list[Path]]:
    """By model in use that has a blinded review, its draw and then its raters' files."""
    review = ReviewFolder(state.study.root)
    folders = (
        review.ratings(id_) for stain in state.stains.values() for id_ in stain.model_ids().values()
    )
    return {
        own.name: [own / DRAW, *sorted(own.glob(f"{RATERS}/[!.]*"))]
        for own in folders
        if own.exists()
    }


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
