"""Tiles per second from slide files to stored embeddings, beside TIAToolbox, in one run.

Both sides first do the smallest slide untimed, so neither pays for imports or weights. Ours is
timed through Dagster, with hashing, the mask, the colour reference, normalization and Zarr.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from renal_assets.defs.launcher import Launcher
from renal_assets.networks.devices import fast_dtype
from renal_assets.networks.encoder import load_network
from renal_assets.pipeline.declarations import INVENTORY
from renal_assets.pipeline.planner import Task
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.pipeline.state import StudyState
from renal_assets.results.tile_store import open_embeddings, open_tiles
from renal_assets.study.folder import Study

NETWORK = "resnet18.tv_in1k"
PATH = {
    "slide_scan",
    "stain_reference",
    "segmenter",
    "tile_encoder",
    "normalized_tiles",
    "tile_embeddings",
}
PEER_BATCHES = (8, 4)  # its default, and one that suits a CPU better


def embed_ours(root: Path, slides: list[Path], mpp: float) -> tuple[StudyState, float]:
    (root / "slides").mkdir(parents=True)
    for slide in slides:
        (root / "slides" / slide.name).symlink_to(slide.resolve())
    settings = f"[tiles]\nmpp = {mpp}\n[ingest]\nsettle_seconds = 0\n[compute]\ndevice = 'cpu'\n"
    (root / "study.toml").write_text(settings)
    study = Study.open(root)
    launcher = Launcher(study)
    start, tasks = time.perf_counter(), [Task((INVENTORY,))]
    while tasks:
        for task in tasks:
            launcher.launch(task)
        state = resolve_study(study)
        due = [Task((kind,)) for stain in state.stains.values() for kind in stain.due]
        due += [Task(tuple(slide.due), name) for name, slide in state.slides.items()]
        wanted = [Task(tuple(a for a in task.assets if a in PATH), task.slide_id) for task in due]
        tasks = [task for task in wanted if task.assets]
    seconds = time.perf_counter() - start
    launcher.close()
    return state, seconds


def cosines_to_float32(state: StudyState) -> np.ndarray:
    """Every stored embedding against timm's network as loaded, on the stored tile."""
    network = load_network(NETWORK)
    mean, deviation = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    cosines = []
    for slide in state.slides.values():
        tiles = open_tiles(slide.result("normalized_tiles"))
        stored = torch.from_numpy(open_embeddings(slide.result("tile_embeddings"))[:])
        for start in range(0, len(stored), 4):
            images = (torch.from_numpy(tiles[start : start + 4]) / 255 - mean) / deviation
            exact = network(images.permute(0, 3, 1, 2))
            cosines.append(torch.cosine_similarity(exact, stored[start : start + 4]))
    return torch.cat(cosines).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", type=Path, nargs="+")
    parser.add_argument("--mpp", type=float, default=0.5)
    parser.add_argument("--peer-python", required=True, help="a Python that has tiatoolbox")
    options = parser.parse_args()
    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as scratch:
        weights, peer_rates = Path(scratch, "weights.pt"), []
        torch.save(load_network(NETWORK).state_dict(), weights)
        for batch in PEER_BATCHES:
            script = Path(__file__).with_name("tiatoolbox_peer.py")
            arguments = map(str, [script, weights, options.mpp, batch, *options.slides])
            peer = subprocess.run([options.peer_python, *arguments], capture_output=True, text=True)
            if peer.returncode:
                raise SystemExit(peer.stderr)
            tiles, seconds = json.loads(peer.stdout.splitlines()[-1])
            peer_rates.append(tiles / seconds)
            print(f"Peer, batch {batch}: {tiles} tiles, {seconds:.1f} s, {peer_rates[-1]:.1f}/s")
        smallest = min(options.slides, key=lambda path: path.stat().st_size)
        embed_ours(Path(scratch, "warm-up"), [smallest], options.mpp)
        state, seconds = embed_ours(Path(scratch, "study"), options.slides, options.mpp)
        torch.set_num_threads(threads)
        cosines = cosines_to_float32(state)
    rate, precision = len(cosines) / seconds, fast_dtype(torch.device("cpu"))
    print(f"renal-assets, {precision}: {len(cosines)} tiles, {seconds:.1f} s, {rate:.1f}/s")
    print("Ratio to TIAToolbox: " + ", ".join(f"{rate / peer:.2f}" for peer in peer_rates))
    print(f"Lowest cosine to float32: {cosines.min():.5f}")


if __name__ == "__main__":
    main()
