"""The processes that train together: one, or those that `torchrun` started."""

import os

import torch
from accelerate import Accelerator
from accelerate.utils import AutocastKwargs, DistributedDataParallelKwargs


def is_first_process() -> bool:
    """All processes end with the same results, so only the first writes and prints them."""
    return os.environ.get("RANK", "0") == "0"


def make_accelerator(mixed_precision: bool = True) -> Accelerator:
    if torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported(False) else "fp16"
    else:
        precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"
    # Accelerate fixes the precision once for a process, so a run can only switch it off.
    return Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision=precision,
        kwargs_handlers=[
            AutocastKwargs(enabled=mixed_precision),
            DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
        ],
    )
