"""What the triplet calibrator knows about a prediction, beyond its probability.

Saved calibrators hold one weight for each column, so the columns are part of the model format.
"""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.graphs.data.boxes import areas, intersections, same_objects
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.store import fields, storable

PREDICATE_FEATURES = 14
TRIPLET_FEATURES = 30

_TINY = 1e-6


@storable("triplet-features")
@dataclass(frozen=True)
class TripletFeatures:
    """The columns' constants. At a knot, the curve from a logit to its chance may bend."""

    predicate_knots: tuple[float, float] = (-2, 0)
    triplet_knots: tuple[float, float] = (-3, -1)
    prior_smoothing: float = 2

    stored = fields.declare(
        predicate_knots=fields.list_of(float, 2),
        triplet_knots=fields.list_of(float, 2),
        prior_smoothing=fields.number(1e-6, 1e6),
    )

    def __call__(
        self, prediction: GraphPrediction, counts: TrainingCounts, rows: Ints, predicates: Ints
    ) -> tuple[Floats, Floats]:
        """Describe each given pair with its predicate: for the predicate, and for the triplet.

        The first column of each is the model's own logit for the same question. Only the second
        looks at the rest of the image, so that the first carries over to other detectors' boxes.
        """
        related = prediction.probs.sum(axis=1) + _TINY
        subjects, objects = prediction.pairs[rows].T
        others = prediction.probs[rows]
        spread = np.einsum("ij,ij->i", others, others) / related[rows] ** 2
        probability = others[np.arange(len(rows)), predicates]
        # The share at twice the temperature, for systems that are too sharp or too flat.
        softened = np.sqrt(probability) / (np.sqrt(others).sum(axis=1) + _TINY)
        others[np.arange(len(rows)), predicates] = 0
        sizes = prediction.sizes()
        scores, labels = _log(prediction.label_scores), prediction.labels
        local = [
            *_with_bends(_logit(probability * sizes[rows] / related[rows]), self.predicate_knots),
            _log(others.max(axis=1) / related[rows]),
            _logit(softened),
            _log(spread),
            _log(related[rows]),
            scores[subjects] + scores[objects],
            *_prior_columns(
                counts, labels[subjects], labels[objects], predicates, self.prior_smoothing
            ),
            *_overlap_columns(prediction.boxes[subjects], prediction.boxes[objects]),
        ]
        weights = prediction.pair_weights()
        whole = probability * (weights * sizes)[rows]
        ranking = np.sort(prediction.probs.max(axis=1) * (weights * sizes))
        rank = len(ranking) - np.searchsorted(ranking, whole, side="right")
        wider = [
            *_with_bends(_logit(whole), self.triplet_knots),
            np.log1p(rank),
            np.minimum(scores[subjects], scores[objects]),
            *_context_columns(prediction, related * weights, rows),
        ]
        return np.column_stack(local), np.column_stack(wider + local)


def _logit(values: Floats) -> Floats:
    bounded = np.clip(values, _TINY, 1 - _TINY, dtype=np.float64)
    result: Floats = np.log(bounded / (1 - bounded))
    return result


def _with_bends(logits: Floats, knots: tuple[float, ...]) -> list[Floats]:
    return [logits, *(np.maximum(logits, knot) for knot in knots)]


def _prior_columns(
    counts: TrainingCounts, subjects: Ints, objects: Ints, predicates: Ints, smoothing: float
) -> list[Floats]:
    own, total = counts.count(subjects, objects, predicates), counts.pair_totals(subjects, objects)
    frequency = counts.predicate_counts[predicates]
    marginal = frequency / max(int(counts.predicate_counts.sum()), 1)
    prior = (own + smoothing * marginal) / (total + smoothing)
    return [_logit(prior), np.log1p(own), np.log1p(total), np.log1p(frequency)]


def _overlap_columns(subjects: Floats, objects: Floats) -> list[Floats]:
    shared = intersections(subjects, objects)
    return [shared / np.maximum(areas(boxes), 1) for boxes in (subjects, objects)]


def _context_columns(prediction: GraphPrediction, related: Floats, rows: Ints) -> list[Floats]:
    """How a pair stands among the other pairs that its objects are in."""
    count = len(prediction.boxes)
    table = np.zeros((count, count))
    table[tuple(prediction.pairs.T)] = related
    subjects, objects = prediction.pairs[rows].T
    outgoing, incoming = table.sum(axis=1), table.sum(axis=0)
    elsewhere = [
        _log((outgoing + incoming)[end] - related[rows] + 0.02) for end in (subjects, objects)
    ]
    twins = same_objects(prediction.boxes, prediction.labels).sum(axis=1)
    return [
        _log(table[objects, subjects]),
        _log(outgoing[subjects]),
        _log(incoming[objects]),
        _log(table.max(axis=1)[subjects]),
        _log(table.max(axis=0)[objects]),
        *elsewhere,
        np.minimum(*elsewhere),
        np.log(twins[subjects] * twins[objects]),
        np.full(len(rows), np.log(count)),
        np.full(len(rows), np.log(table.sum() + _TINY)),
    ]


def _log(values: Floats) -> Floats:
    return np.log(np.maximum(values, _TINY))
