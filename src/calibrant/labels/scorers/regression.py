"""The default first stage: logistic regression that penalises a label's telling words less."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints, kernel
from calibrant.labels.scorers.interface import Rows
from calibrant.labels.scorers.linear import CompactScorer, LinearScorer, fit_linear
from calibrant.labels.scorers.linear.fitting import Loss
from calibrant.labels.sets import Sets
from calibrant.store import fields, storable

TOLERANCE = 0.1  # Given many rows and a clear signal, solving more exactly predicts no better.

_HINGE_SHARE = 1 / 12  # The squared hinge is best at about this share of the logistic C.
_PSEUDO_COUNT = 2.0
_LEAST_VARIANCE = 0.1


@storable("regression-scorer")
@dataclass
class RegressionScorer:
    """One linear model a label, on the expanded features."""

    stored = fields.declare(linear=fields.nested(CompactScorer, "features", "labels"))

    linear: CompactScorer

    def __call__(self, rows: Rows) -> Floats:
        return self.linear(rows.expanded)

    def weights_at(self, features: Ints, labels: Ints) -> Floats:
        """Return the weight of each pair of a feature and a label."""
        return np.asarray(self.linear.steps[features, labels] * self.linear.units[features])


@dataclass
class Penalty:
    """With `by_relevance`, a word is penalised less for the labels that it goes with."""

    C: float
    by_relevance: bool
    tolerance: float = TOLERANCE

    def fit_logits(self, X: sparse.csr_array, Y: Sets, n_jobs: int | None) -> CompactScorer:
        return self._fit(X, Y, self.C, "logistic", n_jobs).compact()

    def fit_margins(self, X: sparse.csr_array, Y: Sets, n_jobs: int | None) -> LinearScorer:
        return self._fit(X, Y, self.C * _HINGE_SHARE, "squared_hinge", n_jobs)

    def _fit(
        self, X: sparse.csr_array, Y: Sets, C: float, loss: Loss, n_jobs: int | None
    ) -> LinearScorer:
        variances = relevance if self.by_relevance else None
        return fit_linear(
            X, Y, C, loss=loss, variances=variances, tol=self.tolerance, n_jobs=n_jobs
        )


def relevance(X: sparse.csr_array, truth: Bools) -> Floats:
    """Return, per feature and label, about the squared log-odds ratio of their occurring together.

    As a prior variance this singles out the few words that matter, much as an L1 penalty would,
    and keeps the solver's speed.
    """
    together, occurs = _count_together(X.indptr, X.indices, truth, X.shape[1])
    rate = truth.mean(axis=0, dtype=np.float32)
    expected = occurs * rate
    ratio = (together + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT)
    ratio *= (occurs - expected + _PSEUDO_COUNT) / (occurs - together + _PSEUDO_COUNT)
    variances = np.log(ratio) ** 2 + _LEAST_VARIANCE
    variances[occurs[:, 0] > 0.9 * X.shape[0]] = 1  # A measurement occurs in every row.
    return np.asarray(variances)


@kernel
def _count_together(indptr: Ints, indices: Ints, truth: Bools, width: int) -> tuple[Floats, Floats]:
    together = np.zeros((width, truth.shape[1]), np.float32)
    occurs = np.zeros((width, 1), np.float32)
    for row in range(len(truth)):
        features = indices[indptr[row] : indptr[row + 1]]
        for feature in features:
            occurs[feature, 0] += 1
        for label, present in enumerate(truth[row]):
            if present:
                for feature in features:
                    together[feature, label] += 1
    return together, occurs


@kernel
def prior_variance(together: float, occurs: float, count: float, rows: int) -> float:
    """Of one weight, given how many rows have the feature, the label, and both."""
    if occurs > 0.9 * rows:  # A measurement occurs in every row.
        return 1.0
    expected = occurs * count / rows
    ratio = (together + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT)
    ratio *= (occurs - expected + _PSEUDO_COUNT) / (occurs - together + _PSEUDO_COUNT)
    return float(np.log(ratio) ** 2 + _LEAST_VARIANCE)
