"""Put the default ResNet-18 into whole numbers, on the slides that the tissue model trains on.

    python -m training.calibrate DATA

Each weight's rounding error is made up for by those not yet rounded (GPTQ; Frantar et al. 2023),
and what remains on average goes into the offsets.
"""

import functools
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from renal_assets.clustering.space import evenly
from renal_assets.imaging.overview import SlideMask, read_overview
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.reinhard import Levelling, levelling_power
from renal_assets.imaging.tissue import find_tissue
from renal_assets.imaging.variation import prepared_otherwise
from renal_assets.networks import integer_resnet
from renal_assets.networks.encoder import standardized
from renal_assets.networks.integer_resnet import (
    BORDER,
    STEM_DETAIL,
    TOP_ACTIVATION,
    TOP_WEIGHT,
    resnet18,
)
from renal_assets.networks.loading import checksum, load_network

NETWORK, SIDE, TILES_EACH, PLACES = "resnet18.tv_in1k", 128, 32, 20_000
# None is of the patient EAS3, or of the two HuBMAP donors that are kept for tests.
SLIDES = {
    "hubmap/slides/1e2425f28.tif": 2.0,
    "hubmap/slides/54f2eec69.tif": 1.0,
    "hubmap/slides/aaa6a05cc.tif": 2.0,
    "hubmap/slides/cb2d976f4.tif": 2.0,
    "atlas/slides/scarred-1.tif": 2.0,
    "atlas/slides/tumour.tif": 2.0,
    "atlas/slides/EAS1-HE3.tif": 0.5,
    "atlas/slides/liver.tif": 1.0,
}


def calibration_tiles(data: Path) -> torch.Tensor:
    """As normalized for words. Some are of another lab, or blue as trichrome, or dark as silver."""
    tiles = []
    for name, mpp in SLIDES.items():
        with open_slide(data / name) as slide:
            found = find_tissue(*read_overview(slide))
            grid = SlideMask(found.labels, slide.bounds).grid(*slide.extent(SIDE, mpp), 0.5)
            corners = grid.corners[evenly(len(grid), TILES_EACH)].tolist()
            own = np.array([slide.read(x, y, SIDE, mpp) for x, y in corners])
        tiles += map(Levelling(found.glass, levelling_power(own, found.glass)).transform, own)
    tiles = np.array(tiles)
    tiles[::3] = [prepared_otherwise(tile, lab) for lab, tile in enumerate(tiles[::3])]
    tiles[1::8] = tiles[1::8][..., [1, 0, 2]]
    tiles[5::8] = 255 * (tiles[5::8][..., [1, 1, 1]] / 255) ** 2
    return torch.from_numpy(tiles).permute(0, 3, 1, 2).float()


def unit_name(convolution: str) -> str:
    """All that is added into a stage's shortcut shares one unit."""
    return convolution if convolution.endswith("conv1") else convolution.partition(".")[0]


def batch_norm_of(network: nn.Module, convolution: str) -> nn.BatchNorm2d:
    return network.get_submodule(convolution.replace("conv", "bn").replace("sample.0", "sample.1"))


def units_of(network: nn.Module, tiles: torch.Tensor) -> dict[str, torch.Tensor]:
    """What one level stands for in each channel of each activation, as (1, channels, 1, 1)."""
    tops = defaultdict(lambda: torch.zeros(1))

    def note(name: str, _layer: nn.Module, _inputs: object, maps: torch.Tensor) -> None:
        tops[name] = torch.maximum(tops[name], maps.amax(dim=(0, 2, 3), keepdim=True))

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, nn.ReLU) and name != "layer4.1.act2":  # which is never rounded
                own = functools.partial(note, unit_name(name.replace("act", "conv")))
                hooks.enter_context(layer.register_forward_hook(own))
        network(standardized(network, tiles))
    # Halfway to the layer's greatest, since other tissue may stir a channel that is quiet here.
    units = {
        name: 0.9 * (top.clamp(min=top.max() / 8) * top.max()).sqrt() / TOP_ACTIVATION
        for name, top in tops.items()
    }
    return units | {"conv1": units["layer1"] / STEM_DETAIL}


def rounded_together(weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """Whole (outputs, n) `weights` that give nearly the same sums of (places, n) `inputs`."""
    weights, spread = weights.clone(), torch.cov(inputs.T)
    spread += 0.01 * spread.diag().mean() * torch.eye(len(spread))
    root = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(spread)), upper=True)
    root /= root.diag()[:, None].clone()
    for start in range(0, len(root), 128):
        end, errors = min(start + 128, len(root)), []
        for column in range(start, end):
            whole = weights[:, column].round().clamp(-TOP_WEIGHT, TOP_WEIGHT)
            errors.append(weights[:, column] - whole)
            weights[:, column:end] -= errors[-1][:, None] * root[column, column:end]
        weights[:, end:] -= torch.stack(errors, dim=1) @ root[start:end, end:]
    return weights.round()


class Both(NamedTuple):
    """A feature map of the float network, and that of the integer one in its `unit`."""

    exact: torch.Tensor
    levels: torch.Tensor
    unit: torch.Tensor


class Calibration:
    """Fixes each layer in turn, on what the integer layers before it give."""

    def __init__(self, network: nn.Module, units: dict[str, torch.Tensor]) -> None:
        self.network, self.units, self.arrays = network, units, {}

    def convolved(self, maps: Both, name: str, stride: int) -> Both:
        layer, norm = self.network.get_submodule(name), batch_norm_of(self.network, name)
        exact, unit = norm(layer(maps.exact)), self.units[unit_name(name)]
        gain = norm.weight / (norm.running_var + norm.eps).sqrt() / unit.flatten()
        wanted = (layer.weight * maps.unit * gain.view(-1, 1, 1, 1)).flatten(1)
        # A channel that training switched off has weights of almost nothing.
        mantissa, exponent = (wanted.abs().amax(dim=1) / TOP_WEIGHT).clamp(min=2**-14).frexp()
        scale = torch.ldexp((16 * mantissa).ceil() / 16, exponent)
        some = maps.levels[evenly(len(exact), max(24, PLACES // exact[0, 0].numel()))]
        inputs = functional.unfold(some, layer.kernel_size, 1, layer.padding, stride)
        whole = rounded_together(wanted / scale[:, None], inputs.transpose(1, 2).flatten(0, 1))
        whole = whole.view_as(layer.weight)
        sums = functional.conv2d(maps.levels, whole, None, stride, layer.padding)
        offset = ((exact / unit).mean(dim=(0, 2, 3)) / scale - sums.mean(dim=(0, 2, 3))).round()
        own = {"gain": (gain / scale).numpy(), "unit": maps.unit.numpy()}
        nearest = integer_resnet.nearest_levels(layer.weight.numpy(), **own)
        own["nudge"] = whole.numpy().astype(np.int8) - nearest
        own |= {"offset": offset.int().numpy(), "scale": scale.numpy()}
        self.arrays |= {f"{name}.{part}": array for part, array in own.items()}
        levels = (sums + offset[:, None, None]) * scale[:, None, None]
        return Both(exact, levels, unit)

    def added(self, first: Both, second: Both) -> Both:
        return Both(first.exact + second.exact, first.levels + second.levels, first.unit)

    def coarsened(self, maps: Both) -> Both:
        return Both(maps.exact, maps.levels / STEM_DETAIL, self.units["layer1"])

    def rounded(self, maps: Both, top: int = TOP_ACTIVATION) -> Both:
        return Both(maps.exact.relu(), maps.levels.clamp(0, top).round(), maps.unit)

    def pooled(self, maps: Both) -> Both:
        return Both(*(functional.max_pool2d(one, 3, 2, 1) for one in maps[:2]), maps.unit)


def main(data: Path) -> None:
    network, tiles = load_network(NETWORK), calibration_tiles(data)
    calibration = Calibration(network, units_of(network, tiles))
    pixel = 1 / (255 * torch.tensor(network.pretrained_cfg["std"]).view(1, 3, 1, 1))
    centred = tiles - torch.tensor(BORDER).view(1, 3, 1, 1)
    last = resnet18(Both(standardized(network, tiles), centred, pixel), calibration)
    path = Path(integer_resnet.__file__).with_name(integer_resnet.CALIBRATION)
    extra = {"unit": last.unit.flatten().numpy(), "checksum": checksum(network)}
    np.savez_compressed(path, **calibration.arrays, **extra)


if __name__ == "__main__":
    with torch.no_grad():
        main(Path(sys.argv[1]))
