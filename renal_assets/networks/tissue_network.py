"""The tissue model's network: the first blocks of DINOv2-S (Oquab et al. 2023), with two heads."""

import torch
from torch import nn
from torch.nn import functional

from renal_assets.networks.pixel_classifier import PixelClassifier, standardized
from renal_assets.networks.transformer import Transformer

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
_DEPTH, _WIDTH, _POSITIONS = 9, 384, 37
_DETAIL, _UPSAMPLING = 24, 4
_BACKBONE_RATE, _RATE_DECAY, _HEAD_RATE = 1e-4, 0.8, 1.5e-3


class TissueNetwork(PixelClassifier):
    """The first head outlines small objects. The second classes each patch, for whole regions."""

    stride = 14

    def __init__(self, heads: tuple[int, ...]) -> None:
        super().__init__(heads)
        self.backbone = Transformer(_WIDTH, _DEPTH, self.stride, _POSITIONS)
        self.objects = nn.Sequential(
            nn.Conv2d(_WIDTH, _DETAIL * _UPSAMPLING**2, 1),
            nn.PixelShuffle(_UPSAMPLING),
            nn.GELU(),
            nn.Conv2d(_DETAIL, _DETAIL, 5, padding=2),
            nn.GELU(),
            nn.Conv2d(_DETAIL, heads[0], 3, padding=1),
        )
        self.coarse = nn.Conv2d(_WIDTH, sum(heads), 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        net, (count, height, width, _) = self.backbone, images.shape
        rows, columns = height // self.stride, width // self.stride
        patches = net.patch_embed.proj(standardized(images))
        patches = (patches.permute(0, 2, 3, 1) + self._positions(rows, columns)).flatten(1, 2)
        summary = (net.cls_token + net.pos_embed[:, :1]).expand(count, -1, -1)
        tokens = net.norm(net.blocks(torch.cat([summary, patches], dim=1)))[:, 1:]
        features = tokens.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        detail = self.objects(features).float()
        coarse = functional.interpolate(
            self.coarse(features).float(), detail.shape[2:], mode="bilinear"
        )
        return coarse + functional.pad(detail, (0, 0, 0, 0, 0, self.heads[1]))

    def learning_rates(self) -> list[tuple[nn.Module, float]]:
        """Lower towards the input, so that the backbone keeps what it knows."""
        blocks = [
            (block, _BACKBONE_RATE * _RATE_DECAY**depth)
            for depth, block in enumerate(reversed(self.backbone.blocks))
        ]
        return [*blocks, (nn.ModuleList([self.objects, self.coarse]), _HEAD_RATE)]

    def _positions(self, rows: int, columns: int) -> torch.Tensor:
        """Cut from the pretrained grid and not resampled, so any window has the same spacing."""
        top, left = (
            int(torch.randint(spare + 1, ())) if self.training else spare // 2
            for spare in (_POSITIONS - rows, _POSITIONS - columns)
        )
        grid: torch.Tensor = self.backbone.pos_embed[0, 1:].unflatten(0, (_POSITIONS, _POSITIONS))
        return grid[top : top + rows, left : left + columns]
