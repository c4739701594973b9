"""The report, its examples, and each slide's zoomable view."""

import functools
from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.methods.report.outputs import (
    AGREEMENT,
    EXAMPLES,
    EXPLAINED,
    MAKEUP,
    RATINGS,
    example_slides,
    rating_files,
)
from renal_assets.report.site import design_digest
from renal_assets.results.fingerprints import file_digest
from renal_assets.results.locks import LockShelf
from renal_assets.steps.declarations import INVENTORY, CohortStep, SlideAsset
from renal_assets.steps.step_list import Method, StepList

if TYPE_CHECKING:
    from renal_assets.methods.report import examples, pages, ratings, viewer
else:
    examples, pages, ratings, viewer = deferred(
        __package__, "examples", "pages", "ratings", "viewer"
    )


SLIDE_VIEW = SlideAsset(
    name="slide_view",
    description="The slide's tissue as zoomable JPEG tiles, for the report.",
    group="report",
    needs=("slide_scan",),
    applies=lambda entry: not entry.is_only_crops,
    settings=lambda study: study.settings.report.model_dump(),
).made_by(viewer.draw_view)

CLUSTER_EXAMPLES = CohortStep(
    name="cluster_examples",
    description="Each cluster's five most probable glomeruli or patches, with saliency maps.",
    group="examples",
    needs=("glomerulus_scores", "patch_scores", "score_tables"),
    optional=("glomerulus_scores", "patch_scores"),
    settings=lambda study: {"channels": study.settings.glomeruli.saliency_channels},
    reads=lambda state: [
        (stain, [(s.slide_id, s.fingerprints[EXPLAINED[method][1]]) for s in slides])
        for stain, method, slides in example_slides(state)
    ],
    run=examples.explain_clusters,
    tables=(EXAMPLES,),
    swaps_snapshot=True,
    planned_late=True,
    runs_last=True,
)

CLUSTER_RATINGS = CohortStep(
    name="cluster_ratings",
    description="The blinded raters' labels, each cluster's make-up, and their agreement.",
    group="examples",
    needs=(INVENTORY,),
    reads=lambda state: {k: list(map(file_digest, own)) for k, own in rating_files(state).items()},
    volatile=True,
    run=ratings.tabulate_ratings,
    tables=(RATINGS, MAKEUP, AGREEMENT),
)


def _report(steps: StepList) -> CohortStep:
    return CohortStep(
        name="report",
        description="results/report/index.html: findings, figures, and a viewer for each biopsy.",
        group="report",
        needs=("association_tables", "cluster_examples", "slide_view"),
        settings=lambda study: study.settings.model_dump(exclude={"ingest", "compute"}),
        reads=lambda state: (
            state.fingerprints["score_tables"],
            state.inventory.notices,
            design_digest(),
            [lock.name for lock in LockShelf(state.study.root).locks()],
        ),
        volatile=True,
        run=functools.partial(pages.write_report, steps),
        output="report/index.html",
    )


METHOD = Method(
    name="report",
    steps=(
        SLIDE_VIEW,
        CLUSTER_EXAMPLES,
        CLUSTER_RATINGS,
    ),
    gathering=(_report,),
)
