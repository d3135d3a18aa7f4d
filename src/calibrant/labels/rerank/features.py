"""Describe each candidate set by a few dozen numbers, the same ones for any data."""

import numpy as np

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.rerank.evidence import SIZE_CLASSES, Evidence
from calibrant.labels.search import Candidates, largest, log_partition
from calibrant.labels.sets import keys, sizes

_VOTE_SHARPNESS = 4


def describe(evidence: Evidence, candidates: Candidates) -> Floats:
    """Return (candidates, features) in float32."""
    rows, size, known = candidates.rows, sizes(candidates.sets), evidence.known
    layout = (candidates.offsets, candidates.sets.indptr, candidates.sets.indices)
    position = known.find(keys(candidates.sets))
    count = np.where(position >= 0, known.counts[position], 0)
    neighbours = (evidence.neighbour_sets, evidence.cosines)
    votes = _label_votes(*neighbours, known.sets.indptr, known.sets.indices, known.sets.shape[1])
    groups = [
        _by_labels(evidence.logits, *layout),
        _by_labels(evidence.margins, *layout),
        _by_labels(votes, *layout),
        _by_class(evidence.set_margins, rows, position),
        _by_class(evidence.size_margins, rows, np.minimum(size, SIZE_CLASSES - 1).astype(np.int64)),
        _by_neighbours(*neighbours, rows, position),
        _by_pairs(evidence.affinity, evidence.slots, *layout[1:]),
        _by_independence(evidence.logits, *layout),
        np.log1p(count)[:, None],
        np.log1p(size)[:, None],
        count[:, None] > 0,
        size[:, None] == np.arange(3),
    ]
    return np.hstack(groups, dtype=np.float32)


@kernel
def _by_labels(scores: Floats, offsets: Ints, ends: Ints, labels: Ints) -> Floats:
    """The weakest label in, the strongest out, the mean, and the gap to the best of its size."""
    features = np.empty((len(ends) - 1, 4), np.float32)
    chosen = np.zeros(scores.shape[1], np.bool_)
    for row, score in enumerate(scores):
        first, stop = offsets[row], offsets[row + 1]
        ranking = largest(score, np.diff(ends[first : stop + 1]).max() + 1)
        for candidate in range(first, stop):
            members = labels[ends[candidate] : ends[candidate + 1]]
            weakest, total, best = score[ranking[0]], 0.0, 0.0
            for rank, label in enumerate(members):
                chosen[label] = True
                weakest = min(weakest, score[label])
                total += score[label]
                best += score[ranking[rank]]
            rank = 0
            while rank < len(ranking) - 1 and chosen[ranking[rank]]:
                rank += 1
            for label in members:
                chosen[label] = False
            mean = total / len(members) if len(members) else weakest
            _put(features[candidate], weakest, score[ranking[rank]], mean, _squash(total - best))
    return features


@kernel
def _by_independence(logits: Floats, offsets: Ints, ends: Ints, labels: Ints) -> Floats:
    """The set's log probability if labels were independent, and its gap to the first set's."""
    features = np.empty((len(ends) - 1, 2), np.float32)
    for row, score in enumerate(logits):
        normaliser, top = log_partition(score), 0.0
        for candidate in range(offsets[row], offsets[row + 1]):
            total = -normaliser
            for label in labels[ends[candidate] : ends[candidate + 1]]:
                total += score[label]
            if candidate == offsets[row]:
                top = total
            _put(features[candidate], _squash(total), _squash(total - top))
    return features


@kernel
def _by_class(margins: Floats, rows: Ints, classes: Ints) -> Floats:
    """The margin of the candidate's class, its gap to the best, and whether it has a model."""
    features = np.empty((len(rows), 3), np.float32)
    best = [margin.max() for margin in margins]
    for candidate, row in enumerate(rows):
        modelled = 0 <= classes[candidate] < margins.shape[1]
        margin = margins[row, classes[candidate]] if modelled else np.float32(-1)
        _put(features[candidate], margin, margin - best[row], modelled)
    return features


@kernel
def _by_neighbours(neighbour_sets: Ints, cosines: Floats, rows: Ints, positions: Ints) -> Floats:
    """The neighbours' vote for the set, the nearest that has it, and the nearest of all."""
    features = np.empty((len(rows), 3), np.float32)
    weights = _vote_weights(cosines)
    for candidate, row in enumerate(rows):
        vote = nearest = 0.0
        for neighbour in range(cosines.shape[1]):
            if neighbour_sets[row, neighbour] == positions[candidate]:
                vote += weights[row, neighbour]
                nearest = max(nearest, cosines[row, neighbour])
        _put(features[candidate], np.sqrt(vote), nearest, cosines[row, 0])
    return features


@kernel
def _by_pairs(affinity: Floats, slots: Ints, ends: Ints, labels: Ints) -> Floats:
    """How well the labels go together, in all and at worst, and how common they are."""
    features = np.zeros((len(ends) - 1, 3), np.float32)
    for candidate in range(len(features)):
        members = labels[ends[candidate] : ends[candidate + 1]]
        total, worst, frequency = 0.0, np.inf, 0.0
        for rank, label in enumerate(members):
            together = affinity[slots[label]]
            frequency += together[slots[label]]
            for other in members[:rank]:
                total += together[slots[other]]
                worst = min(worst, together[slots[other]])
        size = max(len(members), 1)
        _put(features[candidate], total / size, worst if size > 1 else 0.0, frequency / size)
    return features


@kernel
def _label_votes(
    neighbour_sets: Ints, cosines: Floats, ends: Ints, labels: Ints, width: int
) -> Floats:
    votes, weights = np.zeros((len(cosines), width), np.float32), _vote_weights(cosines)
    for row in range(len(votes)):
        for neighbour, known in enumerate(neighbour_sets[row]):
            for label in labels[ends[known] : ends[known + 1]]:
                votes[row, label] += weights[row, neighbour]
    return np.sqrt(votes)


@kernel
def _vote_weights(cosines: Floats) -> Floats:
    weights = np.maximum(cosines, np.float32(0)) ** _VOTE_SHARPNESS + np.float32(1e-12)
    return weights / weights.sum(axis=1).reshape(-1, 1)


@kernel
def _squash(gap: float) -> float:
    """Keep small gaps as they are, and stop hopeless candidates from setting the scale."""
    return float(gap / np.sqrt(1 + abs(gap) / 8))


@kernel
def _put(
    features: Floats, first: float, second: float, third: float = 0, fourth: float = 0
) -> None:
    values = (np.float32(first), np.float32(second), np.float32(third), np.float32(fourth))
    for position in range(len(features)):
        features[position] = values[position]
