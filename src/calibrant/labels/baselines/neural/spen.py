"""SPEN: the truth should outscore every other vector by their squared distance."""

from typing import Any

import torch
from torch import Tensor

from calibrant.labels.baselines.neural.network import EnergyNetwork, View

INFERENCE: dict[str, Any] = {"steps": 10, "step_size": 0.1}


def infer(
    network: EnergyNetwork,
    view: View,
    steps: int,
    step_size: float,
    away_from: Tensor | None = None,
) -> Tensor:
    y = view.labels.sigmoid()
    for _ in range(steps):
        slope = network.slope(view.labels, y)
        if away_from is not None:
            slope = slope + 2 * (y - away_from)
        y = (y + step_size * slope).clamp(0, 1)
    return y


def loss(network: EnergyNetwork, view: View, truth: Tensor) -> Tensor:
    with torch.no_grad():
        rival = infer(network, view, away_from=truth, **INFERENCE)
    lead = network.score(view.labels, truth) - network.score(view.labels, rival)
    return ((rival - truth).square().sum(1) - lead).relu()
