"""Mark whole triplets as right or wrong. A true one that nobody annotated counts as wrong."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.errors import DataError
from calibrant.graphs.data.containers import (
    MAX_ID,
    MAX_OBJECTS,
    TASKS,
    GraphPrediction,
    SceneGraph,
)
from calibrant.graphs.metrics.matching import MATCHES, PAIR, ROW, link_pairs


@dataclass(frozen=True)
class MarkedTriplets:
    """Triplets of many images, each with its confidence and whether it matches an annotation."""

    confidence: Floats
    correct: Bools
    image: Ints
    ids: Ints  # (triplets, 3): subject class, object class, predicate

    @classmethod
    def of(cls, tables: Iterable[Floats]) -> Self:
        """Join the results of `mark_triplets`."""
        table = np.concatenate([np.empty(0), *tables], axis=None).reshape(-1, 6)
        whole = table[:, 1:].astype(np.int64)
        return cls(table[:, 0], whole[:, 0] > 0, whole[:, 1], whole[:, 2:])

    def __len__(self) -> int:
        return len(self.correct)

    def of_images(self, wanted: Bools) -> Self:
        kept = wanted[self.image]
        return type(self)(*(column[kept] for column in vars(self).values()))


def mark_triplets(truth: SceneGraph, decided: GraphPrediction, task: str, image: int) -> Floats:
    """Return a row of `MarkedTriplets` for each pair, which must have a `confidence`."""
    correct = matching_triplets(truth, decided, task)
    labels = decided.labels[decided.pairs]
    table: Floats = np.c_[
        decided.confidence, correct, np.full(len(correct), image), labels, decided.predicates
    ]
    return table


def matching_triplets(truth: SceneGraph, prediction: GraphPrediction, task: str) -> Bools:
    """Return which rows, with their chosen predicates, match an annotation."""
    prediction = prediction.decided()
    links = find_links(truth, prediction, task)
    links = links[links[:, MATCHES] > 0]
    # A link names one row of its pair, which may have others with other predicates.
    keys = prediction.pairs @ (MAX_OBJECTS * MAX_ID, MAX_ID)
    annotated = keys[links[:, PAIR]] + truth.relations[links[:, ROW], 2]
    return np.isin(keys + np.asarray(prediction.predicates), annotated)


def find_links(truth: SceneGraph, prediction: GraphPrediction, task: str) -> Ints:
    """Return `matching.link_pairs`, with what the task is given taken from the truth."""
    boxes, labels = prediction.boxes, prediction.labels
    if task != "sgdet" and len(boxes):
        if len(boxes) != len(truth.boxes):
            raise DataError(
                f"{f'Image {truth.image}' if truth.image else 'An image'} has {len(truth.boxes)} "
                f"objects, but its prediction has {len(boxes)}. {TASKS[task]} keeps the true "
                "boxes, in order; for detected boxes use the task sgdet."
            )
        boxes, labels = truth.boxes, truth.labels if task == "predcls" else labels
    return link_pairs(
        truth.boxes, truth.labels, truth.relations, boxes, labels, prediction.pairs, task != "sgdet"
    )
