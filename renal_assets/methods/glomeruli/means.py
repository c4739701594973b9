"""A biopsy's score of a cluster is the mean of its glomeruli's."""

from collections.abc import Collection, Sequence

import numpy as np

from renal_assets.features import numbered
from renal_assets.methods.structures.outputs import Structures
from renal_assets.statistics.intervals import estimates, mean_limits
from renal_assets.steps.declarations import Pooled
from renal_assets.steps.records import ClusterSums
from renal_assets.steps.state import SlideState


def pool(
    asset: str, prefix: str, top: int, slides: Sequence[SlideState], _artefacts: Collection[str]
) -> Pooled:
    """From scores between 0 and `top`."""
    records = [ClusterSums.of(slide, asset) for slide in slides]
    count = sum(own.n_scored for own in records)
    means, squares = np.sum([(own.sums, own.squares) for own in records], axis=0) / count
    # Further sections and levels show the same glomeruli again.
    distinct = max(1, *(Structures.of(slide).n_counted for slide in slides))
    limits = top * mean_limits(means / top, squares / top**2, distinct)
    return estimates([numbered(prefix, i) for i in range(len(means))], means, limits), count
