"""Choose where a network runs, and at what precision."""

import contextlib
import functools
import threading
from typing import Any

import torch

_mps_turn = threading.RLock()


def choose_device(requested: str = "auto") -> torch.device:
    """The first that works of CUDA, MPS and the CPU, unless one is named.

    Raises:
        ValueError: The named device is not on this machine, or does not work.
    """
    present = _present()
    if requested == "auto":
        return torch.device(next(name for name in present if not _why_unusable(name)))
    if (name := "cuda:0" if requested == "cuda" else requested) not in present:
        raise ValueError(f"This machine has no {requested} device. It has: {', '.join(present)}.")
    if cause := _why_unusable(name):
        raise ValueError(f"This torch cannot use {name} ({cause}).")
    return torch.device(name)


def describe(requested: str, precision: str | None = None) -> str:
    """The device and precision, and why a faster device was passed over."""
    device, first = choose_device(requested), _present()[0]
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    text = f"{name} ({precision or 'torch ' + str(fast_dtype(device)).removeprefix('torch.')})"
    cause = _why_unusable(first) if requested == "auto" else None
    return f"{text}, since this torch cannot use {first} ({cause})" if cause else text


def turn_on(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """MPS crashes when two threads call it at once."""
    return _mps_turn if device.type == "mps" else contextlib.nullcontext()


def _present() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]


@functools.cache
def _why_unusable(name: str) -> str | None:
    """An old driver, or a card that this build has no kernels for, fails only when it computes."""
    if name == "cpu":
        return None
    try:
        ones = torch.ones(1, 1, 8, 8, device=name)
        (torch.conv2d(ones, ones) @ ones[0, 0, :1, :1]).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".")[:200]
    return None


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest float that the hardware computes natively. Emulated bfloat16 is slow."""
    if device.type != "cpu":
        return torch.float16
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    dtype = fast_dtype(device)
    return torch.autocast(
        device.type, None if dtype == torch.float32 else dtype, dtype != torch.float32
    )
