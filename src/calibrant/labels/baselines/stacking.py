"""2BR and DBR: a second classifier for each label, on the first stage's view of the others."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from calibrant.arrays import Floats
from calibrant.labels.baselines.base import LABEL_SCORER, SETTING, Baseline, searched
from calibrant.labels.baselines.trees import LabelTrees, first_stage
from calibrant.labels.folds import assign_folds
from calibrant.labels.search import search
from calibrant.labels.sets import Sets, sizes
from calibrant.store import fields, storable


@storable("2br")
@dataclass(eq=False, repr=False, kw_only=True)
class StackedBR(Baseline):
    """2BR: the second stage learns from the first stage's probabilities.

    These come from cross-validation rather than from separate rows. The features reach the trees
    only through the label's own logit, from which boosting starts.
    """

    C: float | None = searched(5.0, 15.0, 50.0)

    stored = fields.declare(
        C=SETTING, scorer_=LABEL_SCORER, trees_=fields.nested(LabelTrees, "labels")
    )

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        folds = assign_folds(self.groups_, self.seed_)
        self.scorer_, logits = first_stage(X, Y, self.settings_["C"], folds, self.n_jobs)
        others = ~np.eye(Y.shape[1], dtype=bool)
        self.trees_ = LabelTrees.fit(logits, self._taught(logits, Y), Y, others, self.n_jobs)

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        logits = self.scorer_(X)
        best = search(self.trees_(logits, self._guessed(logits)), 1)
        return best.sets, best.scores

    def _taught(self, logits: Floats, Y: Sets) -> Floats:
        return self._guessed(logits)

    def _guessed(self, logits: Floats) -> Floats:
        return np.asarray(expit(logits))


@storable("dbr")
@dataclass(eq=False, repr=False, kw_only=True)
class DependentBR(StackedBR):
    """DBR: the second stage learns from the true other labels, and predicts from BR's guesses.

    The features reach the trees only through the label's own logit. If no training row is empty,
    BR guesses at least one label: told that all others are off, every label would turn itself on.
    """

    gives_probability = False

    stored = fields.declare(allows_empty_=bool)

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        self.allows_empty_ = bool(sizes(Y).min() == 0)
        super()._learn(X, Y)

    def _taught(self, logits: Floats, Y: Sets) -> Floats:
        return np.asarray(Y.toarray(), np.float32)

    def _guessed(self, logits: Floats) -> Floats:
        lowest = 0 if self.allows_empty_ else logits.max(1, keepdims=True).clip(max=0)
        return (logits >= lowest).astype(np.float32)
