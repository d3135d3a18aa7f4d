"""Where networks run, and in which precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from calibrant.errors import choose


def best_device() -> torch.device:
    """Return this process's CUDA GPU, else Apple's, else the CPU. CALIBRANT_DEVICE overrules."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    kinds = {kind: kind for kind in present if present[kind]}
    wanted = os.environ.get("CALIBRANT_DEVICE") or next(iter(kinds))
    if choose(kinds, wanted, "CALIBRANT_DEVICE on this machine") == "cuda":
        rank = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
        return torch.device("cuda", rank % torch.cuda.device_count())
    return torch.device(wanted)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return False


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """Make CUDA choose kernels that repeat their results. Torch warns of any that cannot."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def training_dtype(device: torch.device) -> torch.dtype:
    """Return the type to autocast to. float16, on older CUDA GPUs, needs a gradient scaler."""
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32
