"""How far does the integer encoder move a biopsy's histogram from that of float32?

    python benchmarks/precision.py MPP SLIDE...

The slides are of one stain. Each is scored by both networks under one dictionary, which is fitted
on the others: a dictionary's borders avoid its own tiles, so those would move too little.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from dask.system import CPU_COUNT
from word_sets import Cut

from renal_assets.clustering.dictionary import VisualDictionary
from renal_assets.clustering.space import FeatureSpace, Observations, evenly
from renal_assets.imaging.reinhard import Levelling, levelling_power
from renal_assets.imaging.variation import prepared_otherwise
from renal_assets.methods.common.pixels import map_blocks
from renal_assets.methods.words.dictionary import DIMENSIONS
from renal_assets.networks.encoder import TileEncoder
from renal_assets.networks.integer_encoder import IntegerEncoder
from renal_assets.networks.integer_resnet import shipped_arrays
from renal_assets.networks.loading import checksum, load_network
from renal_assets.study.settings import Settings

SETTINGS, MOST_TILES, SHIFTED_TILES = Settings(), 600, 250


def tiles_of(path: Path, mpp: float) -> np.ndarray:
    cut = Cut(path, None, SETTINGS.tiles.size, mpp)
    tiles = cut.biopsy("", 0, evenly(len(cut.grid), MOST_TILES)).tiles
    normalizer = Levelling(cut.glass, levelling_power(tiles[evenly(len(tiles), 40)], cut.glass))
    return np.array([normalizer.transform(tile) for tile in tiles])


def embedded(encoder: TileEncoder | IntegerEncoder, tiles: np.ndarray) -> np.ndarray:
    return map_blocks(lambda _start, block: encoder.transform(block), tiles, 16, "")


def main(mpp: float, paths: list[Path]) -> None:
    by_slide, network = [tiles_of(path, mpp) for path in paths], load_network(SETTINGS.encoder.name)
    tiles, where = np.concatenate(by_slide), (torch.device("cpu"), SETTINGS.tiles.size, CPU_COUNT)
    slides = np.repeat(np.arange(len(paths)), list(map(len, by_slide)))
    integer = IntegerEncoder(shipped_arrays(network, checksum(network)), *where)
    floats = TileEncoder(network, *where)
    both, shifted = (
        [embedded(e, tiles) for e in (integer, floats)],
        evenly(len(tiles), SHIFTED_TILES),
    )
    changed = np.array([prepared_otherwise(tile, lab) for lab, tile in enumerate(tiles[shifted])])
    seen = Observations(
        both[0], slides, slides, shifted, embedded(integer, changed) - both[0][shifted]
    )
    cosines = torch.cosine_similarity(*map(torch.from_numpy, both))
    print(f"Cosine to {floats.runtime}: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}")
    for number, path in enumerate(paths):
        others = seen.subset(np.flatnonzero(slides != number))
        space = FeatureSpace.fit(others, SETTINGS.words.damping, DIMENSIONS)
        dictionary = VisualDictionary(None, 0, False).fit(space.transform(others.embeddings))
        first, second = (dictionary.predict(space.transform(e[slides == number])) for e in both)
        moves = np.abs(np.bincount(first, minlength=16) - np.bincount(second, minlength=16))
        print(
            f"{path.stem}: {len(first)} tiles, {np.mean(first == second):.1%} keep their word; "
            f"{moves.sum() / 2 / len(first):.3f} of the histogram moves, and one word by up to "
            f"{moves.max() / len(first):.3f}"
        )


if __name__ == "__main__":
    main(float(sys.argv[1]), list(map(Path, sys.argv[2:])))
