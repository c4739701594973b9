"""A biopsy's word and spatial scores, with their intervals.

Each score is of all the tiles. Its interval rests on the blocks of one section of each core, since
a serial section shows the same tissue again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.arrangement import MIN_EDGES, arrangement, support
from renal_assets.clustering.words import POLYNOMIAL_DEGREE, histogram_polynomial
from renal_assets.features import numbered
from renal_assets.statistics import intervals
from renal_assets.statistics.intervals import Estimate

Counts = NDArray[Any]


def share_estimates(counts: Counts, blocks: Counts, order: Sequence[int]) -> dict[str, Estimate]:
    """From (k,) tiles by word and (blocks, k), for the words in `order`, that of the curve."""
    counts, blocks = counts[list(order)], blocks[:, list(order)]
    if not counts.any():
        return {}
    shares, sizes = counts / counts.sum(), intervals.effective_sizes(blocks)
    names = [numbered("word", word) for word in order]
    found = intervals.estimates(names, shares, intervals.mean_limits(shares, shares, sizes))
    weights = histogram_polynomial(np.eye(len(order)))
    others = intervals.leave_one_out(blocks)
    replicates = others / others.sum(axis=1, keepdims=True).clip(1) @ weights.T
    # The words' own effective size, with one more tile of no known word, sets the least error.
    n = 1 / (shares @ (1 / sizes))
    smoothed = (n * shares + 1 / len(order)) / (n + 1)
    least = np.sqrt((weights**2 @ smoothed - (weights @ smoothed) ** 2).clip(0) / n)
    margins = np.maximum(intervals.jackknife_margin(replicates), 1.96 * least)
    powers = [f"poly_x{power}" for power in range(POLYNOMIAL_DEGREE, -1, -1)]
    limits = (weights @ shares)[:, None] + np.outer(margins, (-1, 1))
    return dict(sorted(found.items())) | intervals.estimates(powers, weights @ shares, limits)


def spatial_estimates(
    counts: Counts,
    blocks: Counts,
    words: Sequence[int],
    borders: Sequence[Sequence[int]],
    tile_um: float,
) -> dict[str, Estimate]:
    """From (k, k) edges and (blocks, k, k). A word with too few edges has no scores."""
    scores, edges = arrangement(counts, words, borders), support(counts, words, borders)
    replicates = arrangement(intervals.leave_one_out(blocks), words, borders)
    independent, found = support(blocks.sum(axis=0), words, borders), {}
    for name in (name for name in scores if edges[name] >= MIN_EDGES):
        score, least = float(scores[name]), 1 / max(independent[name], 1)
        if name == "same_word_patch":
            factor = np.exp(intervals.jackknife_margin(np.log(replicates[name]), least))
            sizes = tile_um * np.array([score, max(1, score / factor), score * factor])
            found["same_word_patch_um"] = Estimate(*sizes.tolist())
            continue
        margin = float(intervals.jackknife_margin(replicates[name], np.sqrt(least) / 2))
        top = 1 if name.startswith("clumping") else np.inf
        found[name] = Estimate(score, score - margin, min(top, score + margin))
    return found
