"""Describe each candidate set by two dozen numbers, the same ones for any data."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.rerank.evidence import Evidence
from calibrant.labels.search import Candidates, largest_in_rows, log_partition
from calibrant.labels.sets import Sets, keys, sizes
from calibrant.store import fields, storable

FEATURES = 25
SOURCE_FEATURES = 6  # With experts, so many more for each of them and for the scorer.
LOG_PROBABILITY, BY_NEIGHBOURS, LOG_COUNT = 0, (13, 14, 15), 19  # Where some of them stand.


@storable("describer")
@dataclass
class Describer:
    """A stored network reads the features by position, so their order is part of the format."""

    stored = fields.declare(
        large_gap=fields.number(1, 1e6),
        vote_sharpness=fields.integer(1, 16),
        unmodelled_logit=float,
    )

    large_gap: float = 8.0
    vote_sharpness: int = 4
    unmodelled_logit: float = -8.0

    def __call__(self, evidence: Evidence, candidates: Candidates, sets: Sets) -> Floats:
        """Return (candidates, features) in float32. `sets` are the candidates' labels."""
        rows, size, known = candidates.rows, sizes(candidates.sets), evidence.known
        layout = (rows, candidates.sets.indptr, candidates.sets.indices)
        position, largest = known.find(keys(sets)), int(size.max())
        count = np.where(position >= 0, known.counts[position], 0)
        columns = [
            *self._by_independence(evidence.logits, candidates.offsets, layout),
            *self._by_labels(evidence.logits, largest, layout),
            *self._by_labels(evidence.margins, largest, layout),
            *self._by_whole_set(evidence.set_logits, rows, position),
            *self._by_neighbours(evidence.neighbour_sets, evidence.cosines, rows, position),
            *_by_pairs(evidence.affinity, evidence.slots, sets.indptr, sets.indices),
            np.log1p(count),
            count > 0,
            np.log1p(size),
            *(size == small for small in range(3)),
        ]
        for source in evidence.sources:
            columns += self._by_independence(source, candidates.offsets, layout)
            columns += self._by_labels(source, largest, layout)
        return np.ascontiguousarray(np.array(columns, np.float32).T)

    def _squash(self, gaps: Floats) -> Floats:
        """Keep small gaps as they are, and stop hopeless candidates from setting the scale."""
        return np.asarray(gaps / np.sqrt(1 + np.abs(gaps) / self.large_gap))

    def _by_independence(
        self, logits: Floats, offsets: Ints, layout: tuple[Ints, Ints, Ints]
    ) -> list[Floats]:
        """The set's log probability if labels were independent, and its gap to the first set's."""
        own = _log_probabilities(logits, *layout)
        return [self._squash(own), self._squash(own - own[offsets[layout[0]]])]

    def _by_labels(
        self, scores: Floats, most: int, layout: tuple[Ints, Ints, Ints]
    ) -> list[Floats]:
        """The weakest label in, the strongest out, the mean, the gap to the best of its size."""
        rankings = largest_in_rows(scores, int(most) + 1)
        weakest, strongest_out, mean, gap = _compare_with_ranking(scores, rankings, *layout)
        return [weakest, strongest_out, mean, self._squash(gap)]

    def _by_whole_set(self, set_logits: Floats, rows: Ints, position: Ints) -> list[Floats]:
        """The log-odds of the set's own model, alone and beside the others', and if it has one."""
        if not set_logits.shape[1]:
            return [np.zeros(len(rows))] * 3
        modelled = (position >= 0) & (position < set_logits.shape[1])
        own = np.where(modelled, set_logits[rows, position * modelled], self.unmodelled_logit)
        together = np.log(np.exp(np.clip(set_logits, -30, 30)).sum(axis=1))
        return [own, own - together[rows], modelled]

    def _by_neighbours(
        self, sets: Ints, cosines: Floats, rows: Ints, position: Ints
    ) -> list[Floats]:
        """The neighbours' vote for the set, the nearest that has it, and the nearest of all."""
        if not cosines.shape[1]:
            return [np.zeros(len(rows))] * 3
        weights = np.maximum(cosines, 0) ** self.vote_sharpness + np.float32(1e-12)
        weights /= weights.sum(axis=1, keepdims=True)
        vote, nearest = _votes(sets, cosines, weights, rows, position)
        return [np.sqrt(vote), nearest, cosines[rows, 0]]


@kernel
def _log_probabilities(logits: Floats, rows: Ints, ends: Ints, labels: Ints) -> Floats:
    """Each set's, if labels were independent."""
    totals, normalisers = np.empty(len(rows)), [log_partition(scores) for scores in logits]
    for candidate, row in enumerate(rows):
        totals[candidate] = -normalisers[row]
        for entry in range(ends[candidate], ends[candidate + 1]):
            totals[candidate] += logits[row, labels[entry]]
    return totals


@kernel
def _compare_with_ranking(
    scores: Floats, rankings: Ints, rows: Ints, ends: Ints, labels: Ints
) -> Floats:
    features, holder = np.empty((4, len(rows))), np.full(scores.shape[1], -1)
    for candidate, row in enumerate(rows):
        start, size = ends[candidate], ends[candidate + 1] - ends[candidate]
        weakest, total, best = scores[row, rankings[row, 0]], 0.0, 0.0
        for rank in range(size):
            label = labels[start + rank]
            holder[label] = candidate
            weakest = min(weakest, scores[row, label])
            total += scores[row, label]
            best += scores[row, rankings[row, rank]]
        rank = 0
        while rank < rankings.shape[1] - 1 and holder[rankings[row, rank]] == candidate:
            rank += 1
        features[0, candidate] = weakest
        features[1, candidate] = scores[row, rankings[row, rank]]
        features[2, candidate] = total / size if size else weakest
        features[3, candidate] = total - best
    return features


@kernel
def _votes(sets: Ints, cosines: Floats, weights: Floats, rows: Ints, positions: Ints) -> Floats:
    features = np.zeros((2, len(rows)))
    for candidate, row in enumerate(rows):
        for neighbour in range(sets.shape[1]):
            if sets[row, neighbour] == positions[candidate]:
                features[0, candidate] += weights[row, neighbour]
                features[1, candidate] = max(features[1, candidate], cosines[row, neighbour])
    return features


@kernel
def _by_pairs(affinity: Floats, slots: Ints, ends: Ints, labels: Ints) -> Floats:
    """How well the labels go together, in all and at worst, and how common they are."""
    features = np.zeros((3, len(ends) - 1))
    for candidate in range(len(ends) - 1):
        start, stop = ends[candidate], ends[candidate + 1]
        total, worst, frequency = 0.0, np.inf, 0.0
        for entry in range(start, stop):
            slot = slots[labels[entry]]
            frequency += affinity[slot, slot]
            for other in range(start, entry):
                together = affinity[slot, slots[labels[other]]]
                total, worst = total + together, min(worst, together)
        size = max(stop - start, 1)
        features[0, candidate] = total / size
        features[1, candidate] = worst if size > 1 else 0.0
        features[2, candidate] = frequency / size
    return features
