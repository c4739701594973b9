"""Fit a stain's visual dictionary."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.arrangement import edge_counts, shared_edges, worth_scoring
from renal_assets.clustering.dictionary import TooFewTilesError, VisualDictionary
from renal_assets.clustering.familiarity import Familiarity
from renal_assets.clustering.space import FeatureSpace, Observations, Rows, evenly
from renal_assets.clustering.stability import best_kmeans, stability
from renal_assets.clustering.words import nearest_words, words_of
from renal_assets.errors import BadInputError
from renal_assets.imaging.pictures import contact_sheet, save_picture
from renal_assets.methods.common.cluster_lineage import Lineage
from renal_assets.methods.common.sampling import Sample, sample_rows, slide_information
from renal_assets.methods.common.stain_shifts import observe
from renal_assets.methods.words.embedding import tile_encoder
from renal_assets.methods.words.tiles import counted_tiles, read_tiles
from renal_assets.results.models import Model
from renal_assets.results.tile_store import open_embeddings
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

DIMENSIONS, _EXAMPLES_PER_WORD, _STABILITY_TILES, _SPATIAL_SLIDES = 16, 8, 5000, 40


def fit_dictionary(study: Study, slides: Sequence[SlideState], folder: Path) -> Model:
    settings, seed = study.settings.words, study.settings.seed
    sample = sample_rows(slides, [counted_tiles(slide)[1] for slide in slides], settings.sample)
    if not sample:
        raise BadInputError("No slide has a tile inside its Cortex outline.")
    embeddings = np.concatenate([_embeddings(slide, rows) for slide, rows in sample])
    try:
        VisualDictionary(settings.k).require_enough(embeddings)
    except TooFewTilesError as error:
        raise BadInputError(
            f"This stain has too little tissue for a dictionary: {error} "
            "Add slides, or lower [words] k or [tiles] size in study.toml."
        ) from error
    seen = observe(sample, embeddings, settings.damping, read_tiles, tile_encoder(slides[0]))
    space = FeatureSpace.fit(seen, settings.damping, DIMENSIONS)
    points = space.transform(embeddings)
    dictionary = VisualDictionary(settings.k, seed, settings.silhouette).fit(points)
    k = len(dictionary.cluster_centers_)
    lineage = Lineage(
        sample,
        "visual_dictionary",
        ("encoder", "from_segmenter"),
        lambda earlier, _id: words_of(embeddings, earlier.arrays)[0],
    )
    numbers = lineage.numbers(dictionary.labels_, k)
    arrays = space.arrays() | {"centres": dictionary.cluster_centers_[np.argsort(numbers)]}
    words, distances = nearest_words(points, arrays["centres"])
    save_picture(folder / "typical_tiles.jpg", _typical_tiles(sample, words, distances))
    steadiness = _stability(seen, settings.damping, k, seed)
    facts = {
        "k": k,
        "n_tiles": len(embeddings),
        "silhouettes": [[k, round(value, 6)] for k, value in dictionary.silhouettes_.items()],
        "order": numbers.tolist(),
        "spatial": _spatial_features([slide for slide, _ in sample], arrays),
        "metrics": steadiness | slide_information(sample, words),
    }
    familiar = Familiarity.fit(embeddings, seen.patients)
    return Model(arrays | familiar.arrays(), facts, lineage.links("word", words))


def _embeddings(slide: SlideState, rows: Rows) -> NDArray[np.float32]:
    return np.asarray(open_embeddings(slide.result("tile_embeddings")).oindex[rows])


def _stability(seen: Observations, damping: float, k: int, seed: int) -> dict[str, float]:
    some = seen.subset(np.union1d(evenly(len(seen.patients), _STABILITY_TILES), seen.shifted))

    @functools.cache
    def points_for(rows: tuple[int, ...]) -> NDArray[np.float32]:
        space = FeatureSpace.fit(some.subset(np.array(rows)), damping, DIMENSIONS)
        return space.transform(some.embeddings)

    def cluster(rows: Rows, own_seed: int) -> Rows:
        points = points_for(tuple(rows.tolist()))
        return np.asarray(best_kmeans(points[rows], k, own_seed).predict(points))

    return stability(cluster, some.patients, seed)


def _spatial_features(slides: list[SlideState], arrays: dict[str, Any]) -> list[Any]:
    """The words and borders that get spatial scores. No outcome has a say in them."""
    k = len(arrays["centres"])
    counts = np.zeros((k, k), np.int64)
    for index in evenly(len(slides), _SPATIAL_SLIDES):
        grid, rows = counted_tiles(slides[index])
        words = words_of(_embeddings(slides[index], rows), arrays)[0]
        counts += edge_counts(shared_edges(grid.cells()[rows]), words, k)[0]
    return list(worth_scoring(counts))


def _typical_tiles(sample: Sample, words: Rows, distances: NDArray[np.float64]) -> Any:
    origins = [(slide, int(row)) for slide, rows in sample for row in rows]
    by_distance, examples = np.argsort(distances), []
    for word in range(words.max() + 1):
        typical = [origins[i] for i in by_distance[words[by_distance] == word][:_EXAMPLES_PER_WORD]]
        examples.append([read_tiles(slide, np.array([row]))[0] for slide, row in typical])
    return contact_sheet(examples, numbered=True)
