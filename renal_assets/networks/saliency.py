"""Where a classifier looks: Grad-CAM, Score-CAM, and each times guided backpropagation."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from renal_assets.networks.devices import autocast

MAPS = ("grad_cam", "score_cam", "guided_grad_cam", "guided_score_cam")
Layer = Callable[[torch.Tensor], torch.Tensor]
_BATCH = 8


@dataclass(frozen=True)
class Explainer:
    """Explains `classify(features(images))`, which are made of the layers of `network`.

    Attributes:
        features: From (n, 3, height, width), 0 to 255, to the last feature map.
        channels: Score-CAM tries this many of the map's channels, the most varied; 0 is all.
        logits_of: A quicker way from (n, height, width, 3) bytes to the classifier's logits.
    """

    network: nn.Module
    features: Layer
    classify: Layer
    channels: int = 0
    logits_of: Callable[[NDArray[np.uint8]], NDArray[Any]] | None = None

    def explain(self, image: NDArray[np.uint8], cluster: int) -> dict[str, NDArray[np.float32]]:
        """By name in `MAPS`: (height, width) from 0 to 1; guided, (height, width, 3) from -1."""
        device = next(self.network.parameters()).device
        pixels = torch.from_numpy(image).to(device).permute(2, 0, 1)[None].float()
        found, gradient, guided = self._gradients(pixels, cluster)
        planes, slopes = self._planes(found)[0], self._planes(gradient)[0]
        with torch.no_grad():
            weights = slopes.mean(dim=(1, 2)), self._score_weights(pixels, planes, cluster)
            maps = [
                _enlarged(torch.einsum("c,chw->hw", w, planes).relu()[None], pixels)[0]
                for w in weights
            ]
            maps += [guided[0].permute(1, 2, 0) * cam[..., None] for cam in maps]
        scaled = (cam / cam.abs().max().clamp(min=1e-30) for cam in maps)
        return {name: cam.cpu().numpy() for name, cam in zip(MAPS, scaled, strict=True)}

    def _gradients(self, pixels: torch.Tensor, cluster: int) -> tuple[torch.Tensor, ...]:
        """The feature map, the gradient at it, and the guided gradient at the pixels."""

        def guide(_layer: nn.Module, _inputs: Any, output: Any) -> None:
            output.register_hook(torch.relu)

        pixels = pixels.clone().requires_grad_()
        with ExitStack() as hooks:
            for layer in self.network.modules():
                if isinstance(layer, nn.ReLU):
                    hooks.enter_context(layer.register_forward_hook(guide))
            found = self.features(pixels)
        last = found.detach().requires_grad_()
        logits = self.classify(last)[0]
        # What is added to every cluster alike says nothing about this one.
        [gradient] = torch.autograd.grad(logits[cluster] - logits.mean(), last)
        return found.detach(), gradient, *torch.autograd.grad(found, pixels, gradient)

    def _score_weights(
        self, pixels: torch.Tensor, planes: torch.Tensor, cluster: int
    ) -> torch.Tensor:
        """How probable the cluster is in what each channel leaves in view."""
        tried = planes.flatten(1).var(dim=1, correction=0).argsort(descending=True, stable=True)
        weights = planes.new_zeros(len(planes))
        backdrop = pixels.mean(dim=(2, 3), keepdim=True)
        for part in torch.split(tried[: self.channels or None], _BATCH):
            masks = planes[part] - planes[part].amin(dim=(1, 2), keepdim=True)
            masks = _enlarged(masks / masks.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12), pixels)
            masked = torch.lerp(backdrop, pixels, masks[:, None])
            logits = self._logits(masked).cpu().double()  # MPS has no float64
            weights[part] = logits.softmax(dim=1)[:, cluster].float().to(weights.device)
        return weights

    def _logits(self, images: torch.Tensor) -> torch.Tensor:
        if self.logits_of:
            whole = images.round().byte().permute(0, 2, 3, 1).contiguous()
            return torch.from_numpy(self.logits_of(whole.cpu().numpy()))
        with autocast(images.device):
            found = self.features(images.contiguous(memory_format=torch.channels_last))
        return self.classify(found.float())

    def _planes(self, found: torch.Tensor) -> torch.Tensor:
        """(n, channels, height, width), from that, from channels last, or from tokens."""
        if found.ndim == 3:
            tokens = found[:, getattr(self.network, "num_prefix_tokens", 0) :]
            return torch.unflatten(tokens.transpose(1, 2), 2, (round(tokens.shape[1] ** 0.5), -1))
        return (
            found.permute(0, 3, 1, 2)
            if getattr(self.network, "output_fmt", "") == "NHWC"
            else found
        )


def _enlarged(planes: torch.Tensor, pixels: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(planes[None], pixels.shape[2:], mode="bilinear")[0]
