"""The default first stage: logistic regression that penalises a label's telling words less."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.labels.prefetching import prefetch
from calibrant.labels.scorers.interface import Rows
from calibrant.labels.scorers.linear import CompactScorer, LinearScorer, fit_linear
from calibrant.labels.scorers.linear.fitting import Loss
from calibrant.labels.sets import Sets
from calibrant.store import fields, storable

TOLERANCE = 0.1  # Given many rows and a clear signal, solving more exactly predicts no better.

_HINGE_SHARE = 1 / 12  # The squared hinge is best at about this share of the logistic C.
_PSEUDO_COUNT = 2.0
_LEAST_VARIANCE = 0.1
_STEPS = 24  # Of a byte, in a standard deviation of 1.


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
        spreads, C = (relevance, C / _STEPS**2) if self.by_relevance else (None, C)
        return fit_linear(X, Y, C, loss=loss, spreads=spreads, tol=self.tolerance, n_jobs=n_jobs)


def relevance(X: sparse.csr_array, truth: Bools) -> Array:
    """Return, per feature and label, about the log-odds ratio of their meeting, in steps.

    As a prior standard deviation this singles out the few words that matter, much as an L1 penalty
    would, and keeps the solver's speed.
    """
    occurs = occurrences(X.indices, X.shape[1])
    distinct = np.flatnonzero(np.bincount(occurs))
    return _relevance(X.indptr, X.indices, np.ascontiguousarray(truth.T), occurs, distinct)


@kernel
def occurrences(indices: Ints, width: int) -> Ints:
    """Count each feature's rows, without the copy that `np.bincount` makes."""
    counts = np.zeros(width, np.int32)
    for at in range(len(indices)):
        counts[np.uint32(indices[at])] += 1
    return counts


@kernel
def _relevance(indptr: Ints, indices: Ints, truth: Bools, occurs: Ints, distinct: Ints) -> Array:
    """Most features never meet a label, and then only their own count matters."""
    labels, rows = truth.shape
    counts, apart = truth.sum(axis=1), np.empty((rows + 1, labels), np.uint8)
    for count in distinct:
        for label in range(labels):
            apart[count, label] = _in_steps(prior_variance(0, count, counts[label], rows))
    spreads = np.empty((len(occurs), labels), np.uint8)
    for feature in range(len(occurs)):
        for label in range(labels):
            spreads[feature, label] = apart[occurs[feature], label]
    together, met = np.zeros(len(occurs), np.int32), np.empty(len(occurs) + 1, np.uint32)
    for label in range(labels):
        found = 0
        for row in np.flatnonzero(truth[label]):
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                met[found] = own = np.uint32(indices[entry])
                found += together[own] == 0
                together[own] += 1
        for at in range(found):
            prefetch(spreads, labels * met[min(at + 8, found - 1)] + label)
            own = met[at]
            variance = prior_variance(together[own], occurs[own], counts[label], rows)
            spreads[own, label], together[own] = _in_steps(variance), 0
    return spreads


@kernel
def _in_steps(variance: float) -> int:
    return int(min(_STEPS * np.sqrt(variance) + 0.5, 255))


@kernel
def prior_variance(together: float, occurs: float, count: float, rows: int) -> float:
    """Of one weight, given how many rows have the feature, the label, and both."""
    if occurs > 0.9 * rows:  # A measurement occurs in every row.
        return 1.0
    expected = occurs * count / rows
    ratio = (together + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT)
    ratio *= (occurs - expected + _PSEUDO_COUNT) / (occurs - together + _PSEUDO_COUNT)
    return float(np.log(np.float32(ratio)) ** 2 + _LEAST_VARIANCE)
