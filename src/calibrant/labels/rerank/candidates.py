"""Propose a few dozen sets for each row, from every source that might hold the true one."""

import numpy as np

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.rerank.evidence import Evidence
from calibrant.labels.search import Candidates, largest, largest_in_rows, search_rows
from calibrant.labels.sets import key_of, sets_from

_SEARCHED = 14
_LIKELY_KNOWN = 12
_SCANNED_KNOWN = 3000
_BY_WHOLE_SET = 6
_BY_NEIGHBOUR = 4
_PREFIX_SIZES = (1, 2, 3, 4)


def propose(evidence: Evidence, more_sizes: tuple[int, ...] = ()) -> Candidates:
    """Return distinct candidates, not yet scored. Each row's first is binary relevance's own.

    They are: the most probable sets if labels were independent; the training sets that are most
    probable, whose own models score best, or that the nearest rows have; and the top labels, cut
    after each of a few sizes.
    """
    known, logits = evidence.known.sets, evidence.logits
    priors = np.log(evidence.known.counts[:_SCANNED_KNOWN]).astype(np.float32)
    picks = np.hstack(
        [
            _likely_known(logits, known.indptr, known.indices, priors, _LIKELY_KNOWN),
            largest_in_rows(evidence.set_logits, _BY_WHOLE_SET),
            evidence.neighbour_sets[:, :_BY_NEIGHBOUR],
        ]
    )
    searched = search_rows(logits, _SEARCHED)[:3]
    prefixes = np.array(_PREFIX_SIZES + more_sizes)
    rankings = largest_in_rows(logits, prefixes.max()).astype(np.int32)
    offsets, ends, labels = _merge(
        *searched, picks, known.indptr, known.indices, rankings, prefixes
    )
    sets = sets_from(ends, labels, logits.shape[1])
    sets.sort_indices()
    return Candidates(sets, np.zeros(len(ends) - 1), offsets)


@kernel
def _likely_known(logits: Floats, ends: Ints, labels: Ints, priors: Floats, k: int) -> Ints:
    picks = np.empty((len(logits), min(k, len(priors))), np.int64)
    totals = np.empty_like(priors)
    for row, scores in enumerate(logits):
        for known in range(len(priors)):
            total = np.float32(0.5) * priors[known]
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
