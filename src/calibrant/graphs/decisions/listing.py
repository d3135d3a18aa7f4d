"""Which of an image's triplets a person would write down, before any list is cut to length."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Bools, Floats, Ints, light_kernel
from calibrant.graphs.data.boxes import areas, box_iou, identities, intersections, same_objects
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.short_lists import likeliest_between, likelihoods
from calibrant.store import fields, storable


@storable("triplet-listing")
@dataclass(frozen=True)
class ListingRules:
    """Likelihood alone chooses the pairs and their directions. The balance then words them."""

    considered: float = 0.25  # the network's chance from which a predicate is a candidate
    likely: float = 0.5  # the `predicate_confidence` from which one is always listed
    plausible: float = 0.2  # and below which the balance's choice gives way to the likeliest
    exclusive: float = 0.2  # see `TrainingCounts.repeat_shares`
    smoothing: float = 5
    # Two detections are of one object if they have one class and one lies this far in the other,
    inside: float = 0.7
    least_overlap: float = 0.2  # unless it is far smaller;
    overlap: float = 0.6  # or if they overlap so much under any names,
    related: float = 0.4  # unless they are so likely to be related, as a pizza and its plate are.

    stored = fields.declare(
        considered=fields.number(0.01, 1),
        likely=fields.number(0, 1),
        plausible=fields.number(0, 1),
        exclusive=fields.number(0, 1),
        smoothing=fields.number(1e-6, 1e6),
        inside=fields.number(0, 1),
        least_overlap=fields.number(0, 1),
        overlap=fields.number(0, 1),
        related=fields.number(0, 1),
    )

    def candidates(self, decided: GraphPrediction) -> tuple[Ints, Ints]:
        """Return rows and predicates: each pair's chosen one, and after all those its others."""
        chances, rows = decided.predicate_chances(), np.arange(len(decided.pairs))
        others = chances >= self.considered
        others[rows, chances.argmax(axis=1)] = True
        others[rows, decided.predicates] = False
        more_rows, more = np.nonzero(others)
        return np.append(rows, more_rows), np.append(np.asarray(decided.predicates), more)

    def __call__(
        self, candidates: GraphPrediction, rows: Ints, counts: TrainingCounts, detected: bool
    ) -> Bools:
        """Mark those to list, of the triplets that `candidates` gave with these `rows`."""
        chances, sure = likelihoods(candidates), np.asarray(candidates.predicate_confidence)
        order = np.argsort(-chances, kind="stable")
        leaders = order[np.unique(rows[order], return_index=True)[1]]  # each pair's likeliest
        listed = sure >= self.likely
        worded = sure[: len(leaders)] >= self.plausible
        listed[np.where(worded, np.arange(len(leaders)), leaders)] = True
        kept = np.ones(len(leaders), bool)
        if detected:
            kept &= self._objects(candidates)[candidates.pairs[leaders]].all(axis=1)
        leaders = leaders[kept]
        kept[kept] = self._pairs(candidates.take(leaders), chances[leaders].astype(float), counts)
        return np.asarray(listed & kept[rows])

    def _objects(self, found: GraphPrediction) -> Bools:
        """Mark the surest detection of each object."""
        boxes, related = found.boxes, np.zeros((len(found.boxes),) * 2)
        related[tuple(found.pairs.T)] = found.probs.sum(axis=1)
        overlap, smaller = box_iou(boxes, boxes), np.minimum.outer(areas(boxes), areas(boxes))
        part = intersections(boxes[:, None], boxes) >= self.inside * smaller
        same = part & (overlap >= self.least_overlap) & (found.labels[:, None] == found.labels)
        same |= (overlap >= self.overlap) & (np.maximum(related, related.T) < self.related)
        same |= same_objects(boxes, found.labels)
        kept = np.zeros(len(boxes), bool)
        for box in np.argsort(-found.label_scores, kind="stable"):
            kept[box] = not same[box, kept].any()
        return kept

    def _pairs(self, leaders: GraphPrediction, chances: Floats, counts: TrainingCounts) -> Bools:
        identity = identities(leaders.boxes, leaders.labels)
        rows = np.flatnonzero(likeliest_between(identity, leaders.pairs, chances))
        rows = rows[np.argsort(-chances[rows], kind="stable")]
        pairs, predicates = leaders.pairs[rows], np.asarray(leaders.predicates)[rows]
        shares = counts.repeat_shares(np.c_[leaders.labels[pairs], predicates], self.smoothing)
        kinds = np.unique(leaders.labels, return_inverse=True)[1]
        kept = np.zeros(len(chances), bool)
        kept[rows] = _first_claims(identity[pairs], kinds, shares < self.exclusive)
        return kept


@light_kernel
def _first_claims(pairs: Ints, kinds: Ints, exclusive: Bools) -> Bools:
    """A girl sits on one chair, and a shirt has one wearer: the first pair takes the place."""
    taken = np.zeros((2, len(kinds), len(kinds)), np.bool_)
    kept = np.ones(len(pairs), np.bool_)
    for row in range(len(pairs)):
        for end in range(2):
            if exclusive[row, end] and taken[end, pairs[row, end], kinds[pairs[row, 1 - end]]]:
                kept[row] = False
        for end in range(2):
            if exclusive[row, end] and kept[row]:
                taken[end, pairs[row, end], kinds[pairs[row, 1 - end]]] = True
    return kept
