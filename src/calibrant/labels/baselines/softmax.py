"""A softmax whose classes are sets of parts: the CRF's label sets, and CBM's gate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from calibrant.arrays import Floats
from calibrant.labels.scorers.linear import LinearScorer
from calibrant.store import fields, storable

# L-BFGS keeps ten copies of the weights, and goes through all of them at every step.
MAX_SOFTMAX_WEIGHTS = 1 << 20

_CELLS_AT_ONCE = 1 << 18


@storable("part-softmax")
@dataclass
class PartSoftmax:
    """A class scores the sum of its `parts`' linear scores, plus its own bias."""

    parts: sparse.csr_array
    scorer: LinearScorer
    biases: Floats

    stored = fields.declare(
        parts=fields.csr("float32", "classes", "parts", low=1, high=1),
        scorer=fields.nested(LinearScorer, "features", labels="parts"),
        biases=fields.array("float32", "classes"),
    )

    @classmethod
    def fit(
        cls,
        X: sparse.csr_array,
        targets: Any,
        parts: sparse.csr_array,
        traits: sparse.csr_array,
        C: float,
        steps: int,
    ) -> PartSoftmax:
        """Minimise cross-entropy + ‖w‖²/2C + ‖θ‖²/2 for (rows, classes) `targets`.

        A class's bias is the sum of θ over its `traits`. Intercepts are unpenalised.
        """
        parts, traits = parts.astype(np.float32), traits.astype(np.float32)
        shape = X.shape[1], parts.shape[1]
        wanted = sparse.csr_array(targets @ parts).toarray()
        per_class = np.asarray(targets.sum(axis=0, dtype=float))
        # Dividing by rough curvatures lets L-BFGS converge in a few dozen steps.
        rate = wanted.mean(0) + 0.5 / len(wanted)
        curvatures = 1 / C + 0.2 * np.outer((X * X).sum(axis=0), rate), rate * len(wanted)
        scale = np.hstack([*map(np.ravel, curvatures), 1 + per_class @ traits]) ** -0.5

        def unpack(scaled: Floats) -> tuple[PartSoftmax, Floats]:
            flat = (scaled * scale).astype(np.float32)
            weights, intercepts, theta = np.split(flat, np.cumsum([np.prod(shape), shape[1]]))
            intercepts += np.log(rate)
            return cls(
                parts, LinearScorer(weights.reshape(shape), intercepts), traits @ theta
            ), theta

        def objective(scaled: Floats) -> tuple[float, Floats]:
            model, theta = unpack(scaled)
            scores, weights = model.scorer(X), model.scorer.weights
            log_partition, expected, expected_per_class = model._expect(scores)
            loss = log_partition - (scores * wanted).sum(dtype=float) - per_class @ model.biases
            loss += np.square(weights).sum(dtype=float) / (2 * C) + theta @ theta / 2
            errors = expected - wanted
            by_weight = X.T @ errors + weights / C
            by_trait = (expected_per_class - per_class) @ traits + theta
            return loss, np.hstack([by_weight.ravel(), errors.sum(0), by_trait]) * scale

        options = {"maxiter": steps, "maxcor": 5, "ftol": 1e-5}
        start = np.zeros(len(scale))
        return unpack(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)[0]

    def __call__(self, X: sparse.csr_array) -> Floats:
        """Return (rows, classes) probabilities."""
        return self._normalise(self.scorer(X))[0].T

    def _normalise(self, scores: Floats) -> tuple[Floats, float]:
        """Return (classes, rows) probabilities, and the sum of the rows' log partitions."""
        logits = self.parts @ scores.T
        logits += self.biases[:, None]
        top = logits.max(0)
        # The floor keeps clear of subnormal numbers, which are very slow.
        np.exp(np.maximum(logits - top, -50, out=logits), out=logits)
        total = logits.sum(0)
        logits /= total
        return logits, float((top + np.log(total)).sum(dtype=float))

    def _expect(self, scores: Floats) -> tuple[float, Floats, Floats]:
        log_partition, per_part, per_class = 0.0, np.empty_like(scores), np.zeros(len(self.biases))
        rows = max(_CELLS_AT_ONCE // len(self.biases), 32)
        for start in range(0, len(scores), rows):
            chances, log_total = self._normalise(scores[start : start + rows])
            log_partition += log_total
            per_part[start : start + rows] = (self.parts.T @ chances).T
            per_class += chances.sum(1)
        return log_partition, per_part, per_class
