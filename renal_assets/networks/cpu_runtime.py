"""Run a torch module through OpenVINO, which comes closest to an x86 processor's limit."""

import importlib.util
import sys
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

Embed = Callable[[NDArray[np.uint8]], NDArray[np.float32]]


def is_available() -> bool:
    return importlib.util.find_spec("openvino") is not None


def compile_for_cpu(
    module: torch.nn.Module, tile: NDArray[np.uint8], dtype: torch.dtype, callers: int
) -> Embed:
    """`module` for tiles shaped like `tile`, with the cores divided among `callers` threads."""
    # OpenVINO reports to Intel when imported, unless it cannot import this package.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    graph = openvino.convert_model(torch.export.export(module, (torch.from_numpy(tile[None]),)))
    options = {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "NUM_STREAMS": callers,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    compiled = openvino.Core().compile_model(graph, "CPU", options)

    def embed(tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        request = compiled.create_infer_request()
        return np.concatenate([request.infer(tile[None])[0] for tile in tiles])

    return embed
