"""A user's scikit-learn classifier as the first stage."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Floats, Ints
from calibrant.labels.scikit import clone
from calibrant.labels.scorers.interface import Rows, to_logits
from calibrant.labels.scorers.linear import is_mostly_filled
from calibrant.labels.sets import Sets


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

    def __call__(self, rows: Rows) -> Floats:
        X = rows.features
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
    if not estimator.__sklearn_tags__().input_tags.sparse or is_mostly_filled(X):
        return X.toarray()
    # Most of scikit-learn's sparse code takes 32-bit indices only.
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)


def _fit_label(estimator: Any, X: Any, truth: Ints) -> Any:
    if truth.min() == truth.max():
        return float(logit((truth.sum(dtype=int) + 0.5) / (len(truth) + 1)))
    return clone(estimator).fit(X, truth.astype(int))
