"""Train a pixel classifier on labels that may leave a pixel's class open."""

import copy
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from renal_assets.networks.checkpoints import load_checkpoint, save_checkpoint
from renal_assets.networks.devices import autocast
from renal_assets.networks.pixel_classifier import PixelClassifier

_LOG = logging.getLogger(__name__)
_CHECKPOINT_STEPS, _RARE_SHARE, _MAX_GRADIENT = 100, 0.1, 2.0
_MAX_EXTRA = 1.5  # more would swell the outlines
_ADAPTING_RATE = 0.3
Batch = tuple[NDArray[np.uint8], NDArray[np.uint8]]
"""(n, side, side, 3) images, and (n, side, side, heads) labels: a bit for each class that the
pixel may be, or none if nothing is known."""


def train(
    network: PixelClassifier,
    batch: Callable[[int], Batch],
    steps: int,
    checkpoint: Path,
    adapting: bool = False,
) -> None:
    """Train on `batch(step)`. If `checkpoint` exists, go on from it as if never stopped.

    When `adapting`, whatever the labels leave open is held to what the network says now.
    """
    device, teacher = network.device, copy.deepcopy(network).eval() if adapting else None
    parts, peaks = zip(*network.learning_rates(), strict=True)
    network.requires_grad_(False)
    groups = [{"params": part.requires_grad_().parameters()} for part in parts]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    scaler, start, losses = torch.GradScaler(device.type, enabled=device.type != "cpu"), 0, []
    stateful: list[Any] = [network, optimizer, scaler]
    if checkpoint.exists():
        start, *states = load_checkpoint(checkpoint)
        for part, state in zip(stateful, states, strict=True):
            if state:  # a CPU leaves none for the scaler
                part.load_state_dict(state)
        _LOG.info("segmenter: going on from step %d", start)
    network.train()
    for step in range(start, steps):
        torch.manual_seed(step)
        rate = min(1, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            group["lr"] = peak * rate * (_ADAPTING_RATE if adapting else 1)
        images, bits = (torch.from_numpy(array).to(device) for array in batch(step))
        loss = _loss(network, teacher, images, bits)
        optimizer.zero_grad()
        torch.autograd.backward(scaler.scale(loss))
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT)
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            _LOG.info("segmenter: step %d of %d, loss %.3f", step + 1, steps, np.mean(losses))
            save_checkpoint(checkpoint, [step + 1, *(part.state_dict() for part in stateful)])
            losses.clear()
    network.eval()


def _loss(
    network: PixelClassifier,
    teacher: PixelClassifier | None,
    images: torch.Tensor,
    bits: torch.Tensor,
) -> torch.Tensor:
    heads = list(network.heads)
    with autocast(network.device):
        logits = network(images)
        with torch.no_grad():
            earlier = teacher(images).split(heads, 1) if teacher else None
    labels = functional.interpolate(
        bits.permute(0, 3, 1, 2).float(), logits.shape[2:], mode="nearest-exact"
    ).int()
    losses = []
    for index, own in enumerate(logits.split(heads, 1)):
        powers = 2 ** torch.arange(heads[index], device=own.device)[:, None, None]
        allowed = (labels[:, index, None] & powers) > 0
        losses.append(_label_loss(own, allowed, small_objects=index == 0))
        if earlier:
            losses.append(_departure(own, earlier[index], allowed))
    return torch.stack(losses).sum()


def _label_loss(logits: torch.Tensor, allowed: torch.Tensor, small_objects: bool) -> torch.Tensor:
    """Cross-entropy of each pixel's set of classes. Small objects would be lost among the large
    ones, so they weigh more, and add soft Dice wherever their class is settled."""
    known, found = allowed.any(dim=1), logits.softmax(dim=1)
    certain = allowed & (allowed.sum(dim=1, keepdim=True) == 1)
    likelihood = (found * allowed).sum(dim=1).clamp(min=1e-7).log()
    weights = known.float()
    if small_objects:
        shares = certain.sum((0, 2, 3), keepdim=True) / known.sum().clamp(min=1)
        weights += (certain * (_RARE_SHARE / shares.clamp(min=1e-6) - 1).clamp(0, _MAX_EXTRA)).sum(
            dim=1
        )
    entropy = -(likelihood * weights).sum() / weights.sum().clamp(min=1)
    if not small_objects:
        return entropy / 2
    settled = found * (known[:, None] & (certain | ~allowed))
    overlap, total = (settled * certain).sum((0, 2, 3)), (settled + certain).sum((0, 2, 3))
    dice = ((2 * overlap + 1) / (total + 1))[1:]
    present = certain.any(dim=(0, 2, 3))[1:]
    loss: torch.Tensor = entropy + ((1 - dice) * present).mean()
    return loss


def _departure(logits: torch.Tensor, earlier: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    """How far the odds among the classes left open have moved (Kullback-Leibler)."""
    closed = ~allowed & allowed.any(dim=1, keepdim=True)
    now, before = (own.masked_fill(closed, -1e4).log_softmax(dim=1) for own in (logits, earlier))
    return (before.exp() * (before - now)).sum(dim=1).mean()
