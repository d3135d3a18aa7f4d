"""Compare rows by the runs of two and three tokens that they share, in near-linear time.

Model files hold these hashes, so the recipe must not change without a migration.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Ints, kernel
from calibrant.store import fields, storable

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_ALL = 2**32 - 1

_PROSE_RUNS, _TABLE_RUNS = 256, 48  # It takes more to find a short quote in a long text.
_WIDESPREAD = 8  # A run in this many rows may be a signature or a turn of phrase.
_AGREEMENT = 0.25  # Cohen's kappa, of the labels of rows that share a run.
_PROBES = 6
_CANDIDATES = 8

_FEWEST_SHARED = 5  # Four words in a row.
_SENTENCE = 11  # Seven words in a row.
_PROSE_SHARE = 0.4
_TABLE_SHARE = 0.6


@storable("row-sketches")
@dataclass(frozen=True)
class Sketches:
    """Each row's runs as sorted hashes. A long row has only those up to its limit, a fair sample.

    `lengths` counts them with the boilerplate. In `prose`, one row may quote another. Rows of a
    table must be alike from end to end.
    """

    stored = fields.declare(
        offsets=fields.offsets("rows", into="runs", dtype="int64"),
        hashes=fields.array("uint32", "runs"),
        limits=fields.array("uint32", "rows"),
        lengths=fields.array("int32", "rows", low=0),
        prose=bool,
    )

    offsets: Ints
    hashes: Array
    limits: Array
    lengths: Ints
    prose: bool

    @classmethod
    def of(cls, starts: Ints, stops: Ints, tokens: Array, prose: bool) -> Self:
        offsets, hashes, limits = _sketch(
            starts, stops, tokens, _PROSE_RUNS if prose else _TABLE_RUNS
        )
        return cls(offsets, hashes, limits, np.diff(offsets).astype(np.int32), prose)

    def __len__(self) -> int:
        return len(self.limits)

    def without(self, runs: Array) -> Sketches:
        return self._keeping(~_among(self.hashes, runs), self.limits, self.lengths)

    def cut(self, most: int) -> Sketches:
        """Keep at most so many runs of each row."""
        sizes = np.diff(self.offsets)
        long, limits = sizes > most, self.limits.copy()
        limits[long] = self.hashes[self.offsets[:-1][long] + most - 1]
        lengths = (self.lengths * (limits / self.limits)).astype(np.int32)
        return self._keeping(self.hashes <= limits.repeat(sizes), limits, lengths)

    def boilerplate(self, labels: Ints, most_rows: float) -> Array:
        """Return the widespread runs that are no sign of a copy.

        A quoted ticket and a signature look the same, but the rows that share a signature have
        unrelated labels. Those that share a turn of phrase have little else in common.
        """
        runs, starts, counts = _widespread(self._index)
        chance = np.sum((np.bincount(labels) / len(labels)) ** 2)
        agreement = _agreement(self._index, starts, counts, labels)
        idle = (agreement < chance + _AGREEMENT * (1 - chance)) | (counts > most_rows)
        rest = self.without(runs[idle])._parts
        idle[~idle] = ~_mostly_alike(self._index, starts[~idle], counts[~idle], rest, self.prose)
        return np.asarray(runs[idle])

    def links(self, others: Sketches | None = None) -> tuple[Ints, Ints]:
        """Return pairs of a row and its near copy, among `others` or else among earlier rows."""
        known = self if others is None else others
        found = _links(self._parts, known._parts, known._index, self.prose, others is None)
        return found[:, 0], found[:, 1]

    def _keeping(self, kept: Bools, limits: Array, lengths: Ints) -> Sketches:
        places = np.flatnonzero(kept)
        offsets = np.searchsorted(places, self.offsets)
        return Sketches(offsets, self.hashes[places], limits, lengths, self.prose)

    @property
    def _parts(self) -> tuple[Array, ...]:
        return self.offsets, self.hashes, self.limits, self.lengths

    @cached_property
    def _index(self) -> Array:
        """Each hash with its row in one number, sorted, so that a run's rows lie together."""
        rows = np.arange(len(self), dtype=np.uint64).repeat(np.diff(self.offsets))
        return np.sort(self.hashes.astype(np.uint64) << _HALF | rows)


def _among(hashes: Array, wanted: Array) -> Bools:
    """Like `np.isin` for sorted `wanted`, but a table of leading bits rules most out at once."""
    possible = np.zeros(1 << 22, bool)
    possible[wanted >> 10] = True
    found = possible[hashes >> 10]
    suspects = hashes[found]
    found[found] = wanted[np.searchsorted(wanted, suspects) % max(len(wanted), 1)] == suspects
    return np.asarray(found)


def _widespread(index: Array) -> tuple[Array, Ints, Ints]:
    """Return the runs that many rows have, with their starts and lengths in `index`."""
    runs = (index >> _HALF).astype(np.uint32)
    bounds = np.flatnonzero(np.r_[True, runs[1:] != runs[:-1], True])
    wide = np.flatnonzero(np.diff(bounds) >= _WIDESPREAD)
    return runs[bounds[wide]], bounds[wide], bounds[wide + 1] - bounds[wide]


@kernel
def _sketch(starts: Ints, stops: Ints, tokens: Array, most: int) -> tuple[Ints, Array, Array]:
    offsets, limits = np.zeros(len(starts) + 1, np.int64), np.empty(len(starts), np.uint32)
    hashes = np.empty(len(starts) * 2 + 2 * len(tokens), np.uint32)
    for row in range(len(starts)):
        first = stop = offsets[row]
        # Sampling by the hash keeps the same runs in every row that has them.
        share = min(1.0, most / (2 * (stops[row] - starts[row]) + 1))
        limit = limits[row] = int(_ALL * share)
        for start in range(starts[row], stops[row] - 1):
            run = tokens[start] * _MIXER
            for end in range(start + 1, min(start + 3, stops[row])):
                run = (run ^ tokens[end]) * _MIXER
                if run >> _HALF <= limit:
                    stop = _insert(hashes, first, stop, run >> _HALF)
        offsets[row + 1] = stop
    return offsets, hashes[: offsets[-1]].copy(), limits


@kernel
def _insert(hashes: Array, first: int, stop: int, value: int) -> int:
    """Add a value to the sorted `hashes[first:stop]` unless it is there. Return the new end."""
    at = first + np.searchsorted(hashes[first:stop], value)
    if at < stop and hashes[at] == value:
        return stop
    for place in range(stop, at, -1):
        hashes[place] = hashes[place - 1]
    hashes[at] = value
    return stop + 1


@kernel
def _row_at(index: Array, place: int) -> int:
    return int(np.int64(index[place] & np.uint64(_ALL)))


@kernel
def _agreement(index: Array, starts: Ints, counts: Ints, labels: Ints) -> Array:
    """Return, for each stretch of `index`, the chance that two of its rows have equal labels."""
    seen, shares = np.zeros(len(labels), np.int64), np.zeros(len(starts))
    for run in range(len(starts)):
        for place in range(starts[run], starts[run] + counts[run]):
            label = labels[_row_at(index, place)]
            shares[run] += 2 * seen[label] / (counts[run] * (counts[run] - 1))
            seen[label] += 1
        for place in range(starts[run], starts[run] + counts[run]):
            seen[labels[_row_at(index, place)]] = 0
    return shares


@kernel
def _mostly_alike(
    index: Array, starts: Ints, counts: Ints, rows: tuple[Array, ...], prose: bool
) -> Bools:
    """Return, for each stretch of `index`, whether most of its rows are near its first.

    They must also share the same part of it. With a tiny vocabulary, each shares another.
    """
    offsets, hashes, limits = rows[0], rows[1], rows[2]
    found = np.empty(len(starts), np.bool_)
    for run in range(len(starts)):
        first, alike = _row_at(index, starts[run]), 0
        own = hashes[offsets[first] : offsets[first + 1]]
        lacking = np.zeros(len(own), np.int64)
        for probe in range(1, _PROBES + 1):
            other = _row_at(index, starts[run] + probe * (counts[run] - 1) // _PROBES)
            alike += _near(rows, first, rows, other, prose)
            theirs = hashes[offsets[other] : offsets[other + 1]]
            for place in range(np.searchsorted(own, limits[other], "right")):
                at = np.searchsorted(theirs, own[place])
                lacking[place] += at == len(theirs) or theirs[at] != own[place]
        found[run] = 2 * alike >= _PROBES and np.sum(lacking <= 1) >= _PROSE_SHARE * len(own)
    return found


@kernel
def _links(
    rows: tuple[Array, ...], known: tuple[Array, ...], index: Array, prose: bool, earlier: bool
) -> Ints:
    offsets, hashes = rows[0], rows[1]
    # Hashes are spread evenly enough for their leading bits to say where to look.
    shift = np.uint64(max(12, 33 - int(np.log2(len(index) + 2))))
    directory = np.zeros((_ALL >> np.int64(shift)) + 2, np.int64)
    for entry in index:
        directory[np.int64(entry >> _HALF >> shift) + 1] += 1
    directory = directory.cumsum()

    hits, met = np.zeros(len(known[2]), np.int32), np.empty(len(known[2]), np.int64)
    found, links = np.empty(((len(offsets) - 1) * _CANDIDATES, 2), np.int64), 0
    for row in range(len(offsets) - 1):
        count = 0
        for run in hashes[offsets[row] : offsets[row + 1]]:
            bucket, lowest = np.int64(np.uint64(run) >> shift), np.uint64(run) << _HALF
            start, stop = directory[bucket], directory[bucket + 1]
            start += np.searchsorted(index[start:stop], lowest)
            # Only a run's first rows are met, which bounds the work. All its rows meet them.
            for place in range(start, min(start + _WIDESPREAD, stop)):
                other = _row_at(index, place)
                if index[place] >> _HALF != run or (earlier and other >= row):
                    break
                hits[other] += 1
                if hits[other] == 1:
                    met[count] = other
                    count += 1
        for _ in range(min(count, _CANDIDATES)):
            best = met[0]
            for other in met[:count]:
                best = other if hits[other] > hits[best] else best
            if hits[best] < 2:
                break
            hits[best] = 0
            if _near(rows, row, known, best, prose):
                found[links, 0], found[links, 1] = row, best
                links += 1
        for other in met[:count]:
            hits[other] = 0
    return found[:links].copy()


@kernel
def _near(
    rows: tuple[Array, ...], row: int, known: tuple[Array, ...], other: int, prose: bool
) -> bool:
    limit = min(rows[2][row], known[2][other])
    ours = rows[1][rows[0][row] : rows[0][row + 1]]
    theirs = known[1][known[0][other] : known[0][other + 1]]
    ours = ours[: np.searchsorted(ours, limit, "right")]
    theirs = theirs[: np.searchsorted(theirs, limit, "right")]
    shared = left = right = 0
    while left < len(ours) and right < len(theirs):
        a, b = ours[left], theirs[right]
        shared, left, right = shared + (a == b), left + (a <= b), right + (b <= a)
    shorter, longer = min(len(ours), len(theirs)), max(len(ours), len(theirs))
    if shared < _FEWEST_SHARED:
        return False
    if not prose:
        length = rows[3][row] * (limit / rows[2][row])
        return bool(shared >= _TABLE_SHARE * longer and 3 * shared >= length)
    quotes_a_sentence = shared * (_ALL / limit) >= _SENTENCE and shared >= _PROSE_SHARE * shorter
    return bool(quotes_a_sentence or shared == shorter or shared >= _PROSE_SHARE * longer)
