"""What every network that classes pixels has in common."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from renal_assets.networks.devices import autocast, fast_dtype, turn_on

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardized(images: torch.Tensor) -> torch.Tensor:
    """(n, height, width, 3) RGB as (n, 3, height, width), in ImageNet's mean and deviation."""
    mean, deviation = torch.tensor(_IMAGENET, device=images.device).unbind()
    return ((images / 255 - mean) / deviation).permute(0, 3, 1, 2)


class PixelClassifier(nn.Module):
    """Maps (n, height, width, 3) RGB to (n, classes, rows, columns) logits, at any resolution.

    Attributes:
        heads: How many classes each softmax has. They lie side by side in the logits.
        stride: An image's sides are multiples of it.
    """

    stride: ClassVar[int]
    backbone: Any

    def __init__(self, heads: tuple[int, ...]) -> None:
        super().__init__()
        self.heads = heads

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def learning_rates(self) -> list[tuple[nn.Module, float]]:
        """The parts that are trained, each with its peak rate."""
        raise NotImplementedError

    def with_weights(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> Self:
        """Take its weights from `arrays`, where each name starts with `prefix`."""
        own = self.state_dict()
        floats = [name for name, tensor in own.items() if tensor.is_floating_point()]
        self.load_state_dict(own | {name: torch.tensor(arrays[prefix + name]) for name in floats})
        return self

    def arrays(self, prefix: str = "") -> dict[str, NDArray[np.float16]]:
        """The weights at half precision, which is what is stored and used."""
        floats = {k: v for k, v in self.state_dict().items() if v.is_floating_point()}
        return {prefix + k: v.cpu().half().contiguous().numpy() for k, v in floats.items()}

    def on(self, device: torch.device) -> Self:
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self.eval()

    def frozen_on(self, device: torch.device) -> Self:
        """For prediction only. Autocast would narrow these weights again for every block."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                layer.to(fast_dtype(device))
        return self.requires_grad_(False).on(device)

    def probabilities(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(classes, rows, columns) for an RGB image."""
        with turn_on(self.device):
            with torch.inference_mode(), autocast(self.device):
                logits: torch.Tensor = self(torch.from_numpy(image)[None].to(self.device))
            heads = torch.split(logits[0], list(self.heads))
            return torch.cat([head.softmax(dim=0) for head in heads]).cpu().numpy()
