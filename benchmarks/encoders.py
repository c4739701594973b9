"""Embedding a slide on any GPU, or else the CPU, against a plain DataLoader loop.

    python benchmarks/encoders.py SLIDE [--repeats N]

Both sides read the same tiles at 0.5 µm/px. Ours also normalizes them, as the pipeline does.
"""

import argparse
import functools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openslide
import torch
from dask.system import CPU_COUNT
from torch.utils.data import DataLoader
from word_sets import Cut

from renal_assets.imaging.reinhard import Levelling
from renal_assets.methods.common.pixels import map_blocks
from renal_assets.methods.words.tiles import TileSource
from renal_assets.networks.devices import choose_device
from renal_assets.networks.encoder import TileEncoder, standardized
from renal_assets.networks.integer_encoder import IntegerEncoder
from renal_assets.networks.integer_resnet import shipped_arrays
from renal_assets.networks.loading import checksum, load_network
from renal_assets.steps.state import SlideFile

SIZE, MPP, BLOCK = 256, 0.5, 32
open_once = functools.cache(openslide.OpenSlide)


def rate(name: str, count: int, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{name}: {count / (time.perf_counter() - start):.0f} tiles/s", flush=True)


def main(path: Path, repeats: int) -> None:
    cut, device = Cut(path, None, SIZE, MPP), choose_device()
    corners, network = np.tile(cut.grid.corners, (repeats, 1)), load_network("resnet18.tv_in1k")
    source = TileSource(SlideFile(path, None, ""), SIZE, MPP, Levelling(cut.glass, 1))
    tiles, integers = source.cut(corners[:BLOCK])[0], shipped_arrays(network, checksum(network))
    print(f"{device}, {CPU_COUNT} cores, {len(corners)} tiles")

    def in_blocks(work: Callable[[np.ndarray], np.ndarray]) -> Callable[[], object]:
        return lambda: map_blocks(lambda _start, block: work(block), corners, BLOCK, "")

    def plainly(batch: list[np.ndarray]) -> torch.Tensor:
        regions = (open_once(path).read_region(xy, 0, (cut.grid.width,) * 2) for xy in batch)
        pixels = np.array([region.convert("RGB").resize((SIZE, SIZE)) for region in regions])
        return standardized(network, torch.from_numpy(pixels).permute(0, 3, 1, 2))

    rate("reading alone", len(corners), in_blocks(lambda block: source.cut(block)[1]))
    for kind, weights in ((IntegerEncoder, integers), (TileEncoder, network)):
        encoder = kind(weights, device, SIZE, CPU_COUNT)
        found, here = encoder.transform(tiles), kind(weights, torch.device("cpu")).transform(tiles)
        print(f"{encoder.runtime}: within {np.abs(found - here).max():.1g} of the CPU's")
        embed = encoder.transform
        rate("  in memory", len(corners), in_blocks(lambda own, f=embed: f(tiles[: len(own)])))
        rate("  from the file", len(corners), in_blocks(lambda own, f=embed: f(source.cut(own)[0])))
    loader = DataLoader(corners.tolist(), 64, num_workers=CPU_COUNT, collate_fn=plainly)
    network.to(device)(torch.zeros(64, 3, SIZE, SIZE, device=device))
    rate("plain loop", len(corners), lambda: [network(own.to(device)).cpu() for own in loader])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--repeats", type=int, default=1, help="of its tiles, for a longer trial")
    given = parser.parse_args()
    main(given.slide, given.repeats)
