"""Give each tile its word, and pool a biopsy's words into a histogram."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.familiarity import Familiarity
from renal_assets.clustering.space import FeatureSpace
from renal_assets.clustering.word_scores import share_estimates
from renal_assets.clustering.words import words_of
from renal_assets.errors import BadInputError
from renal_assets.features import numbered
from renal_assets.imaging import pictures
from renal_assets.methods.slides.colours import hue_drift
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.slides.scan import mask_of, sections_of
from renal_assets.methods.words.outputs import BLOCKS, TILES, WordCounts
from renal_assets.methods.words.tiles import counted_tiles
from renal_assets.results.layout import THUMBNAIL, WORD_MAP
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tile_store import open_embeddings
from renal_assets.statistics.intervals import compact_blocks
from renal_assets.steps.declarations import Pooled
from renal_assets.steps.state import SlideState


def _blocks(slide: SlideState, centres: NDArray[np.float64]) -> NDArray[np.intp]:
    """The block of each tile on the largest section of its core, and -1 for the others."""
    sections = sections_of(slide)
    pieces = sections.pieces_at(centres, mask_of(slide))
    standing, blocks = sections.counted(pieces.tolist())[pieces], np.full(len(centres), -1)
    blocks[standing] = compact_blocks(centres[standing])
    return blocks


def assign_words(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    grid, rows = counted_tiles(slide)
    if not len(rows):
        raise BadInputError(
            "No tissue tile lies inside the Cortex outline. Was it drawn on this slide?"
            if slide.entry.outlined("cortex")
            else "The cortex is too small to hold a tile. If there is more, outline it as Cortex."
        )
    folder, arrays = folders["tile_words"], slide.model("visual_dictionary").arrays
    stored = open_embeddings(slide.result("tile_embeddings"))
    familiar, chunks = Familiarity.from_arrays(arrays), range(stored.cdata_shape[0])
    parts = [
        (*words_of(e, arrays), familiar.distances(e)) for e in (stored.blocks[i] for i in chunks)
    ]
    indices, distances, oddness = (np.concatenate(part)[rows] for part in zip(*parts, strict=True))
    columns = {
        "x": grid.corners[rows, 0],
        "y": grid.corners[rows, 1],
        "size": [grid.width] * len(rows),
        "height": [grid.height] * len(rows),
        "tissue_fraction": grid.tissue_fraction[rows],
        "word": indices + 1,
        "distance": distances,
        "model_id": [slide.stain.models["visual_dictionary"].model_id] * len(rows),
        "tile_index": rows,
    }
    TILES.write(folder, columns)
    blocks = _blocks(slide, grid.corners[rows] + np.array([grid.width, grid.height]) / 2)
    by_block = np.zeros((blocks.max() + 2, len(arrays["centres"])), np.int64)
    np.add.at(by_block, (blocks, indices), 1)
    np.savez_compressed(folder / BLOCKS, of_tile=blocks, counts=by_block[:-1])
    words = np.zeros(len(grid), np.int32)
    words[rows] = indices + 1
    thumbnail = pictures.load_picture(slide.result("slide_scan") / THUMBNAIL)
    word_map = pictures.word_map(thumbnail, Scan.of(slide).bounds, grid, words)
    pictures.save_picture(folder / WORD_MAP, word_map)
    counts, drift = by_block.sum(axis=0).tolist(), max(familiar.drift(oddness), hue_drift(slide))
    record = WordCounts(n_scored=len(rows), sums=counts, squares=counts, drift=drift)
    return {"tile_words": record.receipt()}


def predict(model: Model, embeddings: NDArray[np.float32]) -> NDArray[np.intp]:
    return words_of(embeddings, model.arrays)[0] + 1


def transform(model: Model, embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    return FeatureSpace.from_arrays(model.arrays).transform(embeddings)


def kept_words(slides: Sequence[SlideState], artefacts: Collection[str]) -> NDArray[np.int64]:
    """The slides' tiles by word, with none for an artefact."""
    counts = np.sum([WordCounts.of(slide).sums for slide in slides], axis=0)
    kept = [numbered("word", word) not in artefacts for word in range(len(counts))]
    return np.asarray(counts * kept)


def pool(slides: Sequence[SlideState], artefacts: Collection[str]) -> Pooled:
    """A biopsy's slides may be levels of one core, so the fullest alone sets the interval."""
    order, blocks = slides[0].model("visual_dictionary").facts["order"], []
    for slide in slides:
        with np.load(slide.result("tile_words") / BLOCKS) as stored:
            blocks.append(stored["counts"])
    counts = kept_words(slides, artefacts)
    kept = [word for word in order if numbered("word", word) not in artefacts]
    return share_estimates(counts, max(blocks, key=np.sum), kept), int(counts.sum())
