"""DINOv2's transformer under timm's names, since timm takes two seconds to import."""

import torch
from torch import nn
from torch.nn import functional

_HEAD_WIDTH, _EPSILON = 64, 1e-6


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, _EPSILON) for _ in range(2))
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.ones(width)}) for _ in range(2))
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        by_head = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, -1, _HEAD_WIDTH))
        attended = functional.scaled_dot_product_attention(*by_head.permute(2, 0, 3, 1, 4))
        tokens = tokens + self.attn["proj"](attended.transpose(1, 2).flatten(2)) * self.ls1["gamma"]
        hidden = functional.gelu(self.mlp["fc1"](self.norm2(tokens)))
        return torch.add(tokens, self.mlp["fc2"](hidden) * self.ls2["gamma"])


class Transformer(nn.Module):
    """Its weights are to be loaded. `positions` is the side of the pretrained grid of patches."""

    def __init__(self, width: int, depth: int, patch: int, positions: int) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + positions**2, width))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, patch, patch)})
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, _EPSILON)
