"""Predict-and-Constrain: climb the score among vectors that sum to a predicted size."""

from typing import Any

import torch
from torch import Tensor

from calibrant.labels.baselines.neural.network import EnergyNetwork, View, soft_f1
from calibrant.labels.baselines.neural.training import local_loss

INFERENCE: dict[str, Any] = {"steps": 15, "step_size": 0.02, "momentum": 0.9, "rounds": 2}


def infer(
    network: EnergyNetwork, view: View, steps: int, step_size: float, momentum: float, rounds: int
) -> Tensor:
    size = view.sizes.argmax(1, keepdim=True).float()
    y, velocity = view.labels.sigmoid(), torch.zeros_like(view.labels)
    for _ in range(steps):
        velocity = momentum * velocity + network.slope(view.labels, y)
        y = project(y + step_size * velocity, size, rounds)
    return y


def loss(network: EnergyNetwork, view: View, truth: Tensor) -> Tensor:
    return local_loss(network, view, truth) - soft_f1(infer(network, view, **INFERENCE), truth)


def project(y: Tensor, size: Tensor, rounds: int) -> Tensor:
    """Dykstra's alternating projections, towards 0 ≤ y ≤ 1 with Σy = size."""
    above = outside = torch.zeros_like(y)
    for _ in range(rounds):
        capped = (y + above).clamp(max=1)
        above = y + above - capped
        y = _onto_simplex(capped + outside, size)
        outside = capped + outside - y
    return y


def _onto_simplex(y: Tensor, size: Tensor) -> Tensor:
    """Lower all entries alike until the positive ones sum to `size`. Only the top few can."""
    top = y.topk(min(y.shape[1], 4 * int(size.max()) + 8)).values
    shifts = (top.cumsum(1) - size) / torch.arange(1, top.shape[1] + 1)
    return (y - shifts.amax(1, keepdim=True)).relu()
