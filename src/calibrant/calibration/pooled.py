"""Exact tests of precision and recall, pooled over tags that depend on each other.

The tags of a row, or of a group of rows, are one draw. At a threshold a draw has `size` tags that
count, and `right` of them are right, or found. The pooled share reaches A just when
`right - A * size` is 0 or more on average. So the draws are shuffled, and some wealth is staked on
each in turn, by what the earlier ones showed. If the share falls short, no way of staking
multiplies the wealth by 1 / budget with a chance above the budget (Ville's inequality). Aiming at
just that sum makes this about as strong as the binomial test, which would need independent tags.

No draw may lose more than all wealth, so stakes are kept low enough for `most` mistakes in one. For
single rows with no more tags than that, the test is exact. No test can speak for draws of any size,
since a huge one may yet be unseen: for larger ones, the proof covers `most` mistakes each. Those
that are seen still lose in full, and win no more than a usual one.
"""

import math
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.calibration.certify import rows_lacking

# Fixed in advance, as the proof needs, and even in log-odds.
THRESHOLDS = 1 / (1 + np.exp(np.arange(-15, 17, 0.02)))
# A calibrated model with evenly spread chances has its strongest evidence a third of the way from A
# to 1. Most of the budget starts there, and the rest is for models that are too sure or too modest.
_TRUSTING_SHARE = 0.9
_OTHER_STARTS = (0.9999, 0.999, 0.99, 0.6)
_GIANTS = 2  # So many groups, such as templates, may be of any size without a hint of more.
_MOSTLY = 0.75
_BOLDEST_BET = 0.95
_COST_OF_BETTING = 1.2  # About so many times the draws that a binomial test would need.


@dataclass(frozen=True)
class _Tags:
    """Tags by falling chance. Their `draw` is their place in the order of betting."""

    chance: Floats
    correct: Bools
    draw: Ints
    draws: int
    most: int

    @classmethod
    def of(cls, chance: Floats, correct: Bools, group: Ints, most: int) -> Self:
        order = np.lexsort((correct, -chance))
        # Shuffled from an order that does not depend on the caller's.
        _, first, draw = np.unique(group[order], return_index=True, return_inverse=True)
        places = shuffler(chance[order], correct[order]).permutation(len(first))
        places = places[first.argsort().argsort()]
        return cls(chance[order], correct[order], places[draw], len(first), most)

    def _passes(self, size: Floats, right: Floats, share: float, budget: float) -> bool:
        # Large groups hint at others that are unseen. So stakes that allow for one of them being
        # mostly wrong must win too, which can only refuse.
        large = np.floor(_MOSTLY * size[_MOSTLY * size >= self.most + 1])
        limits = [self.most, *np.sort(large)[-_GIANTS - 1 : -_GIANTS].astype(int).tolist()]
        return all(_wins(size, right, share, most, budget) for most in limits)

    def _reaching(self, thresholds: Floats) -> Ints:
        return np.searchsorted(-self.chance, -thresholds, "right")

    def _count(self, tags: int, weights: Bools | None = None) -> Floats:
        """Sum over each draw's share of the first so many tags."""
        weights = None if weights is None else weights[:tags]
        return np.bincount(self.draw[:tags], weights, self.draws).astype(float)


class Precision(_Tags):
    """Of the tags that reach a threshold, enough are `correct`.

    Shares of the budget enter at several thresholds, and go down while tests pass, as in
    `sequence.py`.
    """

    def threshold(self, accuracy: float, level: float) -> float:
        """Return the lowest threshold that passes, or infinity."""
        threshold, held, passed = math.inf, 0, -1
        reaching = self._reaching(THRESHOLDS[least_sure(accuracy) <= THRESHOLDS])
        starts, entered = _starts(accuracy, 1 - level), list[float]()
        for at, tags in enumerate(reaching.tolist()):
            if at in starts:
                entered, held = [*entered, starts[at]], held + 1
            if not held:
                continue
            if tags != passed:
                size, right = self._count(tags), self._count(tags, self.correct)
                # Stakes depend on the budget, so a test must also pass with any larger one that
                # it could have held.
                budgets = np.cumsum(entered[::-1])[held - 1 :]
                if not all(self._passes(size, right, accuracy, b) for b in budgets):
                    held, passed = 0, -1
                    continue
            threshold, passed = float(THRESHOLDS[at]), tags
        return threshold

    def rows_lacking(self, rows: int, accuracy: float, level: float) -> int | None:
        tags = np.unique(self._reaching(THRESHOLDS))
        tags = tags[tags > 0]
        is_first = np.zeros(len(self.draw), bool)
        is_first[np.unique(self.draw, return_index=True)[1]] = True
        draws = is_first.cumsum()[tags - 1] / _COST_OF_BETTING
        return rows_lacking(self.correct.cumsum()[tags - 1] / tags, draws, rows, accuracy, level)


class Recall(_Tags):
    """Of these true tags, enough reach a threshold.

    Recall only falls as the threshold rises, so the whole budget goes up from the lowest one.
    """

    def threshold(self, recall: float, level: float) -> float:
        """Return the highest threshold that passes, or infinity."""
        threshold, passed, size = math.inf, -1, self._count(len(self.chance))
        for at, tags in reversed(list(enumerate(self._reaching(THRESHOLDS).tolist()))):
            if tags != passed and not self._passes(size, self._count(tags), recall, 1 - level):
                break
            threshold, passed = float(THRESHOLDS[at]), tags
        return threshold

    def rows_lacking(self, rows: int, recall: float, level: float) -> int | None:
        """Estimate how many more rows would bring enough true tags, with room for bad luck."""
        found = float(np.mean(self.chance > 0)) if self.draws else 1.0
        if found <= recall:
            return None
        gain = _BOLDEST_BET * (found - recall) / (recall * self.most)
        needed = -math.log(1 - level) / math.log1p(gain) * (1 - recall) / (found - recall)
        have = np.minimum(np.bincount(self.draw), self.most).sum()
        lacking = max(needed - have, have / 4)
        return math.ceil(float(f"{(lacking + 2 * lacking**0.5) * rows / max(have, 0.5):.2g}"))


def shuffler(*content: Array) -> np.random.Generator:
    """Seed by what is to be shuffled. One seed for all sorted rows would give all the same luck."""
    return np.random.default_rng([zlib.crc32(part.astype(np.float32).data) for part in content])


def least_sure(precision: float) -> float:
    """Return the lowest threshold to try. Surer tags could carry tags that are mostly wrong."""
    return precision / 2


def _starts(accuracy: float, budget: float) -> dict[int, float]:
    """Return the budget that enters at each place in `THRESHOLDS`."""
    chances = np.array([accuracy + (1 - accuracy) / 3, *_OTHER_STARTS])
    trusting, *others = np.searchsorted(-THRESHOLDS, -chances).tolist()
    starts = dict.fromkeys(others, budget * (1 - _TRUSTING_SHARE) / len(others))
    return starts | {trusting: budget * _TRUSTING_SHARE}


@kernel
def _wins(size: Floats, right: Floats, share: float, most: int, budget: float) -> bool:
    """Whether betting on each draw in turn takes the wealth from `budget` to 1."""
    left, wealth = np.count_nonzero(size), budget
    seen, tags, squares = 1.0, 1.0, share * (1 - share)
    for draw in range(len(size)):
        if not size[draw]:
            continue
        # Where draws are groups of rows, they are larger than `most` as a rule.
        usual = max(most, 3 * tags / seen - 2)
        spread = left * max(squares, share * (1 - share) * tags) / seen
        stake = min(math.sqrt(-2 * math.log(wealth) / spread), _BOLDEST_BET / (share * usual))
        gain = min(right[draw] - share * size[draw], (1 - share) * usual)
        wealth *= 1 + stake * gain
        if not 0 < wealth < 1:
            return wealth >= 1
        left, seen = left - 1, seen + 1
        tags, squares = tags + min(size[draw], 3 * usual), squares + gain**2
    return False
