"""The network that SPEN, DVN and Predict-and-Constrain share."""

from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

_MEASUREMENTS = 16
MAX_SIZE = 40


class View(NamedTuple):
    """What the network makes of some rows: logits for each label, and for each set size."""

    labels: Tensor
    sizes: Tensor


class EnergyNetwork(nn.Module):
    """Scores y in [0, 1]^L as Σ y·f(x) + u·softplus(Cy), where f is a perceptron."""

    def __init__(self, features: int, hidden: int, labels: int) -> None:
        super().__init__()
        self.first = nn.Parameter(0.1 * torch.randn(features, hidden))
        self.first_bias = nn.Parameter(torch.zeros(hidden))
        self.labels = nn.Linear(hidden, labels)
        self.sizes = nn.Linear(hidden, min(labels, MAX_SIZE) + 1)
        self.measure = nn.Linear(labels, _MEASUREMENTS)
        self.weigh = nn.Linear(_MEASUREMENTS, 1)

    def forward(self, X: sparse.csr_array) -> View:
        indices, offsets, values = map(torch.tensor, (X.indices, X.indptr[:-1], X.data))
        values = functional.dropout(values, 0.2, self.training)
        summed = functional.embedding_bag(
            indices, self.first, offsets, mode="sum", per_sample_weights=values
        )
        hidden = functional.dropout((summed + self.first_bias).relu(), 0.3, self.training)
        return View(self.labels(hidden), self.sizes(hidden))

    def score(self, local: Tensor, y: Tensor) -> Tensor:
        joint: Tensor = self.weigh(functional.softplus(self.measure(y)))
        return (local * y).sum(1) + joint[:, 0]

    def slope(self, local: Tensor, y: Tensor) -> Tensor:
        """The score's gradient in y, written out so that inference needs no backward pass."""
        pull: Tensor = self.measure(y).sigmoid() * self.weigh.weight
        return local + pull @ self.measure.weight


def soft_f1(y: Tensor, truth: Tensor) -> Tensor:
    """2Σmin / (Σmin + Σmax), which is 1 for two empty sets."""
    return (2 * (y * truth).sum(1) + 1e-3) / ((y + truth).sum(1) + 1e-3)
