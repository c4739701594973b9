"""Train a network's last convolutions, on the cached output of the layers before them."""

import copy
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import fx, nn
from torch.fx.passes.split_module import split_module

from renal_assets.networks.encoder import standardized
from renal_assets.networks.training import Head, Rows

_LOG = logging.getLogger(__name__)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, _name: str) -> bool:
        whole = isinstance(module, nn.BatchNorm2d) or not any(True for _ in module.children())
        return whole and not isinstance(module, nn.Sequential)


class FineTuned(nn.Module):
    """The part of `network` from its last `convolutions` on, followed by `head`.

    Raises:
        ValueError: The network has no such part.
    """

    def __init__(self, network: nn.Module, convolutions: int, head: Head) -> None:
        super().__init__()
        own = copy.deepcopy(network)
        traced = fx.GraphModule(own, _Tracer().trace(own))
        order = {node: index for index, node in enumerate(traced.graph.nodes)}
        found = [
            node
            for node in order
            if node.op == "call_module" and isinstance(own.get_submodule(node.target), nn.Conv2d)
        ]
        if len(found) <= convolutions:
            raise ValueError(f"The network has only {len(found)} convolutions.")
        first = order[found[-convolutions]]
        halves = split_module(traced, own, lambda node: int(order[node] >= first))
        self.tail, self.head = halves.get_submodule("submod_1"), head
        self._trained = {
            f"{node.target}.{name}": parameter.requires_grad_()
            for node in found[-convolutions:]
            for name, parameter in own.get_submodule(node.target).named_parameters()
        }
        # The whole graph, ending in what the tail is given.
        *_, call, output = halves.graph.nodes
        output.args = (call.args,)
        halves.graph.erase_node(call)
        self._frozen = (fx.GraphModule(halves, halves.graph), network)

    def forward(self, *cached: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.tail(*(part.float() for part in cached)))
        return logits

    def trained_weights(self) -> dict[str, NDArray[np.float32]]:
        """By their names in the network."""
        return {name: weight.detach().cpu().numpy() for name, weight in self._trained.items()}

    @torch.no_grad()
    def cache(
        self, images: Iterable[NDArray[np.uint8]], count: int, folder: Path, device: torch.device
    ) -> "Activations":
        """Run the frozen layers once over `count` stacks of (views, size, size, 3), to disk."""
        trunk, network = self._frozen
        trunk.to(device)
        files: list[Any] = []
        for index, views in enumerate(images):
            batch = standardized(network, torch.from_numpy(views).permute(0, 3, 1, 2).to(device))
            parts = trunk(batch)
            files = files or [
                np.memmap(folder / str(number), np.float16, "w+", shape=(count, *part.shape))
                for number, part in enumerate(parts)
            ]
            for file, part in zip(files, parts, strict=True):
                file[index] = part.clamp(-6e4, 6e4).cpu().numpy()
            if index % 50 == 0:
                _LOG.info("frozen layers: image %d of %d", index + 1, count)
        return Activations(files)


class Activations:
    """Arrays of (images, views, ...), as the inputs of a `Trainer`."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._arrays = arrays

    def __call__(self, rows: Rows, views: Rows) -> list[torch.Tensor]:
        return [torch.from_numpy(np.array(array[rows, views])) for array in self._arrays]
