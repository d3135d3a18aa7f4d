"""Another model's probabilities as the first stage."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats
from calibrant.labels.scorers.interface import LEAST_CHANCE, Rows, to_logits
from calibrant.labels.scorers.linear import as_rows
from calibrant.store import fields, storable


@storable("given-scorer")
@dataclass
class GivenScorer:
    """The rows are probabilities already, so there is nothing to fit."""

    stored = fields.declare(least_chance=fields.number(1e-12, 0.5), negligible=fields.number(0, 1))

    least_chance: float = LEAST_CHANCE
    negligible: float = 0.002

    def __call__(self, rows: Rows) -> Floats:
        return to_logits(rows.given, self.least_chance)

    def features(self, probabilities: Floats) -> sparse.csr_array:
        """Return the probabilities as features, for the reranker's other evidence."""
        return as_rows(np.sqrt(np.where(probabilities > self.negligible, probabilities, 0)))
