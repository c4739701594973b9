"""Which pretrained networks a study names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from renal_assets.errors import StudyError
from renal_assets.results.fingerprints import file_digest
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
    # A network that is to be trained stays in floats.
    quantize = shared.quantize and not own.trained_convolutions
    if own.encoder:
        return Encoder(name=own.encoder, weights=own.weights, quantize=quantize)
    changes = {"weights": own.weights or shared.weights, "quantize": quantize}
    return shared.model_copy(update=changes)


def has_backbone(settings: Mapping[str, Any]) -> bool:
    """Whether the segmenter with these settings has a trained ResNet-18."""
    return "classes" in settings


def identity_of(study: Study, encoder: Encoder) -> dict[str, Any]:
    path = weights_path(study, encoder.weights)
    return encoder.model_dump(exclude={"from_segmenter"}) | {"weights": path and file_digest(path)}
