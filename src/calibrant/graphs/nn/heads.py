"""Classifiers of predicates. Each has a (classes, width) `weight`, so that their sizes match."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from calibrant.graphs.nn.layers import mlp


class Classifier(nn.Module):
    """Holds the class weights: plain, or `generated` from seeds by an MLP as in COC's own code.

    Given a 0/1 matrix of the `words` in each class's name, classes also share a vector for each
    word, so that a rare "sitting in" learns from "sitting on" and from "in".
    """

    words: Tensor | None

    def __init__(
        self, width: int, classes: int, generated: bool = False, words: Tensor | None = None
    ) -> None:
        super().__init__()
        self.seeds = nn.Parameter(nn.init.xavier_uniform_(torch.empty(classes, width)))
        self.register_buffer("words", words, persistent=False)
        if words is not None:
            spread = math.sqrt(2 / (classes + width))
            self.word_vectors = nn.Parameter(spread * torch.randn(words.shape[1], width))
            self.seeds.data /= 2
        self.generator = (
            nn.Sequential(nn.ReLU(), mlp(width, width // 2, width)) if generated else nn.Identity()
        )

    @property
    def weight(self) -> Tensor:
        shared = 0 if self.words is None else self.words @ self.word_vectors
        weight: Tensor = self.generator(self.seeds + shared)
        return weight

    def norms_and_biases(self) -> tuple[Tensor, Tensor]:
        """The length and the bias with which each class enters its logit."""
        return torch.ones(len(self.seeds)), torch.zeros(len(self.seeds))


class LinearClassifier(Classifier):
    """Eq. 6."""

    def __init__(
        self, width: int, classes: int, generated: bool = False, words: Tensor | None = None
    ) -> None:
        super().__init__(width, classes, generated, words)
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        return linear(features, self.weight, self.bias).float()

    def norms_and_biases(self) -> tuple[Tensor, Tensor]:
        return self.weight.norm(dim=1), self.bias


class HypersphericalClassifier(Classifier):
    """Eq. 10, in place of `nn.Linear(width, classes)`: cosines times a learned scale, no bias."""

    def __init__(
        self, width: int, classes: int, generated: bool = False, words: Tensor | None = None
    ) -> None:
        super().__init__(width, classes, generated, words)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def forward(self, features: Tensor) -> Tensor:
        # Dividing the few logits by the length is cheaper than normalising the many features.
        lengths = features.square().sum(-1, keepdim=True).float().clamp(min=1e-12).sqrt()
        products = linear(features, normalize(self.weight, dim=1)).float()
        return products * (self.log_scale.exp() / lengths)


class NoClassifier(Classifier):
    """Leaves the logits to the frequency bias."""

    def forward(self, features: Tensor) -> Tensor:
        return 0 * linear(features, self.seeds).float()  # Still a loss that can be differentiated.


HEADS: dict[str, type[Classifier]] = {
    "linear": LinearClassifier,
    "hyperspherical": HypersphericalClassifier,
    "none": NoClassifier,
}
