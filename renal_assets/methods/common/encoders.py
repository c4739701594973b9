"""Load a study's encoders, once per process, and hold it to its pinned weights."""

import functools
import os
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from dask.system import CPU_COUNT
from numpy.typing import NDArray
from safetensors import SafetensorError

from renal_assets.errors import StudyError
from renal_assets.methods.common.encoder_settings import weights_path
from renal_assets.networks.devices import choose_device
from renal_assets.networks.encoder import TileEncoder, checksum, input_size, load_network
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.models import Model
from renal_assets.results.software import software
from renal_assets.results.store import Store
from renal_assets.study.folder import Study
from renal_assets.study.settings import Encoder

TUNED = "network."
"""The prefix of fine-tuned weights in a model's arrays."""
_loading = threading.Lock()


@dataclass(frozen=True)
class EncoderSpec:
    """Names an encoder, and any model file of fine-tuned weights. Light enough for a worker."""

    name: str
    weights: Path | None
    checksum: str
    device: str
    tile_size: int
    tuned: Path | None = None
    cache: Path | None = field(default=None, compare=False)

    @classmethod
    def of(cls, study: Study, encoder: Encoder, pin: Model, size: int, tuned: Path | None) -> Self:
        weights, device = weights_path(study, encoder.weights), study.settings.compute.device
        cache = Store(study.root).root / "cache"
        return cls(encoder.name, weights, pin.facts["checksum"], device, size, tuned, cache)

    def embed(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Embed on the calling thread alone: a block to a core beats a batch shared by all."""
        torch.set_num_threads(1)
        with _loading:
            encoder = _encoder(self)
        return encoder.transform(tiles)


def network_for(name: str, weights: Path | None) -> torch.nn.Module:
    """The pretrained network, downloaded if need be."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        return load_network(name, weights)
    except (
        OSError,
        RuntimeError,
        ValueError,
        KeyError,
        SafetensorError,
    ) as error:
        cause = next(iter(str(error).splitlines()), "")[:300]
        raise StudyError(
            f"The encoder {name} cannot be loaded: {cause}\nCheck [encoder] in study.toml. "
            "Without internet, copy the model's model.safetensors from huggingface.co into the "
            'study, and set weights = "model.safetensors" there.'
        ) from error


def pinned_network(spec: EncoderSpec) -> torch.nn.Module:
    network = network_for(spec.name, spec.weights)
    if checksum(network) != spec.checksum:
        raise StudyError(
            f"The weights of {spec.name} are not those that this study was scored with. Give the "
            "earlier ones as [encoder] weights, or rescore everything with `renal refit --colour`."
        )
    if spec.tuned:
        stored = safetensors.torch.load_file(spec.tuned).items()
        tuned = {
            name.removeprefix(TUNED): array for name, array in stored if name.startswith(TUNED)
        }
        network.load_state_dict(network.state_dict() | tuned)
    return network


def device_for(requested: str) -> torch.device:
    try:
        return choose_device(requested)
    except ValueError as error:
        raise StudyError(f"{error} Change [compute] device in study.toml.") from error


def all_cores(requested: str) -> torch.device:
    """The device, for work that is not split into blocks."""
    torch.set_num_threads(CPU_COUNT)
    return device_for(requested)


@functools.lru_cache(maxsize=3)
def _encoder(spec: EncoderSpec) -> TileEncoder:
    name = fingerprint(
        spec.name, spec.checksum, spec.tile_size, spec.tuned and spec.tuned.name, software()
    )
    graph = spec.cache and spec.cache / name
    return TileEncoder(
        pinned_network(spec), device_for(spec.device), spec.tile_size, _callers(), graph
    )


def _callers() -> int:
    """The threads of this Dask worker, or the cores of this machine."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return int(distributed.get_worker().state.nthreads)
    return int(CPU_COUNT)


def pin_encoder(study: Study, encoder: Encoder, size: int | None) -> Model:
    network = network_for(encoder.name, weights_path(study, encoder.weights))
    return Model(facts={"checksum": checksum(network), "size": input_size(network, size)})
