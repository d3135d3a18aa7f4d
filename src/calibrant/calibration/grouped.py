"""Exact tests of thresholds for rows that come in groups.

No test can speak for groups of any size, since a huge one may yet be unseen. So each group's weight
is capped, and the promise is proved for those weights, in one of two ways:

- Copies, whose confidences are alike, weigh as one row. One of each group is drawn at random. Those
  are independent rows, and get the binomial tests of `sequence.py` at their full power.
- Parts of a whole, such as an image's triplets, each add evidence, and get a betting test.

A cap must not hide large groups that are wrong. So a threshold also has to pass a binomial test of
all rows at their full weight, counted as the fewer independent rows that they are worth. That test
is approximate, but it can only refuse. It is why very unequal groups accept little: they are worth
few rows, and any laxer test lets through worlds in which the large groups are the wrong ones.
"""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration.sequence import (
    RANK_STARTS,
    TRUSTING_SHARE,
    Ranking,
    p_values,
    trusting_start,
)
from calibrant.calibration.tally import Tally, tallies

_THRESHOLDS = 100
_KEPT_BY_THINNING = 0.6
_GIANTS = 2
_PILOT_SHARE = 0.1
_CAPPED_SHARE = 0.02
_BOLDEST_BET = 0.8  # The most that one group can lose of the wealth.
_COST_OF_BETTING = 2.0  # About so many times the rows that a binomial test would need.


class ThresholdTest(Protocol):
    def lowest_threshold(self, accuracy: float, level: float) -> float:
        """Return the lowest threshold that passes, or infinity."""

    def prospects(self) -> tuple[Floats, Floats]:
        """Return some thresholds' accuracy, and how many independent rows each rests on."""


def grouped_test(confidence: Floats, correct: Bools, group: Ints) -> ThresholdTest:
    """Choose between the two tests, without looking at what is right. Groups count from 0."""
    random = np.random.default_rng(0)
    # Shuffled from an order that does not depend on the caller's.
    order = np.lexsort((correct, confidence, group))[random.permutation(len(group))]
    drawn = order[np.unique(group[order], return_index=True)[1]]
    sure = confidence >= np.quantile(confidence, 0.75)
    if sure[drawn].sum() >= _KEPT_BY_THINNING * len(np.unique(group[sure])):
        return _OneOfEach.of(confidence, correct, group, drawn)
    pilot = random.permutation(len(drawn)) < _PILOT_SHARE * len(drawn)
    return _Bets.of(confidence, correct, group, pilot)


@dataclass(frozen=True)
class _OneOfEach:
    ranking: Ranking
    thresholds: Floats
    everything: list[Tally]

    @classmethod
    def of(cls, confidence: Floats, correct: Bools, group: Ints, drawn: Ints) -> Self:
        ranking = Ranking.of(confidence[drawn], correct[drawn])
        thresholds = np.unique(_spread_over(ranking.confidence, 2 * _THRESHOLDS))[::-1]
        return cls(ranking, thresholds, tallies(confidence, correct, group, thresholds))

    def lowest_threshold(self, accuracy: float, level: float) -> float:
        next_below = np.searchsorted(-self.thresholds, -self.ranking.confidence)
        # The surest rows may by chance hold none of the large groups that the others show to exist.
        usual = self.everything[-1].capped(_giant(self.everything)).typical_size
        doubt = _doubt(self.everything, accuracy, usual)[next_below]
        return self.ranking.lowest_threshold(accuracy, level, doubt)

    def prospects(self) -> tuple[Floats, Floats]:
        return self.ranking.prospects()


@dataclass(frozen=True)
class _Bets:
    """Bet on each group that its accepted rows beat the wanted accuracy.

    If they do not on average, the expected wealth is at most 1, so by Markov's inequality
    1 / wealth is a p-value. Thresholds, starts, caps and stakes all come from a few pilot groups
    that are not bet on. For the others they are fixed in advance, which makes the sequence exact.
    """

    thresholds: Floats
    rank_starts: Ints
    pilot: list[Tally]
    tested: list[Tally]
    everything: list[Tally]
    tested_per_pilot: float

    @classmethod
    def of(cls, confidence: Floats, correct: Bools, group: Ints, is_pilot: Bools) -> Self:
        pilot = is_pilot[group]
        falling = np.sort(confidence[pilot])[::-1]
        even = np.arange(_THRESHOLDS + 1) / _THRESHOLDS
        thresholds = np.union1d(_spread_over(falling, _THRESHOLDS), even)[::-1]
        starts = np.searchsorted(-thresholds, -_spread_over(falling[len(falling) // 50 :]))
        in_pilot, tested, everything = (
            tallies(confidence[rows], correct[rows], group[rows], thresholds)
            for rows in (pilot, ~pilot, slice(None))
        )
        return cls(thresholds, starts, in_pilot, tested, everything, 1 / is_pilot.mean() - 1)

    def lowest_threshold(self, accuracy: float, level: float) -> float:
        entering = np.bincount(self.rank_starts, minlength=len(self.thresholds)) / RANK_STARTS
        entering *= 1 - TRUSTING_SHARE
        entering[np.sum(self.thresholds >= trusting_start(accuracy)) - 1] += TRUSTING_SHARE
        doubt, threshold, budget = _doubt(self.everything, accuracy), math.inf, 0.0
        for at, share in enumerate(entering):
            budget += share * (1 - level)
            if budget > doubt[at] and self._log_wealth(at, accuracy, level) >= -math.log(budget):
                threshold = float(self.thresholds[at])
            else:
                budget = 0.0
        return threshold

    def prospects(self) -> tuple[Floats, Floats]:
        accuracy, draws = _worth(self.everything)
        return accuracy, draws / _COST_OF_BETTING

    def _log_wealth(self, at: int, accuracy: float, level: float) -> float:
        pilot = self.pilot[at]
        cap = pilot.size_after(_CAPPED_SHARE * float(pilot.count.sum()))
        stake = _BOLDEST_BET / (accuracy * cap)
        if pilot.rows:
            # The stake that passes with the smallest lead, if the pilot's variance is right.
            pilot = pilot.capped(cap)
            spread = accuracy * (1 - accuracy) * pilot.rows**2 / pilot.draws()
            spread *= self.tested_per_pilot
            stake = min(stake, math.sqrt(-2 * math.log((1 - level) / 2) / max(spread, 1e-9)))
        tested = self.tested[at].capped(cap)
        return float(tested.count @ np.log1p(stake * (tested.right - accuracy * tested.size)))


def _doubt(everything: list[Tally], accuracy: float, expected_size: float = 1) -> Floats:
    """Return approximate p-values for all rows at their full weight.

    A giant group, such as one template, would drown the others. It is capped unless it falls short.
    """
    cap = _giant(everything)
    cautious = [tally.capped(cap, tally.right >= accuracy * tally.size) for tally in everything]
    return p_values(*_worth(cautious, expected_size), accuracy)


def _giant(everything: list[Tally]) -> float:
    return everything[-1].size_after(_GIANTS)


def _worth(found: list[Tally], expected_size: float = 1) -> tuple[Floats, Floats]:
    accuracy, draws = np.transpose([(t.accuracy, t.draws(expected_size)) for t in found])
    return accuracy, draws


def _spread_over(falling: Floats, count: int = RANK_STARTS) -> Floats:
    """Return the confidences at geometric ranks, from the first to the last."""
    ranks: Ints = np.geomspace(1, len(falling), count).round().astype(int)
    return falling[ranks - 1]
