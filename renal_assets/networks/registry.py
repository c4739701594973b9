"""Pretrained networks that have a short name, as their authors load them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Colour = tuple[float, float, float]
_HALF = (0.5, 0.5, 0.5)
_NO_DERIVATIVES = "CC BY-NC-ND 4.0"
_SCALED = {"init_values": 1e-5}
_SWIGLU = _SCALED | {"swiglu": True}


@dataclass(frozen=True)
class Card:
    """`architecture` is a timm model. Without one, the repository's config.json describes it."""

    repository: str
    licence: str
    architecture: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    size: int = 224
    mean: Colour = (0.485, 0.456, 0.406)
    std: Colour = (0.229, 0.224, 0.225)
    pooling: str = "class"
    gated: bool = False


@dataclass(frozen=True)
class Loading:
    """What the user says of a network. It wins over the card, and over timm's own settings."""

    size: int | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    pooling: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict, hash=False)


CARDS = {
    "uni": Card("MahmoodLab/UNI", _NO_DERIVATIVES, "vit_large_patch16_224", _SCALED, gated=True),
    "uni2-h": Card(
        "MahmoodLab/UNI2-h",
        _NO_DERIVATIVES,
        "vit_giant_patch14_224",
        _SWIGLU
        | {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2}
        | {"no_embed_class": True, "reg_tokens": 8},
        gated=True,
    ),
    "virchow2": Card(
        "paige-ai/Virchow2",
        _NO_DERIVATIVES,
        "vit_huge_patch14_224",
        _SWIGLU | {"mlp_ratio": 5.3375, "reg_tokens": 4},
        pooling="class+mean",
        gated=True,
    ),
    "h-optimus-0": Card(
        "bioptimus/H-optimus-0",
        "Apache 2.0",
        "vit_giant_patch14_reg4_dinov2",
        mean=(0.707223, 0.578729, 0.703617),
        std=(0.211883, 0.230117, 0.177517),
        gated=True,
    ),
    "prov-gigapath": Card(
        "prov-gigapath/prov-gigapath",
        "Apache 2.0, for research",
        "vit_giant_patch14_dinov2",
        {"patch_size": 16},
        gated=True,
    ),
    "phikon": Card("owkin/phikon", "Owkin's, non-commercial"),
    "phikon-v2": Card("owkin/phikon-v2", "Owkin's, non-commercial"),
    "midnight": Card("kaiko-ai/midnight", "MIT", mean=_HALF, std=_HALF, pooling="class+mean"),
    "kaiko": Card(
        "1aurent/vit_base_patch16_224.kaiko_ai_towards_large_pathology_fms",
        "Kaiko's, non-commercial",
        "vit_base_patch16_224",
        mean=_HALF,
        std=_HALF,
    ),
} | {
    f"dinov2-{size}": Card(f"facebook/dinov2-{size}", "Apache 2.0", f"vit_{size}_patch14_dinov2")
    for size in ("small", "base", "large", "giant")
}
# Kaiko's config.json is right as it stands, and studies that name its hub id are pinned to that.
_BY_HUB_ID = {f"hf-hub:{c.repository.lower()}": c for name, c in CARDS.items() if name != "kaiko"}


def card_of(name: str) -> Card | None:
    """By short name or `hf-hub:` id, with any `@revision`."""
    return (CARDS | _BY_HUB_ID).get(name.partition("@")[0].lower().replace("hf_hub:", "hf-hub:"))
