"""The optimiser, and how its rate changes over a run."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_WARM_UP = 0.05


def adamw(parameters: Sequence[Tensor], weight_decay: float) -> torch.optim.AdamW:
    """Return a fused optimiser, which does not decay biases and norms."""
    groups: list[dict[str, Any]] = [
        {"params": [p for p in parameters if p.ndim > 1]},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)


def set_rate(optimizer: torch.optim.Optimizer, peak: float, progress: float) -> None:
    """The rate rises to its `peak`, and then falls along a cosine as `progress` goes to 1."""
    share = min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
    for group in optimizer.param_groups:
        group["lr"] = peak * share
