"""Tile embeddings from ResNet-18 in whole numbers."""

import numpy as np
import torch

from renal_assets.networks import cpu_runtime
from renal_assets.networks.batches import Batches, probe_tiles
from renal_assets.networks.integer_resnet import Arrays, IntegerResNet


class IntegerEncoder:
    """Like `TileEncoder`. OpenVINO is used only if it finds what torch does on a probe."""

    def __init__(
        self, arrays: Arrays, device: torch.device, tile_size: int = 256, callers: int = 1
    ) -> None:
        self.transform: cpu_runtime.Embed = Batches(IntegerResNet(arrays), device, tile_size)
        self.runtime = "torch int8"
        if device.type == "cpu" and cpu_runtime.is_available():
            quick = cpu_runtime.compile_integers(arrays, tile_size, callers)
            probe = probe_tiles(tile_size)[:1]
            if np.allclose(quick(probe), self.transform(probe), rtol=1e-5):
                self.transform, self.runtime = quick, "openvino int8"
