"""A logistic model that starts from a given logit, and moves it only as far as the data shows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Array, Floats
from calibrant.store import fields, storable

_FREE_PENALTY = 1.0  # on the scale and the shift of the given logit
_TOLERANCE = 5e-5  # nats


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
        """Minimise log loss plus a ridge `penalty` on standardised features."""
        from calibrant.calibration.softmax import fit_softmax  # Predicting does not wait for SciPy.

        if not len(features):
            return cls(np.eye(features.shape[1])[0], 0.0)
        centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 0.1)
        design = np.column_stack([(features - centre) / scale, np.ones(len(features))])
        unchanged, ridge = np.zeros(design.shape[1]), np.full(design.shape[1], penalty)
        unchanged[[0, -1]], ridge[[0, -1]] = (scale[0], centre[0]), _FREE_PENALTY
        counts = 1.0 if weights is None else weights
        fitted, _ = fit_softmax(
            design, correct, unchanged, ridge**-0.5, counts=counts, tolerance=_TOLERANCE
        )
        slopes = fitted[:-1] / scale
        return cls(slopes, float(fitted[-1] - slopes @ centre))

    def predict(self, features: Floats) -> Floats:
        return _sigmoid(features @ self.weights + self.intercept)


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -40, 40))))
