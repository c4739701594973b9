"""Tiles per second from slide files to embeddings, beside two peers and the machine's ceiling.

    python benchmarks/speed.py SECTION... --tiatoolbox PYTHON --lazyslide PYTHON

The sections are tiled at their own pixel size. A slide of the papers' size is generated from the
first, and tiled at 0.5 µm/px. Every tool first does a small slide untimed, so that none pays for
imports or weights. Ours is timed through Dagster, with hashing, the mask, the colour reference,
normalization and Zarr.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from dask.system import CPU_COUNT
from driving import materialize, peer, study_of, upstream_of
from paper_slide import write_paper_slide

from renal_assets.clustering.space import evenly
from renal_assets.clustering.words import words_of
from renal_assets.demo.biopsy import draw_biopsy, write_slide
from renal_assets.imaging.readers import open_slide
from renal_assets.methods.words.embedding import tile_encoder
from renal_assets.methods.words.outputs import TileCounts
from renal_assets.methods.words.tiles import read_tiles
from renal_assets.networks.devices import fast_dtype
from renal_assets.networks.encoder import standardized
from renal_assets.networks.loading import load_network
from renal_assets.results.tile_store import open_embeddings
from renal_assets.steps.state import StudyState

NETWORK, GFLOP_PER_TILE, CHECKED_TILES = "resnet18.tv_in1k", 4.75, 600


def ours(root: Path, slides: list[Path], mpp: float) -> tuple[StudyState, float]:
    study_of(root, slides, 'methods = ["words"]', f"tiles.mpp = {mpp}", "compute.device = 'cpu'")
    materialize(root, upstream_of("tile_encoder"))  # loading weights is untimed for the peers too
    timer: list[float] = []
    state = materialize(root, upstream_of("tile_embeddings"), timer)
    tiles = sum(TileCounts.of(slide).n_tiles for slide in state.slides.values())
    stored = sum(
        TileCounts.of(s).n_tiles * TileCounts.of(s).bytes_per_tile for s in state.slides.values()
    )
    print(
        f"  renal-assets: {tiles} tiles, {tiles / timer[0]:.1f}/s, {stored / tiles:.0f} bytes each"
    )
    return state, tiles / timer[0]


def ceiling() -> float:
    """The best rate of large matrix products, as tiles per second."""
    torch.set_num_threads(CPU_COUNT)
    rates = []
    for side in (1024, 2048) * 8:
        matrix = torch.rand(side, side).to(fast_dtype(torch.device("cpu")))
        start = time.perf_counter()
        for _ in range(repeats := 2 * (2048 // side) ** 3):
            matrix @ matrix
        rates.append(2 * repeats * side**3 / 1e9 / (time.perf_counter() - start))
    return max(rates) / GFLOP_PER_TILE


def inference_alone(state: StudyState) -> float:
    slide = next(iter(state.slides.values()))
    tiles, encoder = read_tiles(slide, np.arange(32)), tile_encoder(slide)
    encoder.embed(tiles)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        start = time.perf_counter()
        count = sum(map(len, pool.map(encoder.embed, [tiles] * 8 * CPU_COUNT)))
    return count / (time.perf_counter() - start)


def fidelity(root: Path) -> None:
    """Stored embeddings against timm's network as loaded, on the same tiles."""
    state, network = materialize(root, upstream_of("visual_dictionary")), load_network(NETWORK)
    torch.set_num_threads(CPU_COUNT)
    fast, exact = [], []
    for slide in state.slides.values():
        rows = evenly(TileCounts.of(slide).n_tiles, CHECKED_TILES // len(state.slides))
        fast.append(torch.from_numpy(open_embeddings(slide.result("tile_embeddings")).oindex[rows]))
        for batch in torch.from_numpy(read_tiles(slide, rows)).split(4):
            exact.append(network(standardized(network, batch.permute(0, 3, 1, 2))))
    both, arrays = (torch.cat(fast), torch.cat(exact)), slide.model("visual_dictionary").arrays
    kept = np.equal(*(words_of(one.numpy(), arrays)[0] for one in both)).mean()
    print(f"  lowest cosine {torch.cosine_similarity(*both).min():.5f}; {kept:.1%} keep their word")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", type=Path, nargs="+")
    parser.add_argument("--tiatoolbox", help="a Python that has it")
    parser.add_argument("--lazyslide", help="a Python that has it")
    parser.add_argument("--batches", nargs="+", default=["default"], help="of the peers")
    given = parser.parse_args()
    pythons = {name: path for name in ("tiatoolbox", "lazyslide") if (path := vars(given)[name])}
    with tempfile.TemporaryDirectory() as folder, open_slide(given.sections[0]) as first:
        weights, small = Path(folder, "weights.pt"), Path(folder, "small.tif")
        torch.save(load_network(NETWORK).state_dict(), weights)
        write_slide(small, draw_biopsy(0.3, 0)[0])
        inputs = {
            "sections": (given.sections, first.mpp[0]),
            "paper-size": ([write_paper_slide(given.sections[0], Path(folder, "paper.tif"))], 0.5),
        }
        root = Path(folder, "study")  # one folder, so that the encoder stays loaded
        print("warm-up")
        ours(root, [small], 0.5)
        for name, (slides, mpp) in inputs.items():
            print(name)
            state, rate = ours(root, slides, mpp)
            rates = [
                peer(tool, python, weights, mpp, batch, small, *slides)
                for tool, python in pythons.items()
                for batch in given.batches
            ]
            if rates:
                print(f"  ratio to the faster peer: {rate / max(rates):.2f}")
            fidelity(root)
        alone, limit = inference_alone(state), ceiling()
        print(f"Inference alone: {alone:.1f}/s, {alone / limit:.0%} of the ceiling, {limit:.1f}/s")


if __name__ == "__main__":
    main()
