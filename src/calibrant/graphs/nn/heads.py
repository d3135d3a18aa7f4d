"""Classifiers of predicates. Each has a (classes, width) `weight`, so that their sizes match."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from calibrant.graphs.nn.layers import mlp


class Classifier(nn.Module):
    """Holds the class weights: plain, or `generated` from seeds by an MLP as in COC's own code."""

    def __init__(self, width: int, classes: int, generated: bool = False) -> None:
        super().__init__()
        self.seeds = nn.Parameter(nn.init.xavier_uniform_(torch.empty(classes, width)))
        self.generator = (
            nn.Sequential(nn.ReLU(), mlp(width, width // 2, width)) if generated else nn.Identity()
        )

    @property
    def weight(self) -> Tensor:
        weight: Tensor = self.generator(self.seeds)
        return weight

    def norms_and_biases(self) -> tuple[Tensor, Tensor]:
        """The length and the bias with which each class enters its logit."""
        return torch.ones(len(self.seeds)), torch.zeros(len(self.seeds))


class LinearClassifier(Classifier):
    """Eq. 6."""

    def __init__(self, width: int, classes: int, generated: bool = False) -> None:
        super().__init__(width, classes, generated)
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        return linear(features, self.weight, self.bias).float()

    def norms_and_biases(self) -> tuple[Tensor, Tensor]:
        return self.weight.norm(dim=1), self.bias


class HypersphericalClassifier(Classifier):
    """Eq. 10, in place of `nn.Linear(width, classes)`: cosines times a learned scale, no bias."""

    def __init__(self, width: int, classes: int, generated: bool = False) -> None:
        super().__init__(width, classes, generated)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def forward(self, features: Tensor) -> Tensor:
        # Dividing the few logits by the length is cheaper than normalising the many features.
        lengths = features.square().sum(-1, keepdim=True).float().clamp(min=1e-12).sqrt()
        products = linear(features, normalize(self.weight, dim=1)).float()
        return products * (self.log_scale.exp() / lengths)


class NoClassifier(Classifier):
    """Leaves the logits to the frequency bias."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.zeros(len(features), len(self.seeds), device=features.device)


HEADS: dict[str, type[Classifier]] = {
    "linear": LinearClassifier,
    "hyperspherical": HypersphericalClassifier,
    "none": NoClassifier,
}
