"""The bag of visual words (Lee et al. 2022): dictionary, words and histograms."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from renal_assets.errors import BadInputError
from renal_assets.pipeline.declarations import Check, ModelStep, Scoring, SlideAsset, SlideStep
from renal_assets.pipeline.sampling import sample_rows
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.cortex import cortex_of
from renal_assets.pipeline.steps.tiles import GRID
from renal_assets.results.layout import THUMBNAIL, WORD_MAP
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.imaging.overview import TileGrid

MIN_TILES = 50
_EXAMPLES_PER_WORD = 8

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
        "distance": ("DOUBLE", "Euclidean distance to that word's centre; small is typical."),
        "model_id": ("VARCHAR", "The visual dictionary."),
        "tile_index": ("INTEGER", "The tile's row in the slide's Zarr stores, from 0."),
    },
)


def _counted(slide: SlideState) -> tuple["TileGrid", NDArray[np.intp]]:
    """The slide's tiles, and the indices of those that count."""
    from renal_assets.imaging.overview import TileGrid

    grid = TileGrid.load(slide.result("normalized_tiles") / GRID)
    cortex = cortex_of(slide)
    if cortex is None:
        return grid, np.arange(len(grid))
    return grid, np.flatnonzero(grid.mostly_inside(cortex))


def _fit_dictionary(study: Study, slides: Sequence[SlideState], folder: Path) -> Model:
    from renal_assets.clustering.dictionary import TooFewTilesError, VisualDictionary
    from renal_assets.clustering.words import nearest_words
    from renal_assets.imaging.pictures import contact_sheet, save_picture
    from renal_assets.results.tile_store import open_embeddings, open_tiles

    counted = [_counted(slide)[1] for slide in slides]
    sample = sample_rows(slides, counted, study.settings.words.sample, study.settings.seed)
    if not sample:
        raise BadInputError("No slide has a tile inside its Cortex outline.")
    embeddings = np.concatenate(
        [open_embeddings(slide.result("tile_embeddings")).oindex[rows] for slide, rows in sample]
    )
    try:
        dictionary = VisualDictionary(study.settings.words.k, study.settings.seed).fit(embeddings)
    except TooFewTilesError as error:
        raise BadInputError(
            f"This stain has too little tissue for a dictionary: {error} "
            "Add slides, or lower [words] k or [tiles] size in study.toml."
        ) from error
    centres = dictionary.cluster_centers_
    words, distances = nearest_words(embeddings, centres)
    origins = [(slide, int(row)) for slide, rows in sample for row in rows]
    by_distance = np.argsort(distances)
    examples = []
    for word in range(len(centres)):
        typical = [origins[i] for i in by_distance[words[by_distance] == word][:_EXAMPLES_PER_WORD]]
        examples.append(
            [open_tiles(slide.result("normalized_tiles"))[row] for slide, row in typical]
        )
    save_picture(folder / "typical_tiles.jpg", contact_sheet(examples, numbered=True))
    facts = {
        "k": len(centres),
        "n_tiles": len(embeddings),
        "silhouettes": [[k, round(value, 6)] for k, value in dictionary.silhouettes_.items()],
    }
    return Model({"centres": centres}, facts)


def _assign_words(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    from renal_assets.clustering.words import nearest_words
    from renal_assets.imaging import pictures
    from renal_assets.results.tile_store import open_embeddings

    grid, rows = _counted(slide)
    if not len(rows):
        raise BadInputError(
            "No tissue tile lies inside the Cortex outline. Was it drawn on this slide?"
        )
    folder, centres = folders["tile_words"], slide.model("visual_dictionary").arrays["centres"]
    stored = open_embeddings(slide.result("tile_embeddings"))
    blocks = [nearest_words(stored.blocks[i], centres) for i in range(stored.cdata_shape[0])]
    indices, distances = (np.concatenate(part)[rows] for part in zip(*blocks, strict=True))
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
    words = np.zeros(len(grid), np.int32)
    words[rows] = indices + 1
    thumbnail = pictures.load_picture(slide.result("slide_scan") / THUMBNAIL)
    word_map = pictures.word_map(thumbnail, slide.facts["bounds"], grid, words)
    pictures.save_picture(folder / WORD_MAP, word_map)
    facts = {
        "n_tiles": len(rows),
        "word_counts": np.bincount(indices, minlength=len(centres)).tolist(),
    }
    return {
        "tile_words": Receipt(facts=facts, flags=["few_tiles"] if len(rows) < MIN_TILES else [])
    }


def _pool(receipts: Sequence[Receipt], artefacts: Collection[str]) -> tuple[dict[str, float], int]:
    from renal_assets.clustering.words import POLYNOMIAL_DEGREE, histogram_polynomial

    counts = np.sum([receipt.facts["word_counts"] for receipt in receipts], axis=0)
    words = [f"word_{index + 1:02}" for index in range(len(counts))]
    counts = counts[~np.isin(words, list(artefacts))]
    if not counts.any():
        return {}, 0
    shares = counts / counts.sum()
    scores = dict(zip((w for w in words if w not in artefacts), shares.tolist(), strict=True))
    for index, coefficient in enumerate(histogram_polynomial(shares)):
        scores[f"poly_x{POLYNOMIAL_DEGREE - index}"] = float(coefficient)
    return scores, int(counts.sum())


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
            checks=(Check("enough_tiles", "few_tiles", f"At least {MIN_TILES} tiles count."),),
            scoring=Scoring("words", "visual_dictionary", _pool),
        ),
    ),
    run=_assign_words,
)
