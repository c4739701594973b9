"""Vision transformers that were saved by the transformers library, as timm's."""

import re
from collections.abc import Mapping
from typing import Any

import torch

_RENAMED = {
    r"^(vit|dinov2)\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^layernorm\.": "norm.",
    r"^encoder\.layer\.": "blocks.",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
_UNUSED = ("embeddings.mask_token", "pooler.", "classifier.")
_PARTS = [f"attention.attention.{part}" for part in ("query", "key", "value")]


def timm_arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    """What makes timm's VisionTransformer the network of this config.json."""
    kind, activation = config.get("model_type"), config.get("hidden_act", "gelu")
    if kind not in ("vit", "dinov2") or activation != "gelu":
        raise ValueError(
            f"of the transformers format, only vit and dinov2 with gelu are read, and this is "
            f"{kind} with {activation}"
        )
    width, swiglu = config["hidden_size"], config.get("use_swiglu_ffn", False)
    hidden = config["intermediate_size"] if kind == "vit" else int(width * config["mlp_ratio"])
    if swiglu:
        hidden = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)
    return {
        "patch_size": config["patch_size"],
        "embed_dim": width,
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "mlp_ratio": (hidden + 0.5) / width,  # timm rounds the product down
        "qkv_bias": config.get("qkv_bias", True),
        "init_values": 1.0 if kind == "dinov2" else None,
        "swiglu": swiglu,
        "norm_eps": config["layer_norm_eps"],
    }


def is_in_format(weights: Mapping[str, torch.Tensor]) -> bool:
    return any("embeddings.patch_embeddings." in name for name in weights)


def timm_weights(weights: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """A name that is unknown, or lacks its fellows, stays as it is and so fails the load."""
    renamed = {}
    for name, tensor in weights.items():
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if not name.startswith(_UNUSED):
            renamed[name] = tensor
    for query in [name for name in renamed if _PARTS[0] in name]:
        names = [query.replace(_PARTS[0], part) for part in _PARTS]
        if renamed.keys() >= set(names):
            renamed[query.replace(_PARTS[0], "attn.qkv")] = torch.cat([*map(renamed.pop, names)])
    return renamed
