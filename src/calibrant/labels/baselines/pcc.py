"""Probabilistic classifier chain."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from calibrant.arrays import Floats
from calibrant.labels.baselines.base import LABEL_SCORER, SETTING, Baseline, searched
from calibrant.labels.baselines.trees import LabelTrees, first_stage
from calibrant.labels.folds import assign_folds
from calibrant.labels.sets import Sets, as_sets, label_counts
from calibrant.store import fields, storable


@storable("pcc")
@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierChain(Baseline):
    """Each label is modelled given the commoner ones, and a beam search finds the likeliest set.

    The features reach the boosted trees through the logits of logistic BR, not one by one.
    """

    C: float | None = searched(5.0, 15.0, 50.0)
    beam: int = 5

    stored = fields.declare(
        C=SETTING,
        beam=fields.integer(1),
        scorer_=LABEL_SCORER,
        order_=fields.indices("labels", into="labels"),
        trees_=fields.nested(LabelTrees, "labels"),
    )

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        folds = assign_folds(self.groups_, self.seed_)
        self.scorer_, logits = first_stage(X, Y, self.settings_["C"], folds, self.n_jobs)
        self.order_ = np.argsort(-label_counts(Y), kind="stable")
        place = self.order_.argsort()
        self.trees_ = LabelTrees.fit(logits, Y.toarray(), Y, place < place[:, None], self.n_jobs)

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        logits = np.asfortranarray(self.scorer_(X))
        rows, labels = logits.shape
        each = np.arange(rows)[:, None]
        paths, scores = np.zeros((rows, 1, labels), bool), np.zeros((rows, 1))
        for label in self.order_:
            logit = self.trees_.logit(label, logits, paths.reshape(-1, labels)).reshape(rows, -1)
            grown = np.hstack([scores + log_expit(-logit), scores + log_expit(logit)])
            kept = np.argsort(-grown, axis=1, kind="stable")[:, : self.beam]
            on, parent = np.divmod(kept, scores.shape[1])
            paths, scores = paths[each, parent], grown[each, kept]
            paths[:, :, label] = on
        return as_sets(paths[:, 0]), np.exp(scores[:, 0])

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        fields.require(len(set(self.order_)) == sizes["labels"], "its order repeats a label")
