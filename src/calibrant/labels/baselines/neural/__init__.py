"""Methods that score relaxed label vectors with a network, and climb that score to predict.

Their modules import torch, so they are loaded only when one of these is fitted or used.
"""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import ClassVar

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats
from calibrant.errors import needs_extra
from calibrant.labels.baselines.base import SETTING, Baseline, searched
from calibrant.labels.sets import Sets, as_sets
from calibrant.store import fields, storable

_MOST_FEATURES = 10_000
_SHAPES = {
    "first": ("inputs", "hidden"),
    "first_bias": ("hidden",),
    "labels.weight": ("labels", "hidden"),
    "labels.bias": ("labels",),
    "sizes.weight": ("sizes", "hidden"),
    "sizes.bias": ("sizes",),
    "measure.weight": ("measurements", "labels"),
    "measure.bias": ("measurements",),
    "weigh.weight": ("1", "measurements"),
    "weigh.bias": ("1",),
}


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralBaseline(Baseline):
    """All three first train the per-label scores alone, with cross-entropy, as SPEN does."""

    threshold: float | None = searched(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, refit=False)
    hidden: int = 150
    epochs: int = 10

    gives_probability = False
    method: ClassVar[str]

    stored = fields.declare(
        threshold=SETTING,
        hidden=int,
        epochs=int,
        weights_=fields.record(
            **{name: fields.array("float32", *shape) for name, shape in _SHAPES.items()}
        ),
    )

    def _most_features(self, Y: Sets) -> int:
        return _MOST_FEATURES

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        loss, self.inference_ = _module(self.method).loss, dict(_module(self.method).INFERENCE)
        self.weights_ = _module("training").train(X, Y, loss, self.hidden, self.epochs, self.seed_)

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        infer = partial(_module(self.method).infer, **self.inference_)
        relaxed, logits = _module("training").predict(self.weights_, X, infer)
        chosen = relaxed > self.settings_["threshold"]
        return as_sets(chosen), np.where(chosen, logits, -logits).min(1) - 100 * ~chosen.any(1)


@storable("spen")
class SPEN(NeuralBaseline):
    """Structured prediction energy network, trained with a structured hinge loss.

    Inference starts from the per-label probabilities and takes ten projected gradient steps.
    """

    method = "spen"
    stored = fields.declare(inference_=fields.record(steps=fields.integer(1), step_size=float))


@storable("dvn")
class DeepValueNetwork(NeuralBaseline):
    """Deep value network, which learns to predict the F1 of a candidate.

    A quarter of its candidates are parts of the truth, and the per-label cross-entropy stays in
    its loss. Without these, a short training leaves it predicting almost nothing.
    """

    method = "dvn"
    stored = fields.declare(inference_=fields.record(steps=fields.integer(1), step_size=float))


@storable("predict-and-constrain")
class PredictAndConstrain(NeuralBaseline):
    """Predict-and-Constrain, trained through its inference, which keeps to a predicted set size.

    That size is the likeliest one. The cross-entropies of sizes and labels stay in its loss.
    """

    method = "constrain"
    stored = fields.declare(
        inference_=fields.record(
            steps=fields.integer(1), step_size=float, momentum=float, rounds=fields.integer(1)
        )
    )


def _module(name: str) -> ModuleType:
    with needs_extra("neural"):
        return import_module(f"{__name__}.{name}")
