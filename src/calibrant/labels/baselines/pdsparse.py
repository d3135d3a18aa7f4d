"""PD-Sparse: a sparse linear ranking in which every true label should beat every wrong one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints, vector_kernel
from calibrant.labels.baselines.base import LABEL_SCORER, SETTING, Baseline, searched
from calibrant.labels.scorers.linear import LinearScorer, as_rows
from calibrant.labels.sets import Sets, as_sets
from calibrant.store import fields, storable

_MAX_EPOCHS = 20
_TOLERANCE = 0.01
_VECTOR = 32
_CONSTANT = 0.3


@storable("pd-sparse")
@dataclass(eq=False, repr=False, kw_only=True)
class PDSparse(Baseline):
    """Minimises C·Σ max(0, 1 + best wrong score - worst true score) + l1·‖W‖₁ + ‖W‖²/2.

    The dual is solved by plain block Frank-Wolfe steps, not fully corrective ones, and without
    the sampling that the paper needs for its thousands of labels. A constant feature is added.
    In a row with no true or no wrong label, the missing side scores 0.
    """

    l1: float | None = searched(0.01, 0.1, 0.3)
    threshold: float | None = searched(*(step / 10 for step in range(1, 16)), refit=False)
    C: float = 1.0

    gives_probability = False

    stored = fields.declare(l1=SETTING, threshold=SETTING, C=float, scorer_=LABEL_SCORER)

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        X = as_rows(sparse.hstack([X, np.full((X.shape[0], 1), _CONSTANT)]))
        truth, duals = Y.toarray().astype(bool), np.zeros(Y.shape, np.float32)
        # Rows padded to whole vectors need no slow remainder loop.
        sums = np.zeros((X.shape[1], -(-Y.shape[1] // _VECTOR) * _VECTOR), np.float32)
        random, l1 = np.random.default_rng(self.seed_), np.float32(self.settings_["l1"])
        for _ in range(_MAX_EPOCHS):
            order = random.permutation(X.shape[0])
            gap = _epoch(X.indptr, X.indices, X.data, truth, order, float(self.C), l1, duals, sums)
            if gap < _TOLERANCE * self.C * X.shape[0]:
                break
        weights = (sums - sums.clip(-l1, l1))[:, : Y.shape[1]]
        self.scorer_ = LinearScorer(weights[:-1].copy(), weights[-1] * _CONSTANT)

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        margins = self.scorer_(X) - self.settings_["threshold"]
        chosen = margins > 0
        return as_sets(chosen), np.where(chosen.any(1), np.abs(margins).min(1), -1)


@vector_kernel
def _epoch(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    truth: Bools,
    order: Ints,
    C: float,
    l1: np.float32,
    duals: Floats,
    sums: Floats,
) -> float:
    """Move each row's duals towards its most violated pair. Return the duality gap.

    `sums` is Xᵀ·duals, and the weights are that, shrunk towards zero by `l1`.
    """
    total_gap, padded = 0.0, np.zeros(sums.shape[1], np.float32)
    scores = padded[: truth.shape[1]]
    for row in order:
        on = truth[row]
        padded[:], norm = 0, 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            feature, value = sums[indices[entry]], data[entry]
            norm += value * value
            for label in range(len(padded)):
                padded[label] += value * (feature[label] - min(max(feature[label], -l1), l1))
        worst, rival = np.where(on, scores, 1e30).argmin(), np.where(on, -1e30, scores).argmax()
        direction = -duals[row]
        has_true, has_wrong = on[worst], not on[rival]
        if scores[worst] * has_true - scores[rival] * has_wrong < 1:
            direction[worst] += C * has_true
            direction[rival] -= C * has_wrong
        gap = (direction * (on - scores - (not has_true))).sum()
        if gap <= 1e-6:
            continue
        total_gap += gap
        direction *= min(gap / (norm * (direction * direction).sum()), 1.0)
        duals[row] += direction
        padded[: len(direction)] = direction
        for entry in range(indptr[row], indptr[row + 1]):
            feature, value = sums[indices[entry]], data[entry]
            for label in range(len(padded)):
                feature[label] += value * padded[label]
    return total_gap
