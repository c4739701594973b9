"""Choose where a network runs, and at what precision."""

import torch


def choose_device(requested: str = "auto") -> torch.device:
    """CUDA, then MPS, then the CPU, unless one is named.

    Raises:
        ValueError: The named device is not on this machine.
    """
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] if torch.backends.mps.is_available() else []
    present += ["cpu"]
    name = {"auto": present[0], "cuda": "cuda:0"}.get(requested, requested)
    if name not in present:
        raise ValueError(f"This machine has no {requested} device. It has: {', '.join(present)}.")
    return torch.device(name)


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
