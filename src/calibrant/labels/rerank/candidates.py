"""Propose a few dozen sets for each row, from every source that might hold the true one."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Array, Floats, Ints, kernel
from calibrant.labels.rerank.evidence import Evidence
from calibrant.labels.scorers.linear.lanes import LANES, load, spread, store
from calibrant.labels.search import Candidates, largest, largest_in_rows, search_rows
from calibrant.labels.sets import scramble, sets_from
from calibrant.store import fields, storable

_SOME = fields.integer(1, 1000)


@storable("proposer")
@dataclass
class Proposer:
    """How many candidates each source offers."""

    stored = fields.declare(
        searched=_SOME,
        likely_known=_SOME,
        scanned_known=fields.integer(1),
        count_weight=float,
        by_whole_set=_SOME,
        by_neighbour=_SOME,
        longest_prefix=_SOME,
    )

    searched: int = 14  # The most probable sets, if labels were independent.
    likely_known: int = 12  # The most probable training sets,
    scanned_known: int = 3000  # among so many of the commonest,
    count_weight: float = 0.5  # with this weight on the logarithm of their counts.
    by_whole_set: int = 6  # The training sets whose own models score best.
    by_neighbour: int = 4  # The sets of the nearest rows.
    longest_prefix: int = 4  # The top labels, cut after each size up to this.

    def __call__(self, evidence: Evidence, more_sizes: tuple[int, ...] = ()) -> Candidates:
        """Return distinct sets of columns, not yet scored. A row's first is the likeliest."""
        known, logits, listing = evidence.known.sets, evidence.logits, evidence.listing
        if listing.labels is None:
            picks = self._known_sets(evidence)
        else:
            # Only the neighbours' sets are tried, and of those what is on the shortlist.
            nearest = evidence.neighbour_sets[:, : self.by_neighbour + self.by_whole_set]
            picks = np.arange(nearest.size).reshape(nearest.shape)
            known = listing.in_columns(known[nearest.ravel()], picks.ravel() // nearest.shape[1])
        searched = search_rows(logits, self.searched)[:3]
        prefixes = np.array([*range(1, self.longest_prefix + 1), *more_sizes])
        rankings = largest_in_rows(logits, prefixes.max()).astype(np.int32)
        offsets, ends, labels = _merge(
            *searched, picks, known.indptr, known.indices, rankings, prefixes
        )
        sets = sets_from(ends, labels, logits.shape[1])
        return Candidates(sets, np.zeros(len(ends) - 1), offsets)

    def _known_sets(self, evidence: Evidence) -> Ints:
        """Return (rows, picks): positions among the training sets."""
        counts, sets = evidence.known.counts[: self.scanned_known], evidence.known.sets
        known = (sets.indptr, sets.indices, (self.count_weight * np.log(counts)).astype(np.float32))
        return np.hstack(
            [
                _likely_known(evidence.logits, *known, self.likely_known),
                largest_in_rows(evidence.set_logits, self.by_whole_set),
                evidence.neighbour_sets[:, : self.by_neighbour],
                *(_likely_known(source, *known, 2) for source in evidence.sources),
            ]
        )


@kernel
def _likely_known(logits: Floats, ends: Ints, labels: Ints, priors: Floats, k: int) -> Ints:
    """A set's labels are read once for LANES rows."""
    picks = np.empty((len(logits), min(k, len(priors))), np.int64)
    scores, totals = (
        np.zeros((logits.shape[1], LANES), np.float32),
        np.empty((len(priors), LANES), np.float32),
    )
    own = np.empty_like(priors)
    for first in range(0, len(logits), LANES):
        count = min(LANES, len(logits) - first)
        for lane in range(count):
            for label in range(len(scores)):
                scores[label, lane] = logits[first + lane, label]
        for known in range(len(priors)):
            total = spread(priors[known])
            for entry in range(ends[known], ends[known + 1]):
                total += load(scores, labels[entry])
            store(totals, known, total)
        for lane in range(count):
            for known in range(len(own)):
                own[known] = totals[known, lane]
            for rank, known in enumerate(largest(own, k)):
                picks[first + lane, rank] = known
    return picks


@kernel
def _merge(
    searched_offsets: Ints,
    searched_ends: Ints,
    searched_labels: Ints,
    picks: Ints,
    known_ends: Ints,
    known_labels: Ints,
    rankings: Ints,
    prefixes: Ints,
) -> tuple[Ints, Ints, Ints]:
    """Return the offsets of rows, the offsets of sets, and each set's labels in order."""
    most = len(searched_ends) + picks.size + len(picks) * len(prefixes)
    room = len(searched_labels) + len(picks) * prefixes.sum()
    for known in picks.ravel():
        room += known_ends[known + 1] - known_ends[known]
    offsets, ends = np.zeros(len(picks) + 1, np.int64), np.zeros(most + 1, np.int32)
    labels, seen, count = np.empty(room, np.int32), np.empty(most, np.uint64), 0
    ranked, width = rankings.ravel(), rankings.shape[1]
    for row in range(len(picks)):
        first = count
        for found in range(searched_offsets[row], searched_offsets[row + 1]):
            start, stop = searched_ends[found], searched_ends[found + 1]
            count = _offer(searched_labels, start, stop, labels, ends, seen, first, count)
        for pick in range(picks.shape[1]):
            start, stop = known_ends[picks[row, pick]], known_ends[picks[row, pick] + 1]
            count = _offer(known_labels, start, stop, labels, ends, seen, first, count)
        for size in prefixes:
            start, stop = row * width, row * width + min(size, width)
            count = _offer(ranked, start, stop, labels, ends, seen, first, count)
        offsets[row + 1] = count
    return offsets, ends[: count + 1], labels[: ends[count]]


@kernel
def _offer(
    source: Ints,
    start: int,
    stop: int,
    labels: Ints,
    ends: Ints,
    seen: Array,
    first: int,
    count: int,
) -> int:
    """Add `source[start:stop]` as set number `count`, unless one since `first` is the same."""
    key, end = np.uint64(0), ends[count]
    for entry in range(start, stop):
        label, place = source[entry], end
        while place > ends[count] and labels[place - 1] > label:
            labels[place], place = labels[place - 1], place - 1
        labels[place], end, key = label, end + 1, key + scramble(label)
    seen[count], ends[count + 1], repeats = key, end, 0
    for earlier in range(np.uint64(first), np.uint64(count)):
        repeats += seen[earlier] == key
    return count + (repeats == 0)
