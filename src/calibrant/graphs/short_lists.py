"""From thousands of scored pairs to the few triplets that a person would read."""

import numpy as np

from calibrant.arrays import Bools, Floats, Ints, kernel, light_kernel
from calibrant.graphs.data.boxes import identities
from calibrant.graphs.data.containers import GraphPrediction

_USUAL_LENGTH = 10
_LOWEST_PREDICATE_CONFIDENCE = 0.15
_LOWEST_SHARE_OF_BEST = 0.05
_LOWEST_CONFIDENCE = 0.03  # Below it, most triplets are about objects that are not there.


def distinct_triplets(prediction: GraphPrediction) -> Bools:
    """Mark the triplets of the likeliest pair between any two objects.

    That drops "shirt on man" beside "man wearing shirt", and the repeats that come from two boxes
    around one object.
    """
    chances = np.asarray(likelihoods(prediction), np.float64)
    identity = identities(prediction.boxes, prediction.labels)
    keys = prediction.pairs @ (len(identity), 1)
    return np.isin(keys, keys[likeliest_between(identity, prediction.pairs, chances)], kind="table")


@kernel
def best_distinct(boxes: Floats, labels: Ints, pairs: Ints, scores: Floats, length: int) -> Ints:
    """Return the rows of `short_list` for scores that are also the chances, in one pass."""
    identity, count = identities(boxes, labels), 0
    rows, keys = np.empty(length + 1, np.int64), np.empty(length + 1, np.int64)
    floor = -np.inf
    for row, score in enumerate(scores):
        if score <= floor:
            continue
        first, second = identity[pairs[row, 0]], identity[pairs[row, 1]]
        key = keys[count] = min(first, second) * len(boxes) + max(first, second)
        place = 0
        while keys[place] != key:  # A row between the same two objects, or else the free place.
            place += 1
        if first == second or (place < count and score <= scores[rows[place]]):
            continue
        count = min(count + (place == count), length)
        while place and scores[rows[place - 1]] < score:
            rows[place], keys[place] = rows[place - 1], keys[place - 1]
            place -= 1
        rows[place], keys[place] = row, key
        floor = scores[rows[length - 1]] if count == length else floor
    return rows[:count]


@light_kernel
def likeliest_between(identity: Ints, pairs: Ints, chances: Floats) -> Bools:
    """Mark the likeliest row between any two objects, whichever way and by whichever boxes."""
    best = np.full((len(identity), len(identity)), -1, np.int32)
    for row in range(len(pairs)):
        first, second = identity[pairs[row, 0]], identity[pairs[row, 1]]
        low, high = min(first, second), max(first, second)
        if low != high and (best[low, high] < 0 or chances[row] > chances[best[low, high]]):
            best[low, high] = row
    marked = np.zeros(len(pairs), np.bool_)
    for winner in best.ravel():
        if winner >= 0:
            marked[winner] = True
    return marked


def short_list(prediction: GraphPrediction, length: int | None = None) -> GraphPrediction:
    """Keep the best `length` distinct triplets, and any further ones that are accepted.

    By default keep up to ten, but after the likeliest only those that are worth reading.
    """
    ranked = prediction.listed().ranked()
    kept = distinct_triplets(ranked)
    if length is None and kept.any():
        chances = np.where(kept, likelihoods(ranked), -1)
        kept &= chances >= _LOWEST_SHARE_OF_BEST * chances.max()
        if ranked.predicate_confidence is not None:
            kept &= ranked.predicate_confidence >= _LOWEST_PREDICATE_CONFIDENCE
        if prediction.triplets is not None and ranked.confidence is not None:
            kept &= ranked.confidence >= _LOWEST_CONFIDENCE
        kept[chances.argmax()] = True
    kept &= kept.cumsum() <= (length or _USUAL_LENGTH)
    # A promise speaks of all accepted triplets together, so none may be cut.
    return ranked.take(kept if ranked.accepted is None else kept | ranked.accepted)


def likelihoods(prediction: GraphPrediction) -> Floats:
    """Return the best estimate that there is of each triplet's chance, free of any balance."""
    if prediction.confidence is not None:
        return prediction.confidence
    decided = prediction.decided()
    if prediction.predicate_probs is None:
        return np.asarray(decided.scores)
    return prediction.triplet_chances(np.asarray(decided.predicates))
