"""Time TIAToolbox's DeepFeatureExtractor. Run by slide_to_embeddings.py."""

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


def main(weights: str, mpp: str, batch: str, *slides: str) -> None:
    model = CNNBackbone("resnet18")
    # The same tensors in the same order, under other names.
    model.load_state_dict(dict(zip(model.state_dict(), torch.load(weights).values(), strict=True)))
    engine = DeepFeatureExtractor(model, batch_size=int(batch), verbose=False)
    config = IOPatchPredictorConfig(
        input_resolutions=[{"units": "mpp", "resolution": float(mpp)}],
        patch_input_shape=(256, 256),
        stride_shape=(256, 256),
    )

    # Its TIFF reader finds no pixel size in a generic pyramid, so it is told.
    stated = float(openslide.OpenSlide(slides[0]).properties["openslide.mpp-x"])

    def embed(paths: list[Path]) -> tuple[int, float]:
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

    paths = sorted(map(Path, slides), key=lambda path: path.stat().st_size)
    embed(paths[:1])
    print(json.dumps(embed(paths)))


if __name__ == "__main__":
    main(*sys.argv[1:])
