"""Label powerset: every label set of the training rows is one class."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints
from calibrant.labels.baselines.base import MAX_WEIGHTS, SETTING, TOLERANCE, Baseline, searched
from calibrant.labels.scorers.linear import LinearScorer, fit_linear
from calibrant.labels.sets import SetCounts, Sets, keys, sets_from, stored_sets
from calibrant.store import fields, storable

_MAX_CLASSES = 4096


def as_classes(Y: Sets) -> tuple[Sets, Sets]:
    """Return the distinct sets, commonest first, and each row's as a one-hot (rows, sets)."""
    seen = SetCounts.of(Y)
    index: Ints = seen.find(keys(Y))
    return seen.sets, sets_from(np.arange(len(index) + 1), index, len(seen.counts))


@storable("powerset")
@dataclass(eq=False, repr=False, kw_only=True)
class LabelPowerset(Baseline):
    """A one-vs-rest linear SVM over sets. Only the 4,096 commonest can be predicted."""

    C: float | None = searched(0.3, 1.0, 3.0)

    gives_probability = False

    stored = fields.declare(
        C=SETTING,
        sets_=stored_sets("sets"),
        scorer_=fields.nested(LinearScorer, features="inputs", labels="sets"),
    )

    def _most_features(self, Y: Sets) -> int:
        return MAX_WEIGHTS // min(len(SetCounts.of(Y).counts), _MAX_CLASSES)

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        sets, classes = as_classes(Y)
        self.sets_, classes = sets[:_MAX_CLASSES], classes[:, :_MAX_CLASSES]
        self.scorer_ = fit_linear(
            X, classes, self.settings_["C"], loss="squared_hinge", tol=TOLERANCE, n_jobs=self.n_jobs
        )

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        margins = self.scorer_(X)
        return self.sets_[margins.argmax(1)], margins.max(1)
