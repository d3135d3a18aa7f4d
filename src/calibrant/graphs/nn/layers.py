"""Small layers that the networks share."""

from typing import Any

import torch
from torch import Tensor, nn


class LSTM(nn.LSTM):
    """On CUDA it keeps to float32: autocast would choose float16, even in place of bfloat16."""

    def forward(self, x: Tensor, state: Any = None) -> Any:  # type: ignore[override]
        if not x.is_cuda:
            return super().forward(x, state)
        with torch.autocast("cuda", enabled=False):
            return super().forward(x.float(), state)


class Dropout(nn.Module):
    """Dropout from random bytes. PyTorch's own draws a number per unit, a third of a CPU step."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = round(rate * 256)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropped):
            return x
        words = torch.empty((x.numel() + 7) // 8, dtype=torch.int64, device=x.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: x.numel()].view(x.shape)
        keep = noise.clamp_(self.dropped - 1, self.dropped).sub_(self.dropped - 1)
        return x * keep.to(x.dtype).mul_(256 / (256 - self.dropped))


def mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), Dropout(dropout), nn.Linear(hidden, outputs)
    )


class Residual(nn.Module):
    """LayerNorm(x + Dropout(ReLU(Linear(x))))."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.branch = nn.Sequential(nn.Linear(width, width), nn.ReLU(), Dropout(dropout))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        normed: Tensor = self.norm(x + self.branch(x))
        return normed


def reorder(padded: Tensor, order: Tensor) -> Tensor:
    """Put each image's rows of an (images, objects, width) tensor in its own order."""
    return padded.gather(1, order[..., None].expand(-1, -1, padded.shape[-1]))


def rows(padded: Tensor, index: Tensor) -> Tensor:
    """Pick objects from an (images, objects, ...) tensor by their flat positions."""
    return padded.flatten(0, 1).index_select(0, index)


def mean(values: Tensor) -> Tensor:
    """The mean, or 0 of nothing: a batch may have no pair of the kind that a loss is about."""
    return values.sum() / max(values.numel(), 1)
