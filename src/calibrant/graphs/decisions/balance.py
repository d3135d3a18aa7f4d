"""Choose each pair's predicate, between the likely and the informative."""

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.errors import SettingError
from calibrant.graphs.data.boxes import same_objects
from calibrant.graphs.data.containers import GraphPrediction

ADDED_COUNT = 3  # so that a predicate seen once does not outweigh all evidence
_ADDED_SHARE = 0.1  # of the mean count, where objects are detected


def suited_added_count(predicate_counts: Ints, task: str) -> float:
    """A detector's thousands of pairs compete for a few places, and most are not real.

    With a fixed added count, the rarest predicates' worth would grow with the training set, until
    faint guesses at them crowded out likely triplets.
    """
    share = _ADDED_SHARE if task == "sgdet" else 0
    return max(ADDED_COUNT, share * float(predicate_counts.mean()))


def predicate_utilities(
    predicate_counts: Ints, balance: float, added_count: float = ADDED_COUNT
) -> Floats:
    """Return what finding one annotation of each predicate is worth.

    It adds the same to R whatever the predicate, and adds to mR in inverse proportion to the
    predicate's count. Choosing and ranking by probability times utility therefore maximises the
    expected (1 - balance) R + balance mR.
    """
    if not 0 <= balance <= 1:
        raise SettingError(f"The balance must be from 0 to 1, not {balance}.")
    rarity = predicate_counts.mean() / (predicate_counts + added_count)
    # A predicate that training never showed has a probability that means nothing.
    return np.asarray(1 - balance + balance * rarity * (predicate_counts > 0), np.float32)


def relation_nms(prediction: GraphPrediction, values: Floats) -> Ints:
    """RelNms: choose by `values`, but give pairs of the same two objects different predicates."""
    same = same_objects(prediction.boxes, prediction.labels)
    chosen: Ints = values.argmax(axis=1)
    rows = np.flatnonzero((same.sum(axis=1) > 1)[prediction.pairs].any(axis=1))
    (subjects, objects), left = prediction.pairs[rows].T, values[rows]
    best = left.max(axis=1)
    for _ in rows:
        row = best.argmax()
        predicate = chosen[rows[row]] = left[row].argmax()
        best[row] = -1
        rivals = same[subjects[row], subjects] & same[objects[row], objects] & (best >= 0)
        left[rivals, predicate] = 0
        best[rivals] = left[rivals].max(axis=1)
    return chosen
