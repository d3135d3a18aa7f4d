"""SPEN: the truth should outscore every other vector by their squared distance."""

import torch
from torch import Tensor

from calibrant.labels.baselines.neural.network import Network, View

_STEPS, _STEP_SIZE = 10, 0.1


def infer(network: Network, view: View, away_from: Tensor | None = None) -> Tensor:
    y = view.labels.sigmoid()
    for _ in range(_STEPS):
        slope = network.slope(view.labels, y)
        if away_from is not None:
            slope = slope + 2 * (y - away_from)
        y = (y + _STEP_SIZE * slope).clamp(0, 1)
    return y


def loss(network: Network, view: View, truth: Tensor) -> Tensor:
    with torch.no_grad():
        rival = infer(network, view, away_from=truth)
    lead = network.score(view.labels, truth) - network.score(view.labels, rival)
    return ((rival - truth).square().sum(1) - lead).relu()
