"""What the reranker asks of a first stage."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Floats

LEAST_CHANCE = 1e-6

# (rows, labels). A sparse matrix lists each row's best few labels, and rules out the others.
type LogOdds = Floats | sparse.csr_array


@dataclass
class Rows:
    """The same rows in each form that a scorer may read."""

    given: Any  # As the estimator prepared them.
    features: sparse.csr_array  # Float32, and of about unit length.
    expanded: sparse.csr_array  # The features, and for dense data those of a kernel too.


class Scorer(Protocol):
    """Gives each label's log-odds, which need not be calibrated.

    The reranker fits one scorer for each fold, to learn how far it can be trusted on rows that it
    has not seen, and a last one on all rows. A row's result must not depend on its batch.
    """

    def __call__(self, rows: Rows) -> LogOdds: ...


def to_logits(probabilities: Floats, least: float = LEAST_CHANCE) -> Floats:
    """No model is as sure as 0 or 1 say, and the reranker must be able to overrule it."""
    return np.asarray(logit(np.clip(probabilities, least, 1 - least)), np.float32)


def for_every_label(log_odds: LogOdds) -> Floats:
    """Return dense float32 log-odds. A label that is not listed gets the least chance."""
    if isinstance(log_odds, np.ndarray):
        return np.ascontiguousarray(log_odds, np.float32)
    listed, dense = log_odds.tocoo(), np.full(log_odds.shape, logit(LEAST_CHANCE), np.float32)
    dense[listed.coords] = listed.data
    return dense
