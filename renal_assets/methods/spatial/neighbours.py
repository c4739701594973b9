"""Count the edges that words share, and pool a biopsy's."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from renal_assets.clustering.arrangement import edge_counts, shared_edges
from renal_assets.clustering.word_scores import spatial_estimates
from renal_assets.features import numbered
from renal_assets.methods.words.histograms import kept_words
from renal_assets.methods.words.outputs import BLOCKS, TILES
from renal_assets.methods.words.tiles import counted_tiles
from renal_assets.results.store import Receipt
from renal_assets.steps.declarations import Pooled
from renal_assets.steps.state import SlideState

_EDGES = "edges.npz"


def count_edges(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    (grid, rows), scored = counted_tiles(slide), slide.result("tile_words")
    words, facts = TILES.read(scored)["word"].to_numpy() - 1, slide.model("visual_dictionary").facts
    with np.load(scored / BLOCKS) as stored:
        blocks = stored["of_tile"]
    edges = shared_edges(grid.cells()[rows])
    standing = edges[(blocks[edges] >= 0).all(axis=1)]
    np.savez_compressed(
        folders["word_neighbours"] / _EDGES,
        counts=edge_counts(edges, words, facts["k"])[0],
        blocks=edge_counts(standing, words, facts["k"], blocks),
    )
    return {"word_neighbours": Receipt(facts={"n_edges": len(edges)})}


def pool(slides: Sequence[SlideState], artefacts: Collection[str]) -> Pooled:
    """A tile of an artefact is a gap, like glass."""
    facts, tiles = slides[0].model("visual_dictionary").facts, slides[0].study.settings.tiles
    kept = np.array([numbered("word", word) not in artefacts for word in range(facts["k"])])
    counts, blocks = 0, []
    for slide in slides:
        with np.load(slide.result("word_neighbours") / _EDGES) as stored:
            counts += stored["counts"] * np.outer(kept, kept)
            blocks.append(stored["blocks"] * np.outer(kept, kept))
    words, borders = facts["spatial"]
    found = spatial_estimates(
        np.asarray(counts), max(blocks, key=np.sum), words, borders, tiles.size * tiles.mpp
    )
    return found, int(kept_words(slides, artefacts).sum())
