"""Load a study's encoders, once per process, and hold it to its pinned weights."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import numpy as np
import safetensors.torch
import torch
from dask.system import CPU_COUNT
from numpy.typing import NDArray
from safetensors import SafetensorError

from renal_assets.deferred import deferred
from renal_assets.errors import StudyError
from renal_assets.methods.common.encoder_settings import weights_path
from renal_assets.networks import hub
from renal_assets.networks.devices import choose_device, describe
from renal_assets.networks.integer_encoder import IntegerEncoder
from renal_assets.networks.integer_resnet import shipped_arrays
from renal_assets.networks.registry import Loading
from renal_assets.results.files import write_atomically
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.models import Model, ModelShelf, read_model
from renal_assets.results.software import software
from renal_assets.results.store import Store
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study
from renal_assets.study.settings import Encoder

# These import timm, of which a slide has no need once its encoder is frozen in whole numbers.
if TYPE_CHECKING:
    from renal_assets.networks import encoder as floats
    from renal_assets.networks import loading as pretrained
else:
    floats, pretrained = deferred("renal_assets.networks", "encoder", "loading")

TUNED = "network."
"""The prefix of fine-tuned weights in a model's arrays."""
_loading = threading.Lock()


@dataclass(frozen=True)
class EncoderSpec:
    """Names an encoder, and any model file of fine-tuned or of integer weights. Light enough for
    a worker."""

    name: str
    weights: Path = field(compare=False)
    loading: Loading
    checksum: str
    device: str
    tile_size: int
    tuned: Path | None = None
    integers: Path | None = None
    cache: Path | None = field(default=None, compare=False)

    @classmethod
    def of(cls, slide: SlideState, kind: str, encoder: Encoder, size: int) -> Self:
        """As the slide's model of this `kind` has frozen it."""
        study, pin, file = slide.study, slide.model(kind), slide.model_file(kind)
        is_integer = "unit" in pin.arrays
        return cls(
            encoder.name,
            _weights_in_study(study, encoder) or _copy_download(study, encoder),
            loading_of(encoder),
            pin.facts["checksum"],
            study.settings.compute.device,
            size,
            tuned=file if pin.arrays and not is_integer else None,
            integers=file if is_integer else None,
            cache=Store(study.root).root / "cache",
        )

    def embed(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Embed on the calling thread alone: a block to a core beats a batch shared by all."""
        torch.set_num_threads(1)
        with _loading:
            encoder = _encoder(self)
        return encoder.transform(tiles)

    def computed_on(self) -> str:
        with _loading:
            return describe(self.device, _encoder(self).runtime)


def loading_of(encoder: Encoder) -> Loading:
    mean, std = (tuple(colour) if colour else None for colour in (encoder.mean, encoder.std))
    return Loading(encoder.size, mean, std, encoder.pooling, encoder.arguments or {})


def _weights_in_study(study: Study, encoder: Encoder) -> Path | None:
    """The user's file, or else the study's copy of the download."""
    copies = (_folder_of(study, encoder) / name for name in hub.WEIGHTS)
    return weights_path(study, encoder.weights) or next(filter(Path.is_file, copies), None)


def _folder_of(study: Study, encoder: Encoder) -> Path:
    return ModelShelf(study.root).root / "encoders" / quote(encoder.name, safe="")


def _copy_download(study: Study, encoder: Encoder) -> Path:
    """Among the study's models, so that their backup scores offline. Gives the weights."""
    with _explained(encoder.name):
        config = [hub.fetch(encoder.name, hub.CONFIG)] if hub.needs_config(encoder.name) else []
        weights = hub.fetch(encoder.name, *hub.WEIGHTS)
    folder = _folder_of(study, encoder)
    for file in (*config, weights):
        write_atomically(folder / file.name, file, durable=True)
    return folder / weights.name


@contextmanager
def _explained(name: str) -> Iterator[None]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = next(iter(str(error).splitlines()), "")[:500].removesuffix(".")
        raise StudyError(f"The encoder {name} cannot be loaded: {cause}.") from error


def network_for(name: str, weights: Path | None, loading: Loading | None = None) -> torch.nn.Module:
    """The pretrained network, downloaded if need be."""
    with _explained(name):
        return pretrained.load_network(name, weights, loading)


def pinned_network(spec: EncoderSpec) -> torch.nn.Module:
    network = network_for(spec.name, spec.weights, spec.loading)
    if pretrained.checksum(network) != spec.checksum:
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
def _encoder(spec: EncoderSpec) -> "floats.TileEncoder | IntegerEncoder":
    if spec.integers:
        arrays = read_model(spec.integers).arrays
        return IntegerEncoder(arrays, device_for(spec.device), spec.tile_size, _callers())
    name = fingerprint(
        spec.name, spec.checksum, spec.tile_size, spec.tuned and spec.tuned.name, software()
    )
    graph = spec.cache and spec.cache / name
    return floats.TileEncoder(
        pinned_network(spec), device_for(spec.device), spec.tile_size, _callers(), graph
    )


def _callers() -> int:
    """The threads of this Dask worker, or the cores of this machine."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return int(distributed.get_worker().state.nthreads)
    return int(CPU_COUNT)


def pin_encoder(study: Study, encoder: Encoder, size: int | None) -> Model:
    network = network_for(encoder.name, _weights_in_study(study, encoder), loading_of(encoder))
    facts: dict[str, Any] = {
        "checksum": pretrained.checksum(network),
        "size": floats.input_size(network, size),
    }
    integers = shipped_arrays(network, facts["checksum"]) if encoder.quantize else {}
    return Model(integers, facts | ({"metrics": {"bits": 8}} if integers else {}))
