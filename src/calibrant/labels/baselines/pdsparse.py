"""PD-Sparse: a sparse linear ranking in which every true label should beat every wrong one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.archive import storable
from calibrant.arrays import Bools, Floats, Ints, vector_kernel
from calibrant.labels.baselines.base import Baseline, searched
from calibrant.labels.sets import Sets, as_sets
from calibrant.labels.solver import LinearScorer, as_rows

_MAX_EPOCHS = 40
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

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        X = as_rows(sparse.hstack([X, np.full((X.shape[0], 1), _CONSTANT)]))
        truth, duals = Y.toarray().astype(bool), np.zeros(Y.shape, np.float32)
        sums, weights = np.zeros((2, X.shape[1], Y.shape[1]), np.float32)
        random = np.random.default_rng(self.seed_)
        penalties, state = (float(self.C), float(self.settings_["l1"])), (duals, sums, weights)
        for _ in range(_MAX_EPOCHS):
            order = random.permutation(X.shape[0])
            gap = _epoch(X.indptr, X.indices, X.data, truth, order, *penalties, *state)
            if gap < 1e-3 * self.C * X.shape[0]:
                break
        self.scorer_ = LinearScorer(weights[:-1], weights[-1] * _CONSTANT)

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
    l1: float,
    duals: Floats,
    sums: Floats,
    weights: Floats,
) -> float:
    """Move each row's duals towards its most violated pair. Return the duality gap.

    `sums` is Xᵀ·duals, and `weights` is that, shrunk towards zero by `l1`.
    """
    total_gap, scores = 0.0, np.empty(truth.shape[1], np.float32)
    for row in order:
        on = truth[row]
        scores[:], norm = 0, 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            feature, value = weights[indices[entry]], data[entry]
            norm += value * value
            for label in range(len(scores)):
                scores[label] += value * feature[label]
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
        moved = np.flatnonzero(direction)
        for entry in range(indptr[row], indptr[row + 1]):
            for at in moved:
                total = sums[indices[entry], at] + direction[at] * data[entry]
                sums[indices[entry], at] = total
                weights[indices[entry], at] = total - min(max(total, -l1), l1)
    return total_gap
