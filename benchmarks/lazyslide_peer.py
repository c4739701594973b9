"""Time LazySlide's mask, tiles and features. Run by waiting.py."""

import json
import sys
import tempfile
import time
from pathlib import Path

import lazyslide
import timm
import torch
from torchvision.transforms import v2
from wsidata import open_wsi


def main(weights: str, mpp: str, batch: str, warm_up: str, *slides: str) -> None:
    network = timm.create_model("resnet18.tv_in1k", num_classes=0).eval()
    network.load_state_dict(torch.load(weights))
    mean, deviation = (network.pretrained_cfg[key] for key in ("mean", "std"))
    steps = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, deviation)]
    options = {"batch_size": int(batch)} if batch != "default" else {}

    def embed(paths: list[str], mpp: float) -> tuple[int, float]:
        start, tiles = time.perf_counter(), 0
        for path in paths:
            with tempfile.TemporaryDirectory() as folder:
                slide = open_wsi(path, store=str(Path(folder, "out.zarr")))
                lazyslide.pp.find_tissues(slide)
                lazyslide.pp.tile_tissues(slide, 256, mpp=mpp)
                lazyslide.tl.feature_extraction(
                    slide, network, model_name="r18", transform=v2.Compose(steps), **options
                )
                tiles += len(slide.shapes["tiles"])
        return tiles, time.perf_counter() - start

    embed([warm_up], 0.5)
    print(json.dumps(embed(list(slides), float(mpp))))


if __name__ == "__main__":
    main(*sys.argv[1:])
