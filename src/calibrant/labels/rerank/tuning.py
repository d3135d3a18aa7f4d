"""Choose the first stage's linear models by their log loss on held-out rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from calibrant.labels.rerank.expansion import KernelExpansion
from calibrant.labels.scorers.linear import is_mostly_filled
from calibrant.labels.scorers.regression import TOLERANCE, Penalty
from calibrant.labels.sets import Sets

_FIRST_C, _C_STEP, _MAX_C_STEPS = 6.0, 2.5, 3
_FEW_ROWS, _FEW_ROWS_TOLERANCE = 1000, 0.01
_PLAIN_TOLERANCE = 0.003  # All that a weak signal can gain is a few percent of the objective.
_WEAK_SIGNAL_C = 1.0
_CLEAR_GAIN = 5.0  # In nats over all held-out rows. Chance alone often gives less.


class Split(NamedTuple):
    X: sparse.csr_array
    Y: Sets
    held_out_X: sparse.csr_array
    held_out_Y: Sets


@dataclass
class LinearChoice:
    penalty: Penalty
    kernel: bool


def choose_linear(splits: list[Split], n_jobs: int | None) -> LinearChoice:
    """Dense features get a kernel, and sparse ones a penalty that favours telling words.

    Both mostly learn noise from a weak signal, where plain regression is then chosen instead.
    """
    X = splits[0].X
    dense = is_mostly_filled(X)
    usual = Penalty(_FIRST_C, True, _FEW_ROWS_TOLERANCE if X.shape[0] <= _FEW_ROWS else TOLERANCE)
    penalty, loss = _best_penalty(list(map(_expanded, splits)) if dense else splits, usual, n_jobs)
    if dense or penalty.C <= _WEAK_SIGNAL_C:
        plain, plain_loss = _best_penalty(
            splits, Penalty(_FIRST_C, False, _PLAIN_TOLERANCE), n_jobs
        )
        if plain_loss < loss + _CLEAR_GAIN:
            return LinearChoice(plain, kernel=False)
    return LinearChoice(penalty, kernel=dense)


def _loss(split: Split, penalty: Penalty, n_jobs: int | None) -> float:
    logits = penalty.fit_logits(split.X, split.Y, n_jobs)(split.held_out_X)
    of_true = logits[split.held_out_Y.nonzero()].sum(dtype=float)
    return float(np.logaddexp(0, logits).sum(dtype=float) - of_true)


def _expanded(split: Split) -> Split:
    expansion = KernelExpansion.fit(split.X)
    return split._replace(X=expansion(split.X), held_out_X=expansion(split.held_out_X))


def _best_penalty(splits: list[Split], first: Penalty, n_jobs: int | None) -> tuple[Penalty, float]:
    """Walk downhill from the `first` C. Return the best, and its loss."""

    def penalty(step: int) -> Penalty:
        return replace(first, C=first.C * _C_STEP**step)

    def loss(step: int) -> float:
        return sum(_loss(split, penalty(step), n_jobs) for split in splits)

    best, least = 0, loss(0)
    for direction in (1, -1):
        while abs(best) < _MAX_C_STEPS and (found := loss(best + direction)) < least:
            best, least = best + direction, found
        if best:
            break
    return penalty(best), least
