"""Pin the network that embeds the tiles."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from renal_assets.errors import StudyError
from renal_assets.pipeline.declarations import ModelStep
from renal_assets.pipeline.state import SlideState
from renal_assets.results.fingerprints import files_digest, files_signature
from renal_assets.results.models import Model
from renal_assets.study.folder import Study


def weights_path(study: Study) -> Path | None:
    if not study.settings.encoder.weights:
        return None
    path = study.root / Path(study.settings.encoder.weights).expanduser()
    if not path.is_file():
        raise StudyError(f"[encoder] weights in study.toml names {path}, which is no file.")
    return path


def _settings(study: Study) -> dict[str, Any]:
    path = weights_path(study)
    digest = path and _digest(path, files_signature([path]))
    return {"encoder": {"name": study.settings.encoder.name, "weights": digest}}


@functools.lru_cache(maxsize=1)
def _digest(path: Path, _signature: str) -> str:
    return files_digest([path])


def _pin(study: Study, _slides: Sequence[SlideState], _folder: Path) -> Model:
    from renal_assets.networks.encoder import checksum
    from renal_assets.pipeline.encoders import network_for

    network = network_for(study.settings.encoder.name, weights_path(study))
    return Model(facts={"checksum": checksum(network)})


TILE_ENCODER = ModelStep(
    name="tile_encoder",
    description="Frozen: the name and checksum of the pretrained network that embeds the tiles.",
    group="words",
    needs=(),
    settings=_settings,
    fit=_pin,
    learns_from_slides=False,
    shapes_embeddings=True,
)
