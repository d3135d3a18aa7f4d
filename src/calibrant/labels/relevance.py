"""Binary relevance: one logistic regression per label."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from calibrant.arrays import Floats
from calibrant.errors import DataError, SettingError
from calibrant.labels.base import SetClassifier
from calibrant.labels.scorers.linear import LinearScorer, fit_linear
from calibrant.labels.search import search
from calibrant.labels.sets import Sets
from calibrant.store import fields, storable


@storable("binary-relevance")
class BinaryRelevance(SetClassifier):
    """Minimises C·Σ log loss + ‖w‖²/2 for each label, with the intercept unpenalised.

    The confidence is the product of the labels' probabilities, which is not calibrated.

    Parameters
    ----------
    C : The inverse strength of the penalty, as in scikit-learn.
    tol : Stop once each label's objective is within this share of its minimum.
    scale : Scale numeric features first. By default X is used as given.
    n_jobs : Threads, or workers of the joblib backend in use. -1 takes all cores.
    """

    stored = fields.declare(
        C=float,
        tol=float,
        scale=bool | int,
        n_jobs=int | None,
        scorer_=fields.nested(LinearScorer, "features", "labels"),
    )

    def __init__(
        self, C: float = 1.0, tol: float = 1e-3, scale: bool = False, n_jobs: int | None = None
    ) -> None:
        self.C = C
        self.tol = tol
        self.scale = scale
        self.n_jobs = n_jobs

    @property
    def coef_(self) -> Floats:
        """The weights, as (labels, features)."""
        return self.scorer_.weights.T

    @property
    def intercept_(self) -> Floats:
        return self.scorer_.intercepts

    def _prepared(self, X: Any) -> Any:
        features = self.preparer_(X)
        if np.isnan(features.data if sparse.issparse(features) else features).any():
            raise DataError("X contains NaN. Fill in what is missing, or pass scale=True.")
        return features

    def _fit(self, X: Any, Y: Sets) -> None:
        if not (0 < self.C < np.inf and self.tol > 0):
            raise SettingError(f"C and tol must be positive, not {self.C} and {self.tol}.")
        self.scorer_ = fit_linear(X, Y, self.C, tol=self.tol, n_jobs=self.n_jobs)

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        best = search(self.scorer_(X), 1)
        return best.sets, best.scores

    def _label_probabilities(self, X: Any) -> Floats:
        return np.asarray(expit(self.scorer_(X).astype(np.float64)))
