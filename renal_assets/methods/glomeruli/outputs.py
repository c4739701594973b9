"""The table and records of glomerulus clusters."""

from collections.abc import Collection, Sequence

import numpy as np

from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.results.tables import Table
from renal_assets.steps.declarations import Pooled, Scoring, numbered
from renal_assets.steps.state import SlideState


def scores_table(name: str, meaning: str) -> Table:
    return Table(
        name,
        "A row per glomerulus and cluster. A biopsy's score is the mean of its glomeruli's.",
        {
            "glomerulus_id": GLOMERULI.columns["glomerulus_id"],
            "feature": ("VARCHAR", "The cluster, as scores names it."),
            "score": ("DOUBLE", meaning),
        },
    )


def mean_scoring(method: str, model: str, asset: str, prefix: str, top: int) -> Scoring:
    """The mean over a biopsy's glomeruli of scores from 0 to `top`."""

    def pool(slides: Sequence[SlideState], _artefacts: Collection[str]) -> Pooled:
        from renal_assets.statistics.intervals import estimates, mean_limits

        count, sums, squares = (
            np.sum([slide.receipts[asset].facts[key] for slide in slides], axis=0)
            for key in ("n_scored", "sums", "squares")
        )
        # Further sections and levels show the same glomeruli again.
        distinct = max(1, *(slide.receipts["structures"].facts["n_counted"] for slide in slides))
        limits = top * mean_limits(sums / count / top, squares / count / top**2, distinct)
        features = [numbered(prefix, index) for index in range(len(sums))]
        return estimates(features, sums / count, limits), int(count)

    return Scoring(method, model, pool, from_glomeruli=True, prefix=prefix)


GLOMERULUS_TABLE = scores_table("glomerulus_scores", "The classifier's probability of the cluster.")
