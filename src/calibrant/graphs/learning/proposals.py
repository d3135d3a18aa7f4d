"""SGDet's training scenes: a detector's boxes, with the labels and relations that they match."""

from dataclasses import replace

import numpy as np

from calibrant.arrays import Array, Floats
from calibrant.graphs.data.boxes import box_iou
from calibrant.graphs.data.scenes import Scenes

PAIRS_PER_RELATION = 4
_PIXELS = 1e4  # `box_iou` counts whole pixels, and scenes hold fractions.


def with_proposals(truth: Scenes, detected: Scenes, rng: np.random.Generator) -> Scenes:
    """Follow each image's true boxes with its detections.

    A detection takes the label of the true box that it overlaps most, by over half, or else is
    background and forms no pairs. A relation goes to a few of the pairs that match its two boxes,
    drawn in proportion to their overlaps.
    """
    starts = truth.starts + detected.starts
    boxes, labels, hints, scores, relations = [], [], [], [], [np.empty((0, 3), np.int64)]
    for image in range(len(truth)):
        one, found = truth.take(np.array([image])), detected.take(np.array([image]))
        boxes.append(np.vstack([one.boxes, found.boxes]))
        overlap = box_iou(one.boxes * _PIXELS, boxes[-1] * _PIXELS)
        overlap[overlap <= 0.5] = 0
        own = len(one.boxes)
        labels.append(np.append(one.labels, _closest(overlap[:, own:].T, one.labels, one.classes)))
        # A true box gets the guess of the detection on it, as if it had been detected too.
        hints += [_closest(overlap[:, own:], found.hints, one.classes), found.hints]
        scores += [_closest(overlap[:, own:], found.hint_scores, 0), found.hint_scores]
        overlap *= one.labels[:, None] == labels[-1]
        for subject, target, predicate in one.relations:
            ends = _draw_pairs(overlap[subject], overlap[target], rng) + starts[image]
            relations.append(np.column_stack([ends, np.full(len(ends), predicate)]))
    return replace(
        truth,
        starts=starts,
        boxes=np.vstack(boxes),
        labels=np.concatenate(labels),
        hints=np.concatenate(hints),
        hint_scores=np.concatenate(scores),
        relations=np.vstack(relations),
    )


def _closest(overlap: Floats, values: Array, otherwise: int) -> Array:
    """For each row, the value of the column that it overlaps most."""
    choices = np.concatenate([np.array([otherwise], values.dtype), values])
    return np.asarray(choices[np.pad(overlap, ((0, 0), (1, 0))).argmax(1)])


def _draw_pairs(subjects: Floats, objects: Floats, rng: np.random.Generator) -> Array:
    chances = np.outer(subjects, objects).astype(np.float64)
    np.fill_diagonal(chances, 0)
    pairs = np.argwhere(chances)
    if len(pairs) <= PAIRS_PER_RELATION:
        return pairs
    return rng.choice(
        pairs, PAIRS_PER_RELATION, replace=False, p=chances[chances > 0] / chances.sum()
    )
