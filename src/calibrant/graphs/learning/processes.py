"""The processes that train together: one, or those that `torchrun` started."""

import os

import torch
from accelerate import Accelerator
from accelerate.utils import AutocastKwargs, DistributedDataParallelKwargs

from calibrant.graphs.models import network_device
from calibrant.pretrained.devices import training_dtype

_PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "no"}


def is_first_process() -> bool:
    """All processes end with the same results, so only the first writes and prints them."""
    return os.environ.get("RANK", "0") == "0"


def make_accelerator(mixed_precision: bool = True) -> Accelerator:
    device = network_device()
    # Accelerate fixes the precision once for a process, so a run can only switch it off.
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision=_PRECISIONS[training_dtype(device)],
        kwargs_handlers=[
            AutocastKwargs(enabled=mixed_precision),
            DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
        ],
    )
