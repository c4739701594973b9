"""Tile embeddings from any timm model."""

import copy
import itertools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from timm.data.config import resolve_model_data_config
from torch import nn
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

from renal_assets.networks import cpu_runtime
from renal_assets.networks.batches import Batches, probe_tiles
from renal_assets.networks.devices import fast_dtype
from renal_assets.networks.loading import patch_size

_LOG = logging.getLogger(__name__)
_MIN_PROBE_COSINE = 0.9998  # real tiles stray a few times further than the probe


def standardized(network: nn.Module, images: torch.Tensor) -> torch.Tensor:
    """(n, 3, height, width) from 0 to 255, in the network's own mean and deviation."""
    config = resolve_model_data_config(network)
    mean, deviation = (torch.tensor(config[key], device=images.device) for key in ("mean", "std"))
    return (images / 255 - mean[:, None, None]) / deviation[:, None, None]


def input_size(network: nn.Module, wanted: int | None = None) -> int:
    """The side that the network was trained on, or `wanted` if it can take another."""
    fixed = getattr(network, "pretrained_cfg", {}).get("fixed_input_size")
    if wanted and not fixed and wanted % patch_size(network) == 0:
        return wanted
    return int(resolve_model_data_config(network)["input_size"][1])


class _Preprocessed(nn.Module):
    """A network behind its own mean, deviation and, where it needs one, input size.

    There is no centre crop: it would throw away a quarter of the tissue.
    """

    def __init__(self, network: nn.Module, config: dict[str, Any], resize: bool) -> None:
        super().__init__()
        self.network = network
        self.size = tuple(config["input_size"][1:]) if resize else None
        self.interpolation = "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
        self.mean = nn.Buffer(255 * torch.tensor(config["mean"]).view(1, 3, 1, 1))
        self.deviation = nn.Buffer(255 * torch.tensor(config["std"]).view(1, 3, 1, 1))

    def take_whole_numbers(self) -> None:
        """Move the scaling into the first convolution.

        bfloat16 holds whole numbers up to 256 exactly, but would blur the faint detail of scaled
        glass, which costs a pale tile ten times the usual error.
        """
        first = next((m for m in self.network.modules() if isinstance(m, nn.Conv2d)), None)
        if type(first) is nn.Conv2d and first.weight.shape[1] == 3:
            first.weight.data /= self.deviation
            self.deviation.fill_(1)
            self.mean.round_()

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        images = tiles.permute(0, 3, 1, 2).float()
        if self.size is not None and images.shape[2:] != self.size:
            images = functional.interpolate(
                images.cpu() if images.is_mps else images,  # MPS has no antialiased kernels
                self.size,
                mode=self.interpolation,
                antialias=True,
            ).to(self.mean.device)
        images = images.sub_(self.mean).div_(self.deviation)
        features: torch.Tensor = self.network(images.to(next(self.network.parameters()).dtype))
        return features.float()


class TileEncoder:
    """Embeds tiles of one size on the fastest path that agrees with float32.

    Args:
        callers: How many threads will call `transform` at once.
        cache: The stem of a file for this network's converted graph, which takes seconds to make.

    Attributes:
        runtime: The path taken, such as "openvino bfloat16".
    """

    def __init__(
        self,
        network: nn.Module,
        device: torch.device,
        tile_size: int = 256,
        callers: int = 1,
        cache: Path | None = None,
    ) -> None:
        config, probe = resolve_model_data_config(network), probe_tiles(tile_size)
        plain = _Preprocessed(network, config, input_size(network, tile_size) != tile_size)
        expected = torch.from_numpy(Batches(plain, torch.device("cpu"), tile_size)(probe))
        self._embed: cpu_runtime.Embed
        runtimes = ["openvino"] if device.type == "cpu" and cpu_runtime.is_available() else []
        dtypes = dict.fromkeys([fast_dtype(device), torch.float32])
        for runtime, dtype in itertools.product([*runtimes, "torch"], dtypes):
            try:
                own = copy.deepcopy(plain)
                if dtype == torch.bfloat16:
                    own.take_whole_numbers()
                if runtime == "openvino":
                    graph = cache and cache.with_suffix(f".{dtype}.zip")
                    self._embed = cpu_runtime.compile_for_cpu(own, probe[0], dtype, callers, graph)
                else:
                    tuned: Any = _folded(own.network)
                    own.network = tuned.to(dtype=dtype, memory_format=torch.channels_last)
                    self._embed = Batches(own, device, tile_size)
                found = torch.from_numpy(self._embed(probe))
            except Exception as error:  # noqa: BLE001 (converters raise bare Exceptions)
                _LOG.warning("%s cannot run this network in %s: %s", runtime, dtype, error)
                continue
            if torch.cosine_similarity(found, expected).min() >= _MIN_PROBE_COSINE:
                self.runtime = f"{runtime} {str(dtype).removeprefix('torch.')}"
                return
        self._embed, self.runtime = (
            Batches(copy.deepcopy(plain), device, tile_size),
            "torch as loaded",
        )

    def transform(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(n, size, size, 3) RGB tiles to (n, features)."""
        return self._embed(tiles)


def _folded(network: nn.Module) -> nn.Module:
    """The network with batch norm folded into its convolutions, where it can be traced."""
    if not any(type(layer) is nn.BatchNorm2d for layer in network.modules()):
        return network
    try:
        return fuse(network)
    except (torch.fx.proxy.TraceError, TypeError, RuntimeError):
        return network
