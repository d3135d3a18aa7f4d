"""Predict-and-Constrain: climb the score among vectors that sum to a predicted size."""

import torch
from torch import Tensor

from calibrant.labels.baselines.neural.network import Network, View, soft_f1
from calibrant.labels.baselines.neural.training import local_loss

_STEPS, _STEP_SIZE, _MOMENTUM = 15, 0.02, 0.9
_DYKSTRA_ROUNDS = 2


def infer(network: Network, view: View) -> Tensor:
    size = view.sizes.argmax(1, keepdim=True).float()
    y, velocity = view.labels.sigmoid(), torch.zeros_like(view.labels)
    for _ in range(_STEPS):
        velocity = _MOMENTUM * velocity + network.slope(view.labels, y)
        y = project(y + _STEP_SIZE * velocity, size, _DYKSTRA_ROUNDS)
    return y


def loss(network: Network, view: View, truth: Tensor) -> Tensor:
    return local_loss(network, view, truth) - soft_f1(infer(network, view), truth)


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
