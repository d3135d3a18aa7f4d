"""Label sets as rows of a sparse 0/1 matrix, and 64-bit keys that make them cheap to compare."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Floats, Ints, kernel
from calibrant.store import fields, storable

Sets: TypeAlias = sparse.csr_array  # noqa: UP040 (a `type` alias could not be called)


def as_sets(indicators: Any) -> Sets:
    """Return a 0/1 matrix, dense or sparse, as int8 CSR with sorted labels and no stored zeros."""
    sets = sparse.csr_array(indicators != 0)
    sets.sort_indices()
    return sets_from(sets.indptr, sets.indices, sets.shape[1])


def sets_from(offsets: Ints, labels: Ints, width: int) -> Sets:
    """Return the sets `labels[offsets[i]:offsets[i + 1]]`."""
    # One index type everywhere means that each kernel is compiled once.
    parts = (
        np.ones(len(labels), np.int8),
        np.asarray(labels, np.int32),
        np.asarray(offsets, np.int32),
    )
    return sparse.csr_array(parts, shape=(len(offsets) - 1, width))


def with_unused_labels(sets: Sets, count: int) -> Sets:
    return sets_from(sets.indptr, sets.indices, sets.shape[1] + count)


def sizes(sets: Sets) -> Ints:
    return np.asarray(np.diff(sets.indptr))


def label_counts(sets: Sets) -> Ints:
    """Return how many of the sets have each label."""
    return np.asarray(sets.sum(axis=0, dtype=int))


def label_shares(sets: Sets) -> Floats:
    """Return about what share of the sets have each label: never quite none or all."""
    return np.asarray((label_counts(sets) + 0.5) / (sets.shape[0] + 1))


def keys(sets: Sets) -> Array:
    """Return one number per set: equal for equal sets, and for others once in 2^64 times."""
    return row_keys(sets.indptr, sets.indices)


@kernel
def scramble(value: Any) -> np.uint64:
    """SplitMix64's output function: a well-spread 64-bit number for each input."""
    mixed = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@kernel
def key_of(members: Array) -> np.uint64:
    """Sum the scrambled members, so that their order does not matter."""
    total = np.uint64(0)
    for member in members:
        total += scramble(member)
    return total


@kernel
def row_keys(offsets: Ints, members: Array) -> Array:
    totals = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(totals)):
        totals[row] = key_of(members[offsets[row] : offsets[row + 1]])
    return totals


def stored_sets(rows: str) -> fields.Kind:
    return fields.csr("int8", rows, "labels", low=1, high=1)


@storable("set-counts")
@dataclass
class SetCounts:
    """The distinct sets of some rows, commonest first, and how often each occurs."""

    sets: Sets
    counts: Ints
    sorted_keys: Array
    positions: Ints

    stored = fields.declare(
        sets=stored_sets("sets"),
        counts=fields.array("int", "sets", low=1),
        sorted_keys=fields.array("uint64", "sets", ascending=True),
        positions=fields.indices("sets", into="sets"),
    )

    @classmethod
    def of(cls, Y: Sets) -> Self:
        sorted_keys, first, counts = np.unique(keys(Y), return_index=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return cls(Y[first[order]], counts[order], sorted_keys, np.argsort(order))

    def find(self, set_keys: Array) -> Ints:
        """Return the position in `sets` of each key, or -1."""
        return _find(self.sorted_keys, self.positions, set_keys)

    def count(self, set_keys: Array) -> Ints:
        found = self.find(set_keys)
        return np.where(found >= 0, self.counts[found], 0)

    def as_if_from(self, share: float) -> Self:
        """Return the counts that a share of the rows would give.

        They round up, so that a set which was seen still counts as seen.
        """
        return replace(self, counts=np.ceil(share * self.counts).astype(self.counts.dtype))

    def check_stored(self, sizes: fields.Sizes) -> None:
        found = keys(self.sets)[self.positions]
        fields.require(np.array_equal(found, self.sorted_keys), "its keys are not its sets'")


@kernel
def _find(sorted_keys: Array, positions: Ints, wanted: Array) -> Ints:
    """Bisect without branches, since on hashes the processor would guess half of them wrong."""
    places, size = np.zeros(len(wanted), np.uint64), len(sorted_keys)
    while size > 1:
        half = size // 2
        for at in range(len(wanted)):
            places[at] += np.uint64(
                half * (sorted_keys[places[at] + np.uint64(half)] <= wanted[at])
            )
        size -= half
    found = np.empty(len(wanted), np.int64)
    for at, place in enumerate(places):
        found[at] = positions[place] if sorted_keys[place] == wanted[at] else -1
    return found
