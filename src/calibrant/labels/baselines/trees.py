"""The second stage of 2BR, DBR and PCC: per label, boosted trees on what other labels say."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.calibration.tree_dumps import checked_width
from calibrant.labels.baselines.base import TOLERANCE
from calibrant.labels.scorers.linear import LinearScorer, fit_linear
from calibrant.labels.sets import Sets
from calibrant.store import fields, storable

if TYPE_CHECKING:
    import lightgbm

_RELATED_LABELS = 12
_TREES = 20
_SETTINGS = {
    "objective": "binary",
    "num_leaves": 10,
    "min_data_in_leaf": 5,
    "learning_rate": 0.2,
    "lambda_l2": 3.0,
    "min_gain_to_split": 3.0,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def first_stage(
    X: sparse.csr_array, Y: Sets, C: float, folds: Ints, n_jobs: int | None
) -> tuple[LinearScorer, Floats]:
    """Return logistic BR, and for each row the logits of a copy that did not see it."""
    logits = np.empty(Y.shape, np.float32)
    for rows in (folds == fold for fold in np.unique(folds)):
        logits[rows] = fit_linear(X[~rows], Y[~rows], C, tol=TOLERANCE, n_jobs=n_jobs)(X[rows])
    return fit_linear(X, Y, C, tol=TOLERANCE, n_jobs=n_jobs), logits


@storable("label-trees")
@dataclass
class LabelTrees:
    """Trees that correct each label's logit.

    They see that logit, the largest logit among the labels that they may not see, and of the
    `visible` labels' values (bits or probabilities) the sum and the twelve most correlated.
    """

    visible: Bools
    related: list[Ints]
    dumps: list[str]
    lowest_logit: float = -30.0  # stands in where no label is hidden

    stored = fields.declare(
        visible=fields.array("bool", "labels", "labels"),
        related=fields.list_of(fields.indices("_", into="labels"), "labels"),
        dumps=fields.list_of(str, "labels"),
        lowest_logit=float,
    )

    @classmethod
    def fit(
        cls, logits: Floats, values: Array, Y: Sets, visible: Bools, n_jobs: int | None
    ) -> Self:
        import lightgbm

        truth = Y.toarray(order="F")
        self = cls(visible, _most_correlated(Y, visible), [])
        logits, values = np.asfortranarray(logits), np.asfortranarray(values, np.float32)

        def grow(label: int) -> str:
            features = self._features(label, logits, values)
            data = lightgbm.Dataset(features, truth[:, label], init_score=logits[:, label])
            return lightgbm.train(_SETTINGS, data, _TREES).model_to_string()

        self.dumps = Parallel(n_jobs, require="sharedmem")(map(delayed(grow), range(Y.shape[1])))
        return self

    def __call__(self, logits: Floats, values: Array) -> Floats:
        """Return all labels' corrected logits."""
        logits, values = np.asfortranarray(logits), np.asfortranarray(values, np.float32)
        labels = range(logits.shape[1])
        return np.column_stack([self.logit(label, logits, values) for label in labels])

    def logit(self, label: int, logits: Floats, values: Array) -> Floats:
        """Return one label's. `values` may have several rows, in a run, for each of `logits`."""
        features = self._features(label, logits, values)
        change = self._boosters[label].predict(features, raw_score=True, num_threads=1)
        return np.asarray(features[:, 0] + change)

    def _features(self, label: int, logits: Floats, values: Array) -> Floats:
        hidden = ~self.visible[label]
        hidden[label] = False
        own = np.column_stack(
            [logits[:, label], logits[:, hidden].max(1, initial=self.lowest_logit)]
        )
        total = values[:, self.visible[label]].sum(1, dtype=float)
        parts = own.repeat(len(values) // len(logits), 0), total, values[:, self.related[label]]
        return np.column_stack(parts).astype(np.float32)

    @cached_property
    def _boosters(self) -> Sequence[lightgbm.Booster]:
        import lightgbm

        return [lightgbm.Booster(model_str=dump) for dump in self.dumps]

    def check_stored(self, sizes: fields.Sizes) -> None:
        for dump, related in zip(self.dumps, self.related, strict=True):
            fields.require(checked_width(dump) == len(related) + 3, "its trees take other features")


def _most_correlated(Y: Sets, visible: Bools) -> list[Ints]:
    together = (Y.T.astype(np.float32) @ Y).toarray() / Y.shape[0]
    rate = together.diagonal()
    strength = np.abs(together - np.outer(rate, rate)) / np.sqrt(rate * (1 - rate) + 1e-12)
    order = np.argsort(-strength, axis=1, kind="stable")
    return [row[seen[row]][:_RELATED_LABELS] for row, seen in zip(order, visible, strict=True)]
