"""How visual words lie beside one another, from the edges that tiles share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.space import Floats, Rows
from renal_assets.features import numbered

MAX_WORDS, MAX_BORDERS = 12, 6
MIN_EDGES = 20
"""That a word, and the other words together, must have for the word's scores."""


def shared_edges(cells: NDArray[np.int64]) -> Rows:
    """(edges, 2) indices of the tiles side by side or one above the other, from (n, 2) cells."""
    if not len(cells):
        return np.empty((0, 2), np.intp)
    cells = cells - cells.min(axis=0)
    index = np.full(cells.max(axis=0) + 2, -1, np.int32)
    index[tuple(cells.T)] = np.arange(len(cells))
    pairs = [
        np.column_stack([np.arange(len(cells)), index[tuple((cells + step).T)]])
        for step in ((1, 0), (0, 1))
    ]
    edges = np.concatenate(pairs)
    return edges[edges[:, 1] >= 0]


def edge_counts(edges: Rows, words: Rows, k: int, blocks: Rows | None = None) -> NDArray[np.int64]:
    """(blocks, k, k), symmetric: each edge is counted from both of its tiles."""
    blocks = np.zeros(len(words), np.intp) if blocks is None else blocks
    counts = np.zeros((blocks.max(initial=0) + 1, k, k), np.int64)
    np.add.at(counts, (blocks[edges[:, 0]], *words[edges].T), 1)
    return counts + counts.transpose(0, 2, 1)


def worth_scoring(counts: NDArray[np.int64]) -> tuple[list[int], list[list[int]]]:
    """From a cohort's (k, k) edges, its commonest words and its longest borders."""
    words = np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_WORDS]
    pairs = np.column_stack(np.triu_indices(len(counts), 1))
    longest = pairs[np.argsort(-counts[tuple(pairs.T)], kind="stable")[:MAX_BORDERS]]
    return sorted(words.tolist()), sorted(longest.tolist())


def arrangement(
    counts: Floats, words: Sequence[int], borders: Sequence[Sequence[int]]
) -> dict[str, Floats]:
    """Scores of (..., k, k) edge counts, each of shape (...). Words are numbered from 0.

    - `same_word_patch`: how many tiles a straight line stays on one word, on average.
    - `clumping`: how often neighbours are one word, from 0 by chance to 1 always.
    - `clumping_NN`: the same for one word against all the others.
    - `border_NN_MM`: log2 of how much more often two words meet than by chance.
    """
    ends = counts.sum(axis=-1)
    total = ends.sum(axis=-1).clip(1e-9)
    shares, same = ends / total[..., None], np.diagonal(counts, axis1=-2, axis2=-1)
    unlike = total - same.sum(axis=-1)
    scores = {
        "same_word_patch": (total + 1) / (unlike + 1),
        "clumping": 1 - unlike / (total * (1 - (shares**2).sum(axis=-1))).clip(1e-9),
    }
    for word in words:
        by_chance = ends[..., word] * (1 - shares[..., word])
        found = ends[..., word] - same[..., word]
        scores[numbered("clumping", word)] = 1 - found / by_chance.clip(1e-9)
    for first, second in borders:
        by_chance = ends[..., first] * shares[..., second]
        ratio = (counts[..., first, second] + 0.5) / (by_chance + 0.5)
        scores[numbered("border", first, second)] = np.log2(ratio)
    return scores


def support(
    counts: Floats, words: Sequence[int], borders: Sequence[Sequence[int]]
) -> dict[str, float]:
    """For each score of `arrangement`, how many of the (k, k) edges its rarer side has."""
    ends = counts.sum(axis=1)
    rarer = np.minimum(ends, ends.sum() - ends)
    found = {"same_word_patch": ends.sum(), "clumping": ends.sum() - ends.max()}
    found |= {numbered("clumping", word): rarer[word] for word in words}
    return found | {numbered("border", a, b): min(ends[a], ends[b]) for a, b in borders}
