"""Where each label's log-odds come from: our own weighted regression, or a user's classifier."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from scipy.special import logit
from sklearn.base import clone

from calibrant.arrays import Bools, Floats, Ints, kernel
from calibrant.labels.scorers.linear import CompactScorer, fit_linear
from calibrant.labels.sets import Sets

TOLERANCE = 0.1  # Solving more exactly does not predict better.

_PSEUDO_COUNT = 2.0
_LEAST_VARIANCE = 0.1
_FIRST_C, _C_STEP, _MAX_C_STEPS = 6.0, 2.5, 3
_CLIP = 1e-6


def fit_logits(X: sparse.csr_array, Y: Sets, C: float, n_jobs: int | None) -> CompactScorer:
    """Logistic regression in which a word is penalised less for the labels that it goes with."""
    return fit_linear(X, Y, C, variances=relevance, tol=TOLERANCE, n_jobs=n_jobs).compact()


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


def choose_penalty(
    X: sparse.csr_array, Y: Sets, held_out: list[Bools], n_jobs: int | None
) -> float:
    """Return the C with the least log loss on held-out rows, walking downhill from a usual one."""
    splits = [(X[~rows], Y[~rows], X[rows], Y[rows]) for rows in held_out]

    def loss(step: int) -> float:
        total = 0.0
        for X_fit, Y_fit, X_out, Y_out in splits:
            logits = fit_logits(X_fit, Y_fit, _FIRST_C * _C_STEP**step, n_jobs)(X_out)
            total += np.logaddexp(0, logits).sum(dtype=float) - logits[Y_out.nonzero()].sum()
        return total

    best, least = 0, loss(0)
    for direction in (1, -1):
        while abs(best) < _MAX_C_STEPS and (found := loss(best + direction)) < least:
            best, least = best + direction, found
        if best:
            break
    return _FIRST_C * _C_STEP**best


def to_logits(probabilities: Floats) -> Floats:
    """No model is as sure as 0 or 1 say, and the reranker must be able to overrule it."""
    return np.asarray(logit(np.clip(probabilities, _CLIP, 1 - _CLIP)), np.float32)


@dataclass
class EstimatorScorer:
    """One copy of a scikit-learn classifier per label, or the log-odds of a constant label."""

    models: list[Any]

    @classmethod
    def fit(cls, estimator: Any, X: sparse.csr_array, Y: Sets, n_jobs: int | None) -> Self:
        columns, features = Y.tocsc(), _for_estimator(estimator, X)
        return cls(
            Parallel(n_jobs, prefer="threads")(
                delayed(_fit_label)(estimator, features, columns[:, [label]].toarray().ravel())
                for label in range(Y.shape[1])
            )
        )

    def __call__(self, X: sparse.csr_array) -> Floats:
        logits = np.empty((X.shape[0], len(self.models)), np.float32)
        fitted = [model for model in self.models if not isinstance(model, float)]
        features = _for_estimator(fitted[0], X) if fitted else X
        for label, model in enumerate(self.models):
            if isinstance(model, float):
                logits[:, label] = model
            elif hasattr(model, "predict_proba"):
                logits[:, label] = to_logits(model.predict_proba(features)[:, 1].astype(float))
            elif hasattr(model, "decision_function"):
                logits[:, label] = 2 * model.decision_function(features)
            else:
                logits[:, label] = 4 * model.predict(features) - 2
        return logits


def _for_estimator(estimator: Any, X: sparse.csr_array) -> Any:
    if not estimator.__sklearn_tags__().input_tags.sparse or X.nnz > 0.5 * np.prod(X.shape):
        return X.toarray()
    # Most of scikit-learn's sparse code takes 32-bit indices only.
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)


def _fit_label(estimator: Any, X: Any, truth: Ints) -> Any:
    if truth.min() == truth.max():
        return float(logit((truth.sum(dtype=int) + 0.5) / (len(truth) + 1)))
    return clone(estimator).fit(X, truth.astype(int))
