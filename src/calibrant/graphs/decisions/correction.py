"""A logistic model that starts from a given logit, and moves it only as far as the data shows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Array, Floats
from calibrant.store import fields, storable

_FREE_PENALTY = 1.0  # on the scale and the shift of the given logit
_STEPS = 50


@storable("logit-correction")
@dataclass(frozen=True, eq=False)
class LogitCorrection:
    """Maps features, the first of which is a logit, to a probability."""

    weights: Floats
    intercept: float

    stored = fields.declare(weights=fields.array("float64", "features"), intercept=float)

    @classmethod
    def fit(
        cls,
        features: Floats,
        correct: Array,
        weights: Floats | None = None,
        penalty: float = 1.0,
    ) -> Self:
        """Minimise log loss plus a ridge `penalty` on standardised features, by Newton's method."""
        unchanged = np.eye(features.shape[1])[0]
        if not len(features):
            return cls(unchanged, 0.0)
        weights = np.ones(len(features)) if weights is None else weights
        centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 0.1)
        design = np.column_stack([(features - centre) / scale, np.ones(len(features))])
        ridge = np.full(design.shape[1], penalty)
        ridge[[0, -1]] = _FREE_PENALTY

        def loss(change: Floats) -> float:
            logits = features[:, 0] + design @ change
            fit = weights @ (np.logaddexp(0, logits) - correct * logits)
            return float(fit + ridge @ change**2 / 2)

        change = np.zeros(design.shape[1])
        for _ in range(_STEPS):
            chance = _sigmoid(features[:, 0] + design @ change)
            gradient = design.T @ (weights * (chance - correct)) + ridge * change
            hessian = (design.T * (weights * chance * (1 - chance))) @ design + np.diag(ridge)
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step < 1e-4:
                break
            before = loss(change)
            while loss(change - step) > before:
                step /= 2
            change -= step
        slopes = change[:-1] / scale
        return cls(unchanged + slopes, float(change[-1] - slopes @ centre))

    def predict(self, features: Floats) -> Floats:
        return _sigmoid(features @ self.weights + self.intercept)


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -40, 40))))
