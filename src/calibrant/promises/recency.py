"""Certify dated rows so that the promise holds for new rows that are like the latest.

This is a set of precautions and no proof: a change in the last few rows cannot be seen.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration import Certificate
from calibrant.promises.outcomes import MarkedRows

_LAST_SHARES = (1 / 2, 1 / 4, 1 / 8)
_RAISES = (1 / 3, 2 / 3)  # Of the way from the promised share to 1.
_FEWEST = 8
_SPOILED = 0.7  # The change to look for: so many of the allowed mistakes more, on any row alike.
_SHUFFLES, _BY_CHANCE = 200, 0.08


def certify_latest(
    outcomes: MarkedRows, times: Floats, accuracy: float, level: float, earlier: Certificate | None
) -> tuple[Certificate, Bools]:
    """Return a certificate, and the rows that still count: after a change, only those since.

    Slow drift is met by the strictest threshold that all rows or their last half, quarter or
    eighth support. It is raised further until the last quarter and half keep the promise with
    some room to spare. If that cannot be done, they too count as changed.
    """
    times, rows = np.nan_to_num(times, nan=-np.inf), np.ones(len(times), bool)
    while True:
        some, their_times = outcomes[rows], times[rows]
        found = _strictest(some, their_times, accuracy, level)
        if not (relied_on := _relied_on(some, found, earlier)):
            return found, rows
        marks = _Marks.of(some, their_times, relied_on)
        if (since := marks.changed_since()) is None:
            if (since := marks.short_since()) is None:
                return found, rows
            if raised := _raised(some, their_times, found):
                return raised, rows
        rows = times >= since


def _strictest(outcomes: MarkedRows, times: Floats, accuracy: float, level: float) -> Certificate:
    found = outcomes.certify(accuracy, level)
    for share in _LAST_SHARES if found.certified else ():
        later = times >= np.quantile(times, 1 - share, method="lower")
        if not outcomes.held_back[later].all():
            theirs = outcomes[later].certify(accuracy, level)
            if theirs.certified and theirs.stricter_than(found):
                found = theirs
    return found


def _raised(outcomes: MarkedRows, times: Floats, found: Certificate) -> Certificate | None:
    """Whatever is certified for a higher share also keeps the promise of a lower one."""
    for step in _RAISES if found.certified else ():
        higher = outcomes.certify(found.accuracy + step * (1 - found.accuracy), found.level)
        if higher.certified and higher.stricter_than(found):
            raised = replace(higher, accuracy=found.accuracy)
            if _Marks.of(outcomes, times, raised).short_since() is None:
                return raised
    return None


def _relied_on(
    outcomes: MarkedRows, found: Certificate, earlier: Certificate | None
) -> Certificate | None:
    """Return what the user would rely on: the new promise, the earlier one, or one to suggest."""
    if found.certified:
        return found
    if earlier or not found.reachable_accuracy:
        return earlier
    return outcomes.certify(found.reachable_accuracy, found.level)


@dataclass(frozen=True)
class _Marks:
    """What a certificate counts, latest first and one of each group.

    A change is looked for after each of the first `sizes` of them.
    """

    times: Floats
    wrong: Bools
    sureness: Floats
    sizes: Ints
    allowed: float

    @classmethod
    def of(cls, outcomes: MarkedRows, times: Floats, certificate: Certificate) -> Self:
        rows, correct, sureness = outcomes.marks(certificate)
        order = np.argsort(-times[rows], kind="stable")
        if outcomes.groups is not None:
            order = order[np.sort(np.unique(outcomes.groups[rows[order]], return_index=True)[1])]
        times = times[rows[order]]
        sizes = np.unique(np.searchsorted(-times, -times[_FEWEST - 1 : len(order) // 2], "right"))
        sizes = sizes[sizes < len(order)]
        return cls(times, ~correct[order], sureness[order], sizes, 1 - certificate.accuracy)

    def changed_since(self) -> float | None:
        """Return the time from which mistakes are more common than shuffled times would make them.

        Each is weighed by its likelihood ratio, so one among the surest rows says the most.
        """
        if not len(self.sizes):
            return None
        spoiled, usual = _SPOILED * self.allowed, self._usual_chances()
        more = spoiled * np.where(self.wrong, (1 - usual) / usual, -1)
        ratios, random = np.log1p(more), np.random.default_rng(0)
        found = ratios.cumsum()[self.sizes - 1]
        shuffled = (random.permutation(ratios).cumsum()[self.sizes - 1] for _ in range(_SHUFFLES))
        by_chance = np.mean([sums.max() >= found.max() for sums in shuffled])
        if found.max() <= 0 or by_chance >= _BY_CHANCE:
            return None
        return float(self.times[self.sizes[found.argmax()] - 1])

    def short_since(self) -> float | None:
        """Return the time from which a quarter or more do not clearly keep the promise."""
        sizes = self.sizes[4 * self.sizes >= len(self.wrong)]
        allowed = self.allowed * sizes
        excess = (self.wrong.cumsum()[sizes - 1] - allowed) / np.sqrt(allowed)
        return float(self.times[sizes[excess.argmax()] - 1]) if (excess > -1).any() else None

    def _usual_chances(self) -> Floats:
        """Return each one's chance of a mistake, which rises as the sureness falls."""
        from scipy.optimize import isotonic_regression

        _, step, counts = np.unique(-self.sureness, return_inverse=True, return_counts=True)
        mistakes = np.bincount(step, self.wrong)
        mistakes[0] += 0.5  # so that no chance is 0
        return np.asarray(isotonic_regression(mistakes / counts, weights=counts).x[step])
