"""ResNet-18 in whole numbers, so that it is quick and every machine finds the same features.

Most activations have 8 bits. Weights have 7, since a processor without VNNI overflows on 8. Each
layer gives `(convolution + offset) * scale`, with a whole offset and a scale of four significant
bits. All of that is exact in float32, and so in any order of adding.
"""

from collections.abc import Mapping
from importlib import resources
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

Arrays = Mapping[str, NDArray[Any]]
Maps = TypeVar("Maps")
CALIBRATION = "resnet18_calibration.npz"
BORDER = (124, 116, 104)
"""ImageNet's mean colour, which is what the network's padding stands for."""
TOP_ACTIVATION, TOP_WEIGHT = 255, 63
STEM_DETAIL, TOP_STEM = 4, 1023
"""Rounding does most harm after the first layer, so its levels are that much finer."""


class Arithmetic(Protocol[Maps]):
    """The network's operations on feature maps. A name is that of a convolution in timm."""

    def convolved(self, maps: Maps, name: str, stride: int) -> Maps: ...
    def added(self, first: Maps, second: Maps) -> Maps: ...
    def rounded(self, maps: Maps, top: int = TOP_ACTIVATION) -> Maps: ...
    def pooled(self, maps: Maps) -> Maps: ...
    def coarsened(self, maps: Maps) -> Maps: ...


def resnet18(maps: Maps, do: Arithmetic[Maps]) -> Maps:
    """From pixels less `BORDER` to the last feature map, before its ReLU."""

    def block(name: str, maps: Maps, shortcut: Maps, stride: int = 1) -> Maps:
        inner = do.rounded(do.convolved(maps, f"{name}.conv1", stride))
        return do.added(do.convolved(inner, f"{name}.conv2", 1), shortcut)

    maps = do.rounded(do.pooled(do.convolved(maps, "conv1", 2)), TOP_STEM)
    maps = do.rounded(block("layer1.0", maps, do.coarsened(maps)))
    maps = block("layer1.1", maps, maps)
    for stage in ("layer2", "layer3", "layer4"):
        maps = do.rounded(maps)
        shortcut = do.convolved(maps, f"{stage}.0.downsample.0", 2)
        maps = do.rounded(block(f"{stage}.0", maps, shortcut, 2))
        maps = block(f"{stage}.1", maps, maps)
    return maps


class IntegerResNet(nn.Module):
    """On any torch device, from (n, side, side, 3) RGB to (n, 512)."""

    def __init__(self, arrays: Arrays) -> None:
        super().__init__()
        for name, array in {**arrays, "border": np.array(BORDER)}.items():
            self.register_buffer(name.replace(".", "_"), torch.tensor(array, dtype=torch.float32))

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        maps = resnet18((tiles - self.get_buffer("border")).permute(0, 3, 1, 2), self)
        return maps.relu().mean(dim=(2, 3)) * self.get_buffer("unit")

    def convolved(self, maps: torch.Tensor, name: str, stride: int) -> torch.Tensor:
        weight, offset, scale = (
            self.get_buffer(f"{name}.{part}".replace(".", "_"))
            for part in ("weight", "offset", "scale")
        )
        sums = functional.conv2d(maps, weight, offset, stride, weight.shape[-1] // 2)
        # A GPU may convolve by a transform, whose sums are only nearly whole.
        return sums.round_().mul_(scale[:, None, None])

    def added(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return first + second

    def coarsened(self, maps: torch.Tensor) -> torch.Tensor:
        return maps / STEM_DETAIL

    def rounded(self, maps: torch.Tensor, top: int = TOP_ACTIVATION) -> torch.Tensor:
        return maps.clamp_(0, top).round_()

    def pooled(self, maps: torch.Tensor) -> torch.Tensor:
        return functional.max_pool2d(maps, 3, 2, 1)


class OpenVinoResNet:
    """The same as a graph, in which OpenVINO finds its integer kernels."""

    def __init__(self, opset: Any, arrays: Arrays) -> None:
        self._ops, self._arrays = opset, arrays

    def features_of(self, tiles: Any) -> Any:
        ops, border = self._ops, np.array(BORDER, np.float32).reshape(1, 3, 1, 1)
        pixels = ops.transpose(ops.convert(tiles, np.float32), np.array([0, 3, 1, 2]))
        limits = np.zeros_like(border), np.full_like(border, TOP_ACTIVATION)
        centred = ops.fake_quantize(pixels, *limits, *(one - border for one in limits), 256)
        means = ops.reduce_mean(ops.relu(resnet18(centred, self)), np.array([2, 3]))
        return ops.multiply(means, self._arrays["unit"])

    def convolved(self, maps: Any, name: str, stride: int) -> Any:
        ops = self._ops
        weight, offset, scale = (self._arrays[f"{name}.{p}"] for p in ("weight", "offset", "scale"))
        scaled = ops.multiply(ops.convert(weight, np.float32), scale.reshape(-1, 1, 1, 1))
        padding = [weight.shape[-1] // 2] * 2
        sums = ops.convolution(maps, scaled, [stride] * 2, padding, padding, [1, 1])
        return ops.add(sums, (offset.astype(np.float32) * scale).reshape(1, -1, 1, 1))

    def added(self, first: Any, second: Any) -> Any:
        return self._ops.add(first, second)

    def coarsened(self, maps: Any) -> Any:
        return self._ops.multiply(maps, np.float32(1 / STEM_DETAIL))

    def rounded(self, maps: Any, top: int = TOP_ACTIVATION) -> Any:
        if top > TOP_ACTIVATION:  # too many levels for a byte, so they are convolved as floats
            return self._ops.round(self._ops.clamp(maps, 0, top), "half_to_even")
        limits = np.float32(0), np.float32(top)
        return self._ops.fake_quantize(self._ops.relu(maps), *limits, *limits, 256)

    def pooled(self, maps: Any) -> Any:
        return self._ops.max_pool(maps, [2, 2], [1, 1], [1, 1], [1, 1], [3, 3]).output(0)


def nearest_levels(
    weight: NDArray[Any], gain: NDArray[Any], unit: NDArray[Any]
) -> NDArray[np.int8]:
    """A convolution's weights, for each output channel's `gain` and each input channel's `unit`."""
    return np.asarray(np.rint(weight * gain.reshape(-1, 1, 1, 1) * unit).astype(np.int8))


def shipped_arrays(network: nn.Module, checksum: str) -> dict[str, NDArray[Any]]:
    """The network in whole numbers, or nothing if it is not the one that was calibrated.

    The package holds only how far each weight is moved from its nearest level.
    """
    with (resources.files(__package__) / CALIBRATION).open("rb") as file, np.load(file) as stored:
        if stored["checksum"].item() != checksum:
            return {}
        arrays = {name: stored[name] for name in stored if name != "checksum"}
    for name in [name.removesuffix(".gain") for name in arrays if name.endswith(".gain")]:
        weight = network.get_parameter(f"{name}.weight").detach().numpy()
        nearest = nearest_levels(weight, arrays.pop(f"{name}.gain"), arrays.pop(f"{name}.unit"))
        arrays[f"{name}.weight"] = nearest + arrays.pop(f"{name}.nudge")
    return arrays
