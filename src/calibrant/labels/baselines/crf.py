"""Pairwise conditional random field over the label sets of the training rows."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats
from calibrant.labels.baselines.base import SETTING, Baseline, searched
from calibrant.labels.baselines.powerset import as_classes
from calibrant.labels.baselines.softmax import MAX_SOFTMAX_WEIGHTS, PartSoftmax
from calibrant.labels.sets import Sets, sizes, stored_sets
from calibrant.store import fields, storable

_STEPS = 40


@storable("crf")
@dataclass(eq=False, repr=False, kw_only=True)
class PairwiseCRF(Baseline):
    """A set scores its labels' linear scores, plus a weight for each pair of them.

    The published four weights a pair express no more than this one does with the intercepts.
    """

    C: float | None = searched(5.0, 15.0, 50.0)

    stored = fields.declare(
        C=SETTING,
        sets_=stored_sets("sets"),
        softmax_=fields.nested(PartSoftmax, features="inputs", classes="sets", parts="labels"),
    )

    def _most_features(self, Y: Sets) -> int:
        return int(MAX_SOFTMAX_WEIGHTS // Y.shape[1])

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        self.sets_, classes = as_classes(Y)
        self.softmax_ = PartSoftmax.fit(
            X, classes, self.sets_, _pairs(self.sets_), self.settings_["C"], _STEPS
        )

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        chances = self.softmax_(X)
        return self.sets_[chances.argmax(1)], chances.max(1)


def _pairs(sets: Sets) -> sparse.csr_array:
    """Return (sets, pairs that occur): which pairs of labels each set has."""
    column: dict[tuple[int, int], int] = {}
    members = np.split(sets.indices, sets.indptr[1:-1])
    found = [column.setdefault(p, len(column)) for row in members for p in combinations(row, 2)]
    offsets = np.cumsum([0, *(sizes(sets) * (sizes(sets) - 1) // 2)])
    parts = np.ones(len(found)), np.array(found, int), offsets
    return sparse.csr_array(parts, shape=(sets.shape[0], len(column)))
