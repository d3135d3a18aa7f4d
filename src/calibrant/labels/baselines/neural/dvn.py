"""DVN: the sigmoid of the score should be the candidate's F1."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from calibrant.labels.baselines.neural.network import EnergyNetwork, View, soft_f1
from calibrant.labels.baselines.neural.training import local_loss

INFERENCE: dict[str, Any] = {"steps": 20, "step_size": 0.5}

_ADVERSARY_STEP = 0.5


def infer(network: EnergyNetwork, view: View, steps: int, step_size: float) -> Tensor:
    y = torch.zeros_like(view.labels)
    for _ in range(steps):
        value = network.score(view.labels, y).sigmoid()[:, None]
        y = (y + step_size * value * (1 - value) * network.slope(view.labels, y)).clamp(0, 1)
    return y


def loss(network: EnergyNetwork, view: View, truth: Tensor) -> Tensor:
    with torch.no_grad():
        source = torch.rand(len(truth), 1)
        part_of_truth = truth * (torch.rand_like(truth) < 0.7)
        others = torch.where(source < 0.25, part_of_truth, _adversary(network, view, truth))
        y = torch.where(source < 0.5, others, infer(network, view, **INFERENCE))
    return value_error(network, view.labels, y, truth) + local_loss(network, view, truth)


def value_error(network: EnergyNetwork, local: Tensor, y: Tensor, truth: Tensor) -> Tensor:
    """The cross-entropy between the predicted and the true F1."""
    logits = network.score(local, y)
    return functional.softplus(logits) - soft_f1(y, truth) * logits


def _adversary(network: EnergyNetwork, view: View, truth: Tensor) -> Tensor:
    """From the truth or from nothing, step to where the value is most wrong."""
    y = truth * (torch.rand(len(truth), 1) < 0.5)
    for _ in range(3):
        with torch.enable_grad():
            error = value_error(network, view.labels.detach(), y.requires_grad_(), truth).sum()
            y = (y + _ADVERSARY_STEP * torch.autograd.grad(error, y)[0]).clamp(0, 1).detach()
    return y
