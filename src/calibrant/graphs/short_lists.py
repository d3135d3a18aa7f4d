"""From thousands of scored pairs to the few triplets that a person would read."""

import numpy as np

from calibrant.arrays import Bools, Floats
from calibrant.graphs.data.boxes import same_objects
from calibrant.graphs.data.containers import GraphPrediction

_USUAL_LENGTH = 10
_LOWEST_PREDICATE_CONFIDENCE = 0.15
_LOWEST_SHARE_OF_BEST = 0.05


def distinct_triplets(prediction: GraphPrediction) -> Bools:
    """Mark the likeliest triplet between any two objects.

    That drops "shirt on man" beside "man wearing shirt", and the repeats that come from two boxes
    around one object.
    """
    distinct = np.zeros(len(prediction.pairs), bool)
    if len(distinct):
        order = np.argsort(-likelihoods(prediction), kind="stable")
        identity = same_objects(prediction.boxes, prediction.labels).argmax(axis=1)
        low, high = np.sort(identity[prediction.pairs[order]], axis=1).T
        _, first = np.unique(low * len(identity) + high, return_index=True)
        distinct[order[first[low[first] != high[first]]]] = True
    return distinct


def short_list(prediction: GraphPrediction, length: int | None = None) -> GraphPrediction:
    """Keep the best `length` distinct triplets, and any further ones that are accepted.

    By default keep up to ten, but after the likeliest only those that are worth reading.
    """
    ranked = prediction.ranked()
    kept = distinct_triplets(ranked)
    if length is None and kept.any():
        chances = np.where(kept, likelihoods(ranked), -1)
        kept &= chances >= _LOWEST_SHARE_OF_BEST * chances.max()
        if ranked.predicate_confidence is not None:
            kept &= ranked.predicate_confidence >= _LOWEST_PREDICATE_CONFIDENCE
        kept[chances.argmax()] = True
    kept &= kept.cumsum() <= (length or _USUAL_LENGTH)
    # A promise speaks of all accepted triplets together, so none may be cut.
    return ranked.take(kept if ranked.accepted is None else kept | ranked.accepted)


def likelihoods(prediction: GraphPrediction) -> Floats:
    """Return the best estimate that there is of each triplet's chance, free of any balance."""
    if prediction.confidence is not None:
        return prediction.confidence
    decided, probs = prediction.decided(), prediction.predicate_probs
    if probs is None:
        return np.asarray(decided.scores)
    return probs[np.arange(len(probs)), decided.predicates] * prediction.pair_weights()
