"""The most probable label sets, exactly, when labels are independent."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Floats, Ints, kernel
from calibrant.errors import DataError, SettingError
from calibrant.labels.sets import Sets, sets_from

_BLOCK = 16  # Of values that one vector instruction compares.
_ONE = np.uint64(1)  # Unsigned indices spare Numba a test for negative ones.


@dataclass
class Candidates:
    """Several sets for each row, with a score each. Row i has `offsets[i]:offsets[i + 1]`."""

    sets: Sets
    scores: Floats
    offsets: Ints

    @classmethod
    def joined(cls, parts: Sequence[Candidates]) -> Candidates:
        counts = np.concatenate([np.diff(part.offsets) for part in parts])
        sets = sparse.vstack([part.sets for part in parts], format="csr")
        return cls(sets, np.concatenate([part.scores for part in parts]), np.r_[0, counts.cumsum()])

    @property
    def rows(self) -> Ints:
        """The row that each candidate belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def head(self, rows: int) -> Candidates:
        stop = self.offsets[rows]
        return Candidates(self.sets[:stop], self.scores[:stop], self.offsets[: rows + 1])

    def ranked(self) -> Ints:
        """Order each row's candidates by falling score. Ties keep their order."""
        return np.lexsort((-self.scores, self.rows))

    def best(self) -> Ints:
        """The position of each row's best candidate."""
        return _best(self.scores, self.offsets)

    def listed(self, k: int) -> list[list[tuple[tuple[int, ...], float]]]:
        """Each row's `k` best candidates, as (labels, score)."""
        order, labels, ends = self.ranked(), self.sets.indices, self.sets.indptr
        return [
            [
                (tuple(labels[ends[i] : ends[i + 1]].tolist()), float(self.scores[i]))
                for i in order[start:stop][:k]
            ]
            for start, stop in zip(self.offsets[:-1], self.offsets[1:], strict=True)
        ]


def top_sets(probabilities: ArrayLike, k: int = 10) -> list[Any]:
    """Return the `k` most probable sets as (labels, probability), best first.

    Give one row of per-label probabilities, or (rows, labels) to get a list for each row.
    Sets of probability 0 are left out, so there may be fewer than `k`.

    >>> [(labels, round(chance, 2)) for labels, chance in top_sets([0.9, 0.4], k=3)]
    [((0,), 0.54), ((0, 1), 0.36), ((), 0.06)]
    """
    if k < 1:
        raise SettingError(f"k is {k}, but must be at least 1.")
    found = search(logit(check_probabilities(np.atleast_2d(probabilities))), k).listed(k)
    return found[0] if np.ndim(probabilities) == 1 else found


def check_probabilities(values: ArrayLike, names: Sequence[str] = ()) -> Floats:
    """Return (rows, labels) probabilities in float64, or name the first that is none."""
    probabilities = np.asarray(values, np.float64)
    if probabilities.ndim != 2:
        raise DataError(f"Probabilities must have shape (rows, labels), not {probabilities.shape}.")
    wrong = np.argwhere(~((probabilities >= 0) & (probabilities <= 1)))
    if len(wrong):
        row, column = wrong[0]
        raise DataError(
            f"Row {row + 1}, column {names[column] if names else column + 1}: "
            f"{probabilities[row, column]} is not a probability. Give numbers from 0 to 1, with no "
            "NaN, and percentages as 87% or 0.87. Train with --scores logits or --scores "
            "log-probabilities if that is what they are."
        )
    return probabilities


def search(logits: Floats, k: int) -> Candidates:
    """Return each row's `k` most probable sets, best first, with their probabilities as scores."""
    offsets, ends, labels, log_probabilities = search_rows(np.ascontiguousarray(logits), k)
    return Candidates(sets_from(ends, labels, logits.shape[1]), np.exp(log_probabilities), offsets)


def likeliest(scores: Floats, k: int) -> sparse.csr_array:
    """Return each row's `k` largest scores as a sparse matrix."""
    if k < scores.shape[1]:
        labels = np.sort(np.argpartition(-scores, k, axis=1)[:, :k], axis=1)
    else:
        labels = np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
    return scattered(np.take_along_axis(scores, labels, axis=1), labels, scores.shape[1])


def scattered(scores: Floats, labels: Ints, width: int) -> sparse.csr_array:
    """Return a sparse matrix with `scores[row, i]` in the column `labels[row, i]`."""
    offsets = np.arange(len(labels) + 1) * labels.shape[1]
    return sparse.csr_array((scores.ravel(), labels.ravel(), offsets), (len(labels), width))


@kernel
def search_rows(logits: Floats, k: int) -> tuple[Ints, Ints, Ints, Floats]:
    """The arrays behind `search`: offsets of rows, offsets of sets, labels and log probabilities.

    Any set is the best one with some labels flipped, and a flip costs |logit|. So this lists the
    k smallest subset sums of the costs. With the costs sorted, each subset has two successors:
    add the next flip, or trade the last flip for it. That reaches every subset once, in order.
    """
    offsets, ends = np.zeros(len(logits) + 1, np.int64), [0]
    labels, log_probabilities = np.empty(0, np.int32), [0.0 for _ in range(0)]
    involved, heap = np.empty(logits.shape[1] + 1, np.int32), [(0.0, -1, -1)]
    # A subset is a chain: its last flip, and the subset before that one.
    last, before, cost = np.zeros(k, np.int64), np.zeros(k, np.int64), np.zeros(k)
    nearness, chosen = np.empty(logits.shape[1]), np.empty(logits.shape[1], np.bool_)
    for row, scores in enumerate(logits):
        for label, score in enumerate(scores):
            nearness[label], chosen[label] = -abs(score), score >= 0
        flips = largest(nearness, k - 1)
        furthest = nearness[flips[-1]] if len(flips) else 0.0
        count = found = 0
        for label in range(len(chosen)):
            involved[count] = label
            count += chosen[label] | (nearness[label] >= furthest)
        top = -log_partition(nearness)
        heap.clear()
        heap.append((0.0, -1, -1))
        while heap and found < k:
            cost[found], last[found], before[found] = heapq.heappop(heap)
            _flip(chosen, flips, last, before, found)
            end = ends[-1]
            if end + count >= len(labels):
                labels = np.concatenate((labels, np.empty(end + count + 1, np.int32)))
            for at in range(count):
                labels[np.uint64(end)] = involved[at]
                end += chosen[np.uint32(involved[at])]
            _flip(chosen, flips, last, before, found)
            ends.append(end)
            log_probabilities.append(top - cost[found])
            following = last[found] + 1
            if following < len(flips) and nearness[flips[following]] > -np.inf:
                price = -nearness[flips[following]]
                heapq.heappush(heap, (cost[found] + price, following, found))
                if found:
                    heapq.heappush(heap, (cost[before[found]] + price, following, before[found]))
            found += 1
        offsets[row + 1] = offsets[row] + found
    return offsets, np.array(ends), labels[: ends[-1]], np.array(log_probabilities)


@kernel
def _flip(chosen: Any, flips: Ints, last: Ints, before: Ints, subset: int) -> None:
    while subset > 0:
        chosen[flips[last[subset]]] ^= True
        subset = before[subset]


@kernel
def log_partition(logits: Floats) -> float:
    """Σ log(1 + e^logit): subtract it from the sum of a set's logits to get its log probability."""
    total, product = 0.0, 1.0
    for value in logits:
        total += max(value, 0.0)
        product *= 1.0 + np.exp(-abs(value))
        if product > 1e200:
            total, product = total + np.log(product), 1.0
    return float(total + np.log(product))


@kernel
def largest(values: Floats, k: int) -> Ints:
    """Return the positions of the `k` largest values, largest first. Ties keep their order."""
    k = min(k, len(values))
    positions, kept, count = np.empty(k, np.int64), np.empty(k, values.dtype), 0
    if not k:
        return positions
    long = len(values) >= 4 * (k + _BLOCK)
    contenders = _contenders(values, k) if long else positions
    for at in range(len(contenders) if long else len(values)):
        position = contenders[at] if long else at
        value = values[np.uint64(position)]
        if count == k and not value > kept[k - 1]:
            continue
        slot, count = np.uint64(min(count, k - 1)), min(count + 1, k)
        while slot and kept[slot - _ONE] < value:
            positions[slot], kept[slot] = positions[slot - _ONE], kept[slot - _ONE]
            slot -= _ONE
        positions[slot], kept[slot] = position, value
    return positions


@kernel
def _contenders(values: Floats, k: int) -> Ints:
    """Return rising positions that include the `k` largest values', and not many more.

    The values are read as a table. At least k reach the k-th largest of its columns' maxima, and
    only the columns whose maxima do need a closer look.
    """
    few = _BLOCK * (2 * k // _BLOCK + 1)
    width = few * max(int(np.sqrt(len(values) / few) / 2), 1)
    maxima = _column_maxima(values, width)
    rivals = _column_maxima(maxima, few)
    floor = rivals.min()
    for value in rivals:
        reached = np.int32(0)
        for other in range(len(rivals)):
            reached = np.int32(reached + (rivals[other] >= value))
        floor = value if (reached >= k) & (value > floor) else floor
    columns, count = np.empty(width + 1, np.uint32), 0
    for column in range(width):
        columns[count] = column
        count += not maxima[column] < floor
    found, size = np.empty(count * (len(values) // width + 1) + 1, np.int64), 0
    for start in range(0, len(values), width):
        for at in range(count):
            position = np.uint64(start + columns[at])
            if position < len(values):
                found[size] = position
                size += not values[position] < floor
    return found[:size]


@kernel
def _column_maxima(values: Floats, width: int) -> Floats:
    maxima = values[:width].copy()
    for start in range(width, len(values), width):
        for column in range(np.uint64(min(width, len(values) - start))):
            value = values[np.uint64(start) + column]
            maxima[column] = value if value > maxima[column] else maxima[column]
    return maxima


@kernel
def largest_in_rows(values: Floats, k: int) -> Ints:
    positions = np.empty((len(values), min(k, values.shape[1])), np.int64)
    for row in range(len(values)):
        for rank, position in enumerate(largest(values[row], k)):
            positions[row, rank] = position
    return positions


@kernel
def _best(scores: Floats, offsets: Ints) -> Ints:
    best = offsets[:-1].copy()
    for row in range(len(best)):
        for candidate in range(offsets[row], offsets[row + 1]):
            if scores[candidate] > scores[best[row]]:
                best[row] = candidate
    return best
