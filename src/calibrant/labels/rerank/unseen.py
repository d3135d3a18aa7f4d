"""Labels that the scorer knows, but that no fitting row has."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from calibrant.arrays import Floats, Ints
from calibrant.labels.search import Candidates
from calibrant.labels.sets import Sets, label_counts
from calibrant.store import fields, storable

_FALSE_ALARMS = 8


@storable("unseen-labels")
@dataclass
class UnseenLabels:
    """The second stage learns only that such a label is never right, so the scorer is believed.

    `false_alarms` has each label's highest log-odds among the fitting rows. A score that k of them
    reached counts for 1 / (k + 1), and one that all of them reached for nothing.
    """

    stored = fields.declare(
        labels=fields.indices("unseen", into="labels"),
        false_alarms=fields.array("float32", "_", "unseen"),
    )

    labels: Ints
    false_alarms: Floats

    @classmethod
    def fit(cls, logits: list[Floats], Y: Sets) -> Self:
        """Learn from batches of out-of-fold log-odds."""
        labels = np.flatnonzero(label_counts(Y) == 0)
        scores = np.sort(np.vstack([batch[:, labels] for batch in logits]), axis=0)
        return cls(labels, scores[-_FALSE_ALARMS:].copy())

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros((0, 0), np.float32))

    def mixed_into(self, candidates: Candidates, logits: Floats) -> Floats:
        """Return the candidates' scores, once sets with these labels have had their share.

        Such a set gets the product of its labels' chances, and the others divide what is left.
        """
        if not len(self.labels):
            return candidates.scores
        scores = logits[:, self.labels]
        reached = (self.false_alarms >= scores[:, None]).sum(axis=1)
        chances = expit(logits.astype(np.float64))
        chances[:, self.labels] *= (reached < len(self.false_alarms)) / (reached + 1)
        chances = chances.clip(1e-12, 1 - 1e-12)
        absent, rows = np.log1p(-chances), candidates.rows
        members = candidates.sets.tocoo()
        odds = (np.log(chances) - absent)[rows[members.row], members.col]
        products = np.exp(absent.sum(axis=1)[rows] + np.bincount(members.row, odds, len(rows)))
        has_one = np.diff(candidates.sets[:, self.labels].indptr) > 0
        left = np.exp(absent[:, self.labels].sum(axis=1))
        return np.asarray(left[rows] * candidates.scores + has_one * products)
