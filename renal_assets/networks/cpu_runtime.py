"""Run a torch module through OpenVINO, which comes closest to an x86 processor's limit."""

import importlib.util
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from renal_assets.networks.integer_resnet import Arrays, OpenVinoResNet

Embed = Callable[[NDArray[np.uint8]], NDArray[np.float32]]
_SMALL_SIDE, _SMALL_BATCH = 160, 4


def is_available() -> bool:
    return importlib.util.find_spec("openvino") is not None


def compile_for_cpu(
    module: torch.nn.Module,
    tile: NDArray[np.uint8],
    dtype: torch.dtype,
    callers: int,
    cache: Path | None,
) -> Embed:
    """`module` for tiles shaped like `tile`, with the cores divided among `callers` threads."""
    openvino, batch = _openvino(), _batch_for(len(tile))
    cache = cache and cache.with_suffix(f".{batch}.zip")
    graph = _cached(openvino, cache) if cache else None
    if graph is None:
        example = torch.from_numpy(np.stack([tile] * batch))
        graph = openvino.convert_model(torch.export.export(module, (example,)))
        if cache:
            _keep(openvino, graph, cache)
    return _compiled(graph, batch, dtype, callers)


def compile_integers(arrays: Arrays, side: int, callers: int) -> Embed:
    """The same for the integer ResNet-18."""
    openvino, batch = _openvino(), _batch_for(side)
    tiles = openvino.opset13.parameter([batch, side, side, 3], np.uint8)
    features = OpenVinoResNet(openvino.opset13, arrays).features_of(tiles)
    return _compiled(openvino.Model([features], [tiles]), batch, torch.float32, callers)


def _openvino() -> Any:
    # OpenVINO reports to Intel when imported, unless it cannot import this package.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def _batch_for(side: int) -> int:
    """Small images share the cost of fetching the weights. A large one fills the cache alone."""
    return _SMALL_BATCH if side <= _SMALL_SIDE else 1


def _compiled(graph: Any, batch: int, dtype: torch.dtype, callers: int) -> Embed:
    options = {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "NUM_STREAMS": callers,
        "INFERENCE_NUM_THREADS": callers,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    compiled = _openvino().Core().compile_model(graph, "CPU", options)

    def embed(tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        request = compiled.create_infer_request()
        places = np.arange(len(tiles) + -len(tiles) % batch).clip(max=len(tiles) - 1)
        found = [request.infer(tiles[own])[0] for own in places.reshape(-1, batch)]
        return np.concatenate(found)[: len(tiles)]

    return embed


def _keep(openvino: Any, graph: Any, cache: Path) -> None:
    cache.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.parent) as folder:
        openvino.save_model(graph, Path(folder, "graph.xml"), compress_to_fp16=False)
        with zipfile.ZipFile(draft := Path(folder, "zip"), "w") as archive:
            archive.writestr("version", openvino.get_version())
            for name in ("graph.xml", "graph.bin"):
                archive.write(Path(folder, name), name)
        draft.replace(cache)


def _cached(openvino: Any, cache: Path) -> Any:
    """None if it is absent, from another version, or fails the zip's checksums."""
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(cache) as archive:
        if archive.read("version").decode() == openvino.get_version():
            return openvino.Core().read_model(archive.read("graph.xml"), archive.read("graph.bin"))
    return None
