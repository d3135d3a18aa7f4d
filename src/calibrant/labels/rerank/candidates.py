"""Propose a few dozen sets for each row, from every source that might hold the true one."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.rerank.evidence import Evidence
from calibrant.labels.search import Candidates, largest, largest_in_rows, search_rows
from calibrant.labels.sets import key_of, sets_from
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
        sets.sort_indices()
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
    picks = np.empty((len(logits), min(k, len(priors))), np.int64)
    totals = np.empty_like(priors)
    for row, scores in enumerate(logits):
        for known in range(len(priors)):
            total = priors[known]
            for entry in range(np.uint64(ends[known]), np.uint64(ends[known + 1])):
                total += scores[np.uint32(labels[entry])]
            totals[known] = total
        for rank, known in enumerate(largest(totals, k)):
            picks[row, rank] = known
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
    offsets = np.zeros(len(picks) + 1, np.int64)
    ends, labels = [np.int32(0)], [np.int32(0) for _ in range(0)]
    for row in range(len(picks)):
        offered = [
            searched_labels[searched_ends[found] : searched_ends[found + 1]]
            for found in range(searched_offsets[row], searched_offsets[row + 1])
        ]
        for known in picks[row]:
            offered.append(known_labels[known_ends[known] : known_ends[known + 1]])
        for size in prefixes:
            offered.append(rankings[row, :size])
        seen = [np.uint64(0) for _ in range(0)]
        for members in offered:
            key = key_of(members)
            if key not in seen:
                seen.append(key)
                for label in members:
                    labels.append(label)
                ends.append(np.int32(len(labels)))
        offsets[row + 1] = len(ends) - 1
    return offsets, np.array(ends), np.array(labels)
