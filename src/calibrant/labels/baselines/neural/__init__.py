"""Methods that score relaxed label vectors with a network, and climb that score to predict.

Their modules import torch, so they are loaded only when one of these is fitted or used.
"""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import ClassVar

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats
from calibrant.errors import needs_extra
from calibrant.labels.baselines.base import Baseline, searched
from calibrant.labels.sets import Sets, as_sets
from calibrant.store import storable

_MOST_FEATURES = 10_000


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralBaseline(Baseline):
    """All three first train the per-label scores alone, with cross-entropy, as SPEN does."""

    threshold: float | None = searched(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, refit=False)
    hidden: int = 150
    epochs: int = 10

    gives_probability = False
    method: ClassVar[str]

    def _most_features(self, Y: Sets) -> int:
        return _MOST_FEATURES

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        loss = _module(self.method).loss
        self.weights_ = _module("training").train(X, Y, loss, self.hidden, self.epochs, self.seed_)

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        relaxed, logits = _module("training").predict(self.weights_, X, _module(self.method).infer)
        chosen = relaxed > self.settings_["threshold"]
        return as_sets(chosen), np.where(chosen, logits, -logits).min(1) - 100 * ~chosen.any(1)


@storable("spen")
class SPEN(NeuralBaseline):
    """Structured prediction energy network, trained with a structured hinge loss.

    Inference starts from the per-label probabilities and takes ten projected gradient steps.
    """

    method = "spen"


@storable("dvn")
class DeepValueNetwork(NeuralBaseline):
    """Deep value network, which learns to predict the F1 of a candidate.

    A quarter of its candidates are parts of the truth, and the per-label cross-entropy stays in
    its loss. Without these, a short training leaves it predicting almost nothing.
    """

    method = "dvn"


@storable("predict-and-constrain")
class PredictAndConstrain(NeuralBaseline):
    """Predict-and-Constrain, trained through its inference, which keeps to a predicted set size.

    That size is the likeliest one. The cross-entropies of sizes and labels stay in its loss.
    """

    method = "constrain"


def _module(name: str) -> ModuleType:
    with needs_extra("neural"):
        return import_module(f"{__name__}.{name}")
