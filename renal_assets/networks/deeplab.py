"""DeepLabV3+ on ResNet-18 (Chen et al. 2018), as Lee et al. segment structures."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from renal_assets.networks.pixel_classifier import PixelClassifier, standardized

BACKBONE = "resnet18.tv_in1k"
_WIDTH, _RATES = 96, (1, 2, 4)
_BACKBONE_RATE, _DECODER_RATE = 3e-4, 1.5e-3


def _block(inputs: int, outputs: int, size: int, rate: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(
        inputs, outputs, size, padding=rate * (size // 2), dilation=rate, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class DeepLab(PixelClassifier):
    """It has no image-wide pooling, so that a pixel's class does not depend on the tiling."""

    stride = 16

    def __init__(self, heads: tuple[int, ...]) -> None:
        import timm

        super().__init__(heads)
        self.backbone: Any = timm.create_model(BACKBONE, num_classes=0, output_stride=self.stride)
        branches = [_block(512, _WIDTH, 1), *(_block(512, _WIDTH, 3, rate) for rate in _RATES)]
        self.pyramid, self.merge = (
            nn.ModuleList(branches),
            _block(_WIDTH * len(branches), _WIDTH, 1),
        )
        self.detail = _block(64, 32, 1)
        self.refine = nn.Sequential(_block(_WIDTH + 32, 64, 3), _block(64, 64, 3))
        self.classify = nn.Conv2d(64, sum(heads), 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        net = self.backbone
        start = net.conv1(standardized(images))
        fine = net.layer1(net.maxpool(net.act1(net.bn1(start))))
        coarse = net.layer4(net.layer3(net.layer2(fine)))
        context = self.merge(torch.cat([branch(coarse) for branch in self.pyramid], dim=1))
        context = functional.interpolate(context, fine.shape[2:], mode="bilinear")
        logits = self.classify(self.refine(torch.cat([context, self.detail(fine)], dim=1)))
        return functional.interpolate(logits.float(), images.shape[1:3], mode="bilinear")

    def learning_rates(self) -> list[tuple[nn.Module, float]]:
        """Lower for the backbone, which should keep what it knows."""
        backbone, *decoder = self.children()
        return [(backbone, _BACKBONE_RATE), (nn.ModuleList(decoder), _DECODER_RATE)]
