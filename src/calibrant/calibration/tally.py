"""What each group has above a threshold: how many rows, and how many of them are right."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints


@dataclass(frozen=True)
class Tally:
    """`count[i]` groups have `size[i]` accepted rows, `right[i]` of them right. Sizes rise."""

    size: Floats
    right: Floats
    count: Floats

    @property
    def rows(self) -> float:
        return float(self.count @ self.size)

    @property
    def accuracy(self) -> float:
        return float(self.count @ self.right) / max(self.rows, 1)

    @property
    def typical_size(self) -> float:
        """The size of the average row's group."""
        return float(self.count @ self.size**2) / max(self.rows, 1)

    def draws(self, expected_size: float = 1) -> float:
        """Estimate how many independent rows these are worth.

        Few groups would overstate it, so one more is imagined: as unlike the others as can be, and
        of their typical size. At best, every `expected_size` rows are one draw.
        """
        if not self.rows:
            return 0.0
        accuracy, typical = self.accuracy, max(self.typical_size, expected_size)
        surprise = max(accuracy, 1 - accuracy) ** 2
        grouped = self.count @ (self.right - accuracy * self.size) ** 2 + surprise * typical**2
        independent = self.rows * accuracy * (1 - accuracy) + surprise * typical
        return float(self.rows / np.clip(grouped / independent, expected_size, typical))

    def size_after(self, larger: float) -> float:
        """Return the size of the largest group but for so many."""
        groups = self.count[::-1].cumsum()
        return float(self.size[::-1][groups > larger].max(initial=1))

    def capped(self, cap: float, which: Bools | bool = True) -> Tally:
        """Weigh groups down to at most `cap` rows."""
        weight = np.where(which, np.minimum(cap / self.size, 1), 1)
        return Tally(weight * self.size, weight * self.right, self.count)


def tallies(confidence: Floats, correct: Bools, group: Ints, thresholds: Floats) -> list[Tally]:
    """Return a tally for each of the falling `thresholds`, in one pass down the rows."""
    order = np.argsort(-confidence)
    correct, group, base = correct[order], group[order], len(order) + 1
    # A group's state is its size and number right in one integer. Each row moves it to the next.
    step = base + correct.astype(np.int64)
    after = _running(step, group)
    states, moves = np.unique(np.stack([after, after - step]), return_inverse=True)
    entered, left = moves.reshape(2, -1)
    count, found = np.zeros(len(states)), []
    ends = np.searchsorted(-confidence[order], -thresholds, "right")
    for start, stop in pairwise([0, *ends.tolist()]):
        np.add.at(count, entered[start:stop], 1.0)
        np.subtract.at(count, left[start:stop], 1.0)
        held = np.flatnonzero(count > 0)
        size, right = np.divmod(states[held], base)
        found.append(Tally(size.astype(float), right.astype(float), count[held]))
    return found


def independent_draws(correct: Bools, group: Ints | None) -> float:
    """Estimate how many independent rows these are worth."""
    if group is None:
        return float(len(correct))
    (tally,) = tallies(np.ones(len(correct)), correct, group, np.zeros(1))
    return tally.draws()


def _running(values: Array, group: Ints) -> Array:
    """Return the cumulative sum inside each group."""
    order = np.argsort(group, kind="stable")
    sums = values[order].cumsum()
    before = (sums - values[order])[np.searchsorted(group[order], group[order])]
    running = np.empty_like(sums)
    running[order] = sums - before
    return running
