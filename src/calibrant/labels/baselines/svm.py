"""One-vs-rest linear SVM with at least one label: what a practitioner would try first."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats
from calibrant.labels.baselines.base import LABEL_SCORER, SETTING, TOLERANCE, Baseline, searched
from calibrant.labels.scorers.linear import fit_linear
from calibrant.labels.sets import Sets, as_sets
from calibrant.store import fields, storable


@storable("svm")
@dataclass(eq=False, repr=False, kw_only=True)
class OneVsRestSVM(Baseline):
    """LinearSVC's squared hinge loss on our solver, except that the intercept is unpenalised."""

    C: float | None = searched(0.1, 0.3, 1.0, 3.0)

    gives_probability = False

    stored = fields.declare(C=SETTING, scorer_=LABEL_SCORER)

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        self.scorer_ = fit_linear(
            X, Y, self.settings_["C"], loss="squared_hinge", tol=TOLERANCE, n_jobs=self.n_jobs
        )

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        margins = self.scorer_(X)
        chosen = margins > 0
        chosen[np.arange(len(margins)), margins.argmax(1)] = True
        return as_sets(chosen), np.where(chosen, margins, -margins).min(1)
