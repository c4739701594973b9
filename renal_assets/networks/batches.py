"""Feed a torch module batches of tiles, as large as its device can hold."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from renal_assets.networks.devices import turn_on

CPU_BATCH = 4  # its activations should stay in the cache
_MAX_BATCH, _MPS_BATCH, _BYTES_PER_PIXEL = 512, 32, 400


class Batches:
    """Callable from (n, size, size, 3) uint8 to (n, features), by many threads at once.

    On CUDA each thread sends its bytes from a pinned buffer on a stream of its own, so that the
    copy overlaps another thread's computing. Only one computes at a time, which bounds the memory.

    Attributes:
        size: The tiles in a batch. It halves whenever the device runs out of memory.
    """

    def __init__(self, module: nn.Module, device: torch.device, tile_size: int) -> None:
        self._module, self._device = module.to(device), device
        self._turn, self._own = threading.Lock(), threading.local()
        self.size = CPU_BATCH if device.type == "cpu" else _MPS_BATCH
        if device.type == "cuda":
            free = torch.cuda.mem_get_info(device)[0]
            self.size = int(np.clip(free // (2 * _BYTES_PER_PIXEL * tile_size**2), 1, _MAX_BATCH))

    def __call__(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        done, parts = 0, []
        while done < len(tiles):
            batch = torch.from_numpy(tiles[done : done + self.size])
            try:
                parts.append(self._run(batch))
                done += len(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.size = min(self.size, len(batch) // 2)
        return torch.cat(parts).numpy()

    @torch.inference_mode()
    def _run(self, batch: torch.Tensor) -> torch.Tensor:
        if self._device.type == "cpu":
            return torch.as_tensor(self._module(batch))
        if self._device.type == "cuda":
            if not hasattr(self._own, "stream"):
                self._own.stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
            with torch.cuda.stream(self._own.stream):
                batch = batch.pin_memory().to(self._device, non_blocking=True)
            self._own.stream.synchronize()
        with self._turn, turn_on(self._device):
            return torch.as_tensor(self._module(batch.to(self._device))).cpu()


def probe_tiles(size: int) -> NDArray[np.uint8]:
    """A fine and a coarse seeded texture in a stain's colours, on which to compare precisions."""
    generator = torch.Generator().manual_seed(0)
    tiles = []
    for grain in (size // 4, size // 24 + 2):
        noise = torch.rand(1, 1, grain, grain, generator=generator)
        stain = functional.interpolate(noise, size, mode="bicubic")[0, 0].clamp(0, 1)
        tiles.append(255 * torch.tensor([0.55, 0.15, 0.55]) ** stain[..., None])
    return torch.stack(tiles).to(torch.uint8).numpy()
