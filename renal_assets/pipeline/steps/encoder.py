"""Pin the networks that embed tiles and glomeruli."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from renal_assets.errors import StudyError
from renal_assets.pipeline.declarations import ModelStep
from renal_assets.pipeline.state import SlideState
from renal_assets.results.fingerprints import file_digest
from renal_assets.results.models import Model
from renal_assets.study.folder import Study
from renal_assets.study.settings import Encoder


def weights_path(study: Study, weights: str) -> Path | None:
    if not weights:
        return None
    path = study.root / Path(weights).expanduser()
    if not path.is_file():
        raise StudyError(f"weights in study.toml names {path}, which is no file.")
    return path


def glomerulus_encoder(study: Study) -> Encoder:
    own, shared = study.settings.glomeruli, study.settings.encoder
    weights = own.weights or ("" if own.encoder else shared.weights)
    return Encoder(name=own.encoder or shared.name, weights=weights)


def has_backbone(settings: Mapping[str, Any]) -> bool:
    """Whether the segmenter with these settings has a trained ResNet-18."""
    return "classes" in settings


def _identity(study: Study, encoder: Encoder) -> dict[str, Any]:
    path = weights_path(study, encoder.weights)
    return {"name": encoder.name, "weights": path and file_digest(path)}


def _pin(study: Study, encoder: Encoder, size: int | None) -> Model:
    from renal_assets.networks.encoder import checksum, input_size
    from renal_assets.pipeline.encoders import network_for

    network = network_for(encoder.name, weights_path(study, encoder.weights))
    return Model(facts={"checksum": checksum(network), "size": input_size(network, size)})


def _pin_for_tiles(study: Study, slides: Sequence[SlideState], _folder: Path) -> Model:
    from renal_assets.pipeline.encoders import TUNED

    if not (
        study.settings.encoder.from_segmenter
        and has_backbone(slides[0].stain.models["segmenter"].settings)
    ):
        return _pin(study, study.settings.encoder, None)
    if not study.settings.encoder.name.startswith("resnet18."):
        raise StudyError("from_segmenter needs a resnet18 as [encoder] name in study.toml.")
    arrays = slides[0].model("segmenter").arrays
    backbone = {
        TUNED + n.partition(".")[2]: a for n, a in arrays.items() if n.startswith("backbone.")
    }
    return Model(backbone, _pin(study, study.settings.encoder, None).facts)


def _pin_for_glomeruli(study: Study, _slides: Sequence[SlideState], _folder: Path) -> Model:
    return _pin(study, glomerulus_encoder(study), study.settings.glomeruli.size)


TILE_ENCODER = ModelStep(
    name="tile_encoder",
    description="Frozen: the name and checksum of the pretrained network that embeds the tiles.",
    group="words",
    needs=("segmenter",),
    methods=("words",),
    settings=lambda study: {
        "encoder": _identity(study, study.settings.encoder),
        "from_segmenter": study.settings.encoder.from_segmenter,
    },
    fit=_pin_for_tiles,
    learns_from_slides=False,
    shapes_embeddings=True,
)

GLOMERULUS_ENCODER = ModelStep(
    name="glomerulus_encoder",
    description="Frozen: the name and checksum of the pretrained network that embeds glomeruli.",
    group="glomeruli",
    needs=("structures",),
    methods=("glomeruli", "patches"),
    settings=lambda study: {
        "encoder": _identity(study, glomerulus_encoder(study)),
        "size": study.settings.glomeruli.size,
    },
    fit=_pin_for_glomeruli,
    learns_from_slides=False,
    shapes_embeddings=True,
)
