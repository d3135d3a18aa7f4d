"""The test behind certified thresholds: fixed sequences with many starts.

Going down the ranking, every threshold gets an exact binomial test of "the rows above it are less
than A right". Shares of the error budget enter at several starts. Budget is carried on for as
long as tests pass, adds up with what enters on the way, and is lost at a failure. The lowest
threshold that passed is certified.

Why the promise is exact. Break ties at random, so that true accuracy is continuous in the
threshold. A share of budget can only err at the first bad threshold that it meets. If that is its
own start, the rows above are independent draws given the start, since a start is a fixed
confidence or a fixed rank. Otherwise it is the lower end of a stretch of good thresholds, at both
of whose ends accuracy is exactly A. The budget that arrives there depends only on the counts above
those two ends, and given these counts the number right is binomial with chance A. So each test
errs with no more than the budget that it holds, and no share is held at two first bad thresholds.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints

# Most of the budget starts at a fixed confidence a little above A. If the model is about
# calibrated, the evidence is strongest there. The rest starts at a geometric grid of ranks, in case
# it is not. A larger share gains nothing for calibrated models, and costs over-confident ones.
TRUSTING_SHARE = 0.8
_TRUSTING_MARGIN = 0.25
RANK_STARTS = 6


@dataclass(frozen=True)
class Ranking:
    """Independent rows by falling confidence. Entry i describes the first i + 1 together."""

    confidence: Floats
    right: Ints

    @classmethod
    def of(cls, confidence: Floats, correct: Bools) -> Ranking:
        order = _falling_order(confidence, correct)
        return cls(confidence[order].astype(float), correct[order].cumsum())

    @cached_property
    def rows(self) -> Floats:
        return np.arange(1.0, len(self.right) + 1)

    @cached_property
    def accuracy(self) -> Floats:
        return self.right / self.rows

    @cached_property
    def ends_tie(self) -> Bools:
        """Where a threshold can be put."""
        return np.append(self.confidence[:-1] > self.confidence[1:], True)

    def count_from(self, threshold: float) -> int:
        return len(self.confidence) - int(np.searchsorted(self.confidence[::-1], threshold))

    def prospects(self) -> tuple[Floats, Floats]:
        return self.accuracy[self.ends_tie], self.rows[self.ends_tie]

    def lowest_threshold(self, accuracy: float, level: float, doubt: Floats | float = 0) -> float:
        """Return the lowest threshold that passes, or infinity. No p-value is below its `doubt`."""
        p = np.maximum(p_values(self.accuracy, self.rows, accuracy), doubt)
        budgets = _budgets(self, accuracy, 1 - level)
        threshold, budget = math.inf, 0.0
        for start, following in pairwise([*budgets, _Start(len(p))]):
            budget += budgets[start]
            # Thresholds from this start down to the next accept start.rows, start.rows + 1, ...
            failed = p[start.rows - 1 : following.rows] > budget
            passed = int(failed.argmax()) if failed.any() else len(failed)
            ends = np.flatnonzero(self.ends_tie[start.rows : start.rows + passed - 1])
            if len(ends):
                threshold = float(self.confidence[start.rows + ends[-1]])
            elif passed and self.count_from(threshold) < start.rows:
                threshold = min(threshold, start.confidence)
            if failed.any():
                budget = 0.0
        return threshold


def p_values(observed: Floats, rows: Floats, accuracy: float) -> Floats:
    """Return the chance of a share right of at least `observed`, if the truth is `accuracy`."""
    from scipy.special import betainc

    # Hoeffding's bound will do where the evidence is overwhelming, and is far cheaper.
    p = np.exp(-2 * rows * np.maximum(observed - accuracy, 0) ** 2)
    close = (p > 1e-9) & (observed > accuracy)
    right = observed[close] * rows[close]
    p[close] = betainc(right, rows[close] - right + 1, accuracy)
    return np.asarray(p)


def trusting_start(accuracy: float) -> float:
    return round(accuracy + _TRUSTING_MARGIN * (1 - accuracy), 9)


class _Start(NamedTuple):
    """A threshold that accepts `rows` rows: at a confidence, or else just above the next row."""

    rows: int
    confidence: float = math.inf


def _budgets(ranking: Ranking, accuracy: float, budget: float) -> dict[_Start, float]:
    """Share out the budget, from the top of the ranking down, without looking at outcomes."""
    ranked = budget * (1 - TRUSTING_SHARE) / RANK_STARTS
    last = max(len(ranking.confidence) - 1, 1)
    # Fewer rows than this cannot pass, even if all are right.
    first = min(math.ceil(math.log(ranked) / math.log(accuracy)), last)
    budgets: dict[_Start, float] = defaultdict(float)
    for rank in np.geomspace(first, last, RANK_STARTS):
        budgets[_Start(round(rank))] += ranked
    confidence = trusting_start(accuracy)
    rows = ranking.count_from(confidence)
    budgets[_Start(rows, confidence) if rows > first else _Start(first)] += budget * TRUSTING_SHARE
    return dict(sorted(budgets.items()))


def _falling_order(confidence: Floats, content: Array) -> Ints:
    """Shuffle ties with a fixed seed, from an order that does not depend on the caller's."""
    order = np.argsort(-confidence)
    if (np.diff(confidence[order]) == 0).any():
        order = np.lexsort((content, confidence))
        order = order[np.random.default_rng(0).permutation(len(order))]
        order = order[np.argsort(-confidence[order], kind="stable")]
    return order
