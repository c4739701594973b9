"""The bag of visual words (Lee et al. 2022): dictionary, words and histograms."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from renal_assets.errors import BadInputError
from renal_assets.pipeline.colours import hue_drift
from renal_assets.pipeline.declarations import (
    UNLIKE_MODEL,
    Check,
    ModelStep,
    Pooled,
    Scoring,
    SlideAsset,
    SlideStep,
    numbered,
)
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.cortex import cortex_of
from renal_assets.pipeline.steps.scan import MASK, SECTIONS
from renal_assets.pipeline.steps.tiles import GRID
from renal_assets.results.layout import THUMBNAIL, WORD_MAP
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.imaging.overview import TileGrid

MIN_TILES = 50
BLOCKS = "blocks.npz"

TILES = Table(
    "tiles",
    "A row per tile that counts: on tissue, and inside the cortex where that is known.",
    {
        "x": ("INTEGER", "Left edge, in level-0 pixels of the slide."),
        "y": ("INTEGER", "Top edge, in level-0 pixels of the slide."),
        "size": ("INTEGER", "Width in level-0 pixels."),
        "height": ("INTEGER", "Height in level-0 pixels: size, unless pixels are not square."),
        "tissue_fraction": ("DOUBLE", "Share of the tile that is tissue, lumens included."),
        "word": ("INTEGER", "The nearest visual word, from 1. Word 3 is feature word_03."),
        "distance": (
            "DOUBLE",
            "To that word's centre, in the dictionary's space; small is typical.",
        ),
        "model_id": ("VARCHAR", "The visual dictionary."),
        "tile_index": ("INTEGER", "The tile's row in the slide's Zarr stores, from 0."),
    },
)


def counted_tiles(slide: SlideState) -> tuple["TileGrid", NDArray[np.intp]]:
    """The slide's tiles, and the indices of those that count."""
    from renal_assets.imaging.overview import TileGrid

    grid = TileGrid.load(slide.result("normalized_tiles") / GRID)
    cortex = cortex_of(slide)
    return grid, np.flatnonzero(grid.readable & (cortex is None or grid.mostly_inside(cortex)))


def _fit_dictionary(study: Study, slides: Sequence[SlideState], folder: Path) -> Model:
    from renal_assets.pipeline.dictionaries import fit_dictionary

    return fit_dictionary(study, slides, folder)


def _blocks(slide: SlideState, centres: NDArray[np.float64]) -> NDArray[np.intp]:
    """The block of each tile on the largest section of its core, and -1 for the others."""
    from renal_assets.imaging.overview import SlideMask
    from renal_assets.imaging.sections import Sections
    from renal_assets.statistics.intervals import compact_blocks

    scan = slide.result("slide_scan")
    sections = Sections.load(scan / SECTIONS)
    pieces = sections.pieces_at(centres, SlideMask.load(scan / MASK))
    standing, blocks = sections.counted(pieces.tolist())[pieces], np.full(len(centres), -1)
    blocks[standing] = compact_blocks(centres[standing])
    return blocks


def _assign_words(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    from renal_assets.clustering.familiarity import Familiarity
    from renal_assets.clustering.words import words_of
    from renal_assets.imaging import pictures
    from renal_assets.results.tile_store import open_embeddings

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
    word_map = pictures.word_map(thumbnail, slide.facts["bounds"], grid, words)
    pictures.save_picture(folder / WORD_MAP, word_map)
    counts, drift = by_block.sum(axis=0).tolist(), max(familiar.drift(oddness), hue_drift(slide))
    facts = {"n_tiles": len(rows), "n_scored": len(rows), "sums": counts, "squares": counts}
    flags = ["few_tiles"] * (len(rows) < MIN_TILES) + [UNLIKE_MODEL.flag] * (drift > 1)
    return {"tile_words": Receipt(facts=facts | {"drift": drift}, flags=flags)}


def kept_words(slides: Sequence[SlideState], artefacts: Collection[str]) -> NDArray[np.int64]:
    """The slides' tiles by word, with none for an artefact."""
    counts = np.sum([slide.receipts["tile_words"].facts["sums"] for slide in slides], axis=0)
    kept = [numbered("word", word) not in artefacts for word in range(len(counts))]
    return np.asarray(counts * kept)


def _pool(slides: Sequence[SlideState], artefacts: Collection[str]) -> Pooled:
    """A biopsy's slides may be levels of one core, so the fullest alone sets the interval."""
    from renal_assets.clustering.word_scores import share_estimates

    order, blocks = slides[0].model("visual_dictionary").facts["order"], []
    for slide in slides:
        with np.load(slide.result("tile_words") / BLOCKS) as stored:
            blocks.append(stored["counts"])
    counts = kept_words(slides, artefacts)
    kept = [word for word in order if numbered("word", word) not in artefacts]
    return share_estimates(counts, max(blocks, key=np.sum), kept), int(counts.sum())


def _dictionary_settings(study: Study) -> dict[str, Any]:
    return {"words": study.settings.words.model_dump(), "seed": study.settings.seed}


VISUAL_DICTIONARY = ModelStep(
    name="visual_dictionary",
    description="Frozen, one per stain: k-means centres of a sample balanced across patients.",
    group="words",
    needs=("tile_embeddings", "cortex"),
    settings=_dictionary_settings,
    methods=("words",),
    fit=_fit_dictionary,
)

TILE_WORDS = SlideStep(
    assets=(
        SlideAsset(
            name="tile_words",
            description="The nearest visual word of each tile that counts, and its distance.",
            group="words",
            needs=("tile_embeddings", "cortex", "visual_dictionary"),
            tables=(TILES,),
            checks=(
                Check("enough_tiles", "few_tiles", f"At least {MIN_TILES} tiles count."),
                UNLIKE_MODEL,
            ),
            scoring=Scoring("words", "visual_dictionary", _pool, prefix="word"),
        ),
    ),
    run=_assign_words,
)
