"""Rows with their candidates: as they are weighed, and as the second stage learns from them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.labels.rerank.listing import Listing
from calibrant.labels.search import Candidates
from calibrant.labels.sets import Sets, keys


class Weighed(NamedTuple):
    """Some rows' candidates: as sets of labels, and as sets of the columns of `logits`."""

    logits: Floats
    listing: Listing
    candidates: Candidates
    columns: Sets

    @property
    def by_column(self) -> Candidates:
        return replace(self.candidates, sets=self.columns)


@dataclass
class Examples:
    """Out-of-fold candidates for some training rows."""

    rows: Ints
    found: Weighed
    features: Floats


def joined(examples: list[Examples], Y: Sets) -> tuple[Ints, Candidates, Floats, Bools]:
    """Return all rows, their candidates, the features of those, and which are right."""
    rows = np.concatenate([part.rows for part in examples])
    candidates = Candidates.joined([part.found.candidates for part in examples])
    correct = keys(candidates.sets) == keys(Y[rows])[candidates.rows]
    return rows, candidates, np.vstack([part.features for part in examples]), correct
