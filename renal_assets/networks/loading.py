"""Build a pretrained network, and give it weights only if every one of them fits."""

import functools
import hashlib
import json
import math
import pickle
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from timm.layers.mlp import SwiGLUPacked
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from renal_assets.networks import hub, transformers_format
from renal_assets.networks.registry import Loading, card_of

Weights = dict[str, torch.Tensor]
_INPUTS = ("size", "mean", "std", "pooling")


def load_network(
    name: str, weights: Path | None = None, loading: Loading | None = None
) -> nn.Module:
    """A pretrained network without its head, by short name, timm's name or `hf-hub:` id.

    Args:
        weights: A file in place of the hub's. A config.json beside it stands for the hub's too.

    Raises:
        ValueError: The weights do not fit, or too little is known of the network.
        OSError: A file cannot be had.
    """
    file, loading, card = (
        weights or hub.fetch(name, *hub.WEIGHTS),
        loading or Loading(),
        card_of(name),
    )
    tensors = _read(file)
    stated = {
        key: value
        for key in _INPUTS
        if (value := getattr(loading, key) or getattr(card, key, None))
    }
    architecture, arguments = _architecture(name, file, stated)
    # A billion weights are not drawn at random only to be replaced.
    with torch.device("meta" if card else "cpu"):
        network = _build(architecture, arguments | loading.arguments, stated)
    network.load_state_dict(_fitted(network, tensors, file.name), assign=bool(card))
    if stated or loading.arguments:
        network.pretrained_cfg["stated"] = json.dumps([stated, loading.arguments], sort_keys=True)
    ready: nn.Module = network.float().eval().requires_grad_(False)
    return ready


def checksum(network: nn.Module) -> str:
    """SHA-256 of the weights, whatever file format they came in, and of how they are run."""
    digest = hashlib.sha256(getattr(network, "pretrained_cfg", {}).get("stated", "").encode())
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()


def _read(file: Path) -> Weights:
    if file.suffix == ".safetensors":
        return safetensors.torch.load_file(file)
    if file.suffix not in (".bin", ".pt", ".pth"):
        raise ValueError(f"{file.name} is not a .safetensors, .bin, .pt or .pth file")
    try:
        found = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError):
        found = None
    if not (isinstance(found, dict) and all(isinstance(v, torch.Tensor) for v in found.values())):
        raise ValueError(f"{file.name} is damaged, or holds more than named tensors")
    return found


def _architecture(name: str, weights: Path, stated: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """What to ask timm for."""
    if not hub.needs_config(name):
        card = card_of(name)
        return (card.architecture, dict(card.arguments)) if card else (name, {})
    if not (file := weights.with_name(hub.CONFIG)).is_file():
        file = hub.fetch(name, hub.CONFIG)
    if "architecture" in (config := json.loads(file.read_bytes())):
        return f"local-dir:{file.parent}", {}
    arguments = transformers_format.timm_arguments(config)
    if unknown := [key for key in _INPUTS if key not in stated]:
        raise ValueError(
            f"its {hub.CONFIG} does not say how its authors run it. Give its "
            f"{', '.join(unknown)} under [encoder], from its model card"
        )
    return "vit_base_patch16_224", arguments


def _build(architecture: str, arguments: dict[str, Any], stated: dict[str, Any]) -> Any:
    if arguments.pop("swiglu", False):
        arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    if epsilon := arguments.pop("norm_eps", None):
        arguments["norm_layer"] = functools.partial(nn.LayerNorm, eps=epsilon)
    arguments["num_classes"] = 0
    create = functools.partial(timm.create_model, architecture, **arguments)
    network: Any = create()
    if size := stated.get("size"):
        if size % (patch := patch_size(network)):
            raise ValueError(f"its patches of {patch} px do not divide a size of {size}")
        if network.pretrained_cfg.get("fixed_input_size") or patch > 1:
            network = create(img_size=size)
        network.pretrained_cfg |= {"input_size": (3, size, size), "fixed_input_size": True}
    network.pretrained_cfg |= {key: stated[key] for key in ("mean", "std") if key in stated}
    if pooling := stated.get("pooling"):
        if not isinstance(network, VisionTransformer) or network.attn_pool is not None:
            raise ValueError("pooling can be set only for a plain vision transformer")
        vit: Any = network
        vit.attn_pool, vit.pool_include_prefix = _Pooling(pooling, vit.num_prefix_tokens), True
    return network


def patch_size(network: nn.Module) -> int:
    """1 for a network without patches."""
    return int(getattr(getattr(network, "patch_embed", None), "patch_size", (1,))[0])


class _Pooling(nn.Module):
    """The class token, the mean of the patches without the registers, or both side by side."""

    def __init__(self, kind: str, prefix_tokens: int) -> None:
        super().__init__()
        self.parts, self.prefix_tokens = kind.split("+"), prefix_tokens
        if "class" in self.parts and not prefix_tokens:
            raise ValueError("it has no class token to pool")

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        pooled = {"class": tokens[:, 0], "mean": tokens[:, self.prefix_tokens :].mean(dim=1)}
        return torch.cat([pooled[part] for part in self.parts], dim=1)


def _fitted(network: Any, weights: Weights, file: str) -> Weights:
    """The weights under the network's own names, without those of a head."""
    if transformers_format.is_in_format(weights):
        weights = transformers_format.timm_weights(weights)
    wanted = network.state_dict()
    if isinstance(network, VisionTransformer) and "pos_embed" in weights.keys() & wanted.keys():
        weights["pos_embed"] = _positions(network, weights["pos_embed"])
    # Before timm's renaming, which would stretch a patch of another size to fit.
    misshapen = [k for k, tensor in weights.items() if wanted.get(k, tensor).shape != tensor.shape]
    _refuse(file, misshapen=misshapen)
    rename = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    head = network.pretrained_cfg.get("classifier") or ()
    heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
    weights = {
        name: tensor
        for name, tensor in (rename(weights, network) if rename else weights).items()
        if name in wanted or not name.startswith(heads)
    }
    missing = [name for name in wanted.keys() - weights if not name.endswith("num_batches_tracked")]
    _refuse(file, missing=missing, unexpected=weights.keys() - wanted.keys())
    return weights


def _positions(network: Any, positions: torch.Tensor) -> torch.Tensor:
    """A square grid of positions, at the network's size: bicubic, as DINOv2 itself does it."""
    prefix = 0 if network.no_embed_class else network.num_prefix_tokens
    patches = positions.shape[1] - prefix
    if positions.shape == network.pos_embed.shape or math.isqrt(patches) ** 2 != patches:
        return positions
    grid = list(network.patch_embed.grid_size)
    resized: torch.Tensor = resample_abs_pos_embed(positions, grid, None, prefix, antialias=False)
    return resized


def _refuse(file: str, **faults: Collection[str]) -> None:
    if found := [f"{len(of)} {fault}, such as {min(of)}" for fault, of in faults.items() if of]:
        raise ValueError(f"the weights in {file} do not fit it ({'; '.join(found)})")
