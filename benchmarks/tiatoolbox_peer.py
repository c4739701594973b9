"""Time TIAToolbox's DeepFeatureExtractor. Run by waiting.py."""

import json
import sys
import tempfile
import time
from pathlib import Path

import openslide
import torch
import zarr
from tiatoolbox.models.architecture.vanilla import CNNBackbone
from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor
from tiatoolbox.models.engine.io_config import IOPatchPredictorConfig


def main(weights: str, mpp: str, batch: str, warm_up: str, *slides: str) -> None:
    model = CNNBackbone("resnet18")
    # The same tensors in the same order, under other names.
    model.load_state_dict(dict(zip(model.state_dict(), torch.load(weights).values(), strict=True)))
    options = {"batch_size": int(batch)} if batch != "default" else {}
    engine = DeepFeatureExtractor(model, verbose=False, **options)

    def embed(paths: list[Path], mpp: float) -> tuple[int, float]:
        config = IOPatchPredictorConfig(
            input_resolutions=[{"units": "mpp", "resolution": mpp}],
            patch_input_shape=(256, 256),
            stride_shape=(256, 256),
        )
        # Its TIFF reader finds no pixel size in a generic pyramid, so it is told.
        stated = float(openslide.OpenSlide(paths[0]).properties["openslide.mpp-x"])
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            stores = engine.run(
                paths,
                patch_mode=False,
                ioconfig=config,
                save_dir=Path(folder, "out"),
                output_type="zarr",
                wsireader_kwargs={"mpp": (stated, stated)},
            )
            seconds = time.perf_counter() - start
            return sum(
                zarr.open(s, mode="r")["features"].shape[0] for s in stores.values()
            ), seconds

    embed([Path(warm_up)], 0.5)
    print(json.dumps(embed(list(map(Path, slides)), float(mpp))))


if __name__ == "__main__":
    main(*sys.argv[1:])
