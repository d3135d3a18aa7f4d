"""What a training set says about predicates before any model sees it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.archive import storable
from calibrant.arrays import Bools, Floats, Ints
from calibrant.graphs.containers import MAX_ID, SceneGraph
from calibrant.graphs.dataset import GraphDataset


@storable("training-counts")
@dataclass(eq=False)
class TrainingCounts:
    """How often each triplet of classes is annotated. Only those that occur take room."""

    triplets: Ints  # (distinct, 3), sorted: subject class, object class, predicate
    counts: Ints  # (distinct,)
    predicate_counts: Ints  # (predicates,)

    @classmethod
    def of(cls, graphs: Iterable[SceneGraph], predicates: int = 0) -> Self:
        """Count every annotation. A data set brings its own number of `predicates`."""
        if isinstance(graphs, GraphDataset):
            predicates = predicates or len(graphs.predicates)
        rows = np.vstack([np.empty((0, 3), np.int64), *map(class_triplets, graphs)])
        _, first, counts = np.unique(_keys(*rows.T), return_index=True, return_counts=True)
        return cls(rows[first], counts, np.bincount(rows[:, 2], minlength=predicates))

    @property
    def head(self) -> Bools:
        """Which predicates have a count above the mean. The others are the tail."""
        return self.predicate_counts * len(self.predicate_counts) > self.predicate_counts.sum()

    def count(self, subjects: Ints, objects: Ints, predicates: Ints) -> Ints:
        """Return the count of each triplet of classes."""
        wanted = _keys(subjects, objects, predicates)
        keys = np.append(_keys(*self.triplets.T), np.iinfo(np.int64).max)
        at = np.searchsorted(keys, wanted)
        return np.where(keys[at] == wanted, np.append(self.counts, 0)[at], 0)

    def pair_counts(self, subjects: Ints, objects: Ints) -> Floats:
        """Return each predicate's count between each pair of classes: (pairs, predicates)."""
        keys = _keys(*self.triplets.T)
        start = np.searchsorted(keys, _keys(subjects, objects, 0))
        lengths = np.searchsorted(keys, _keys(subjects, objects, MAX_ID)) - start
        pair = np.repeat(np.arange(len(start)), lengths)
        entry = np.arange(len(pair)) + (start + lengths - np.cumsum(lengths))[pair]
        table = np.zeros((len(start), len(self.predicate_counts)), np.float32)
        table[pair, self.triplets[entry, 2]] = self.counts[entry]
        return table

    def within_triplet_prior(self, subjects: Ints, objects: Ints, smoothing: float = 0.0) -> Floats:
        """Return P(predicate | subject class, object class), as (pairs, predicates).

        `smoothing` adds that many annotations, spread as all predicates are. A pair of classes
        that was never seen gets just that spread.
        """
        marginal = self.predicate_counts / max(self.predicate_counts.sum(), 1)
        table = self.pair_counts(subjects, objects)
        table += (max(smoothing, 1e-20) * marginal).astype(np.float32)
        prior: Floats = table / np.maximum(table.sum(axis=1, keepdims=True), np.float32(1e-30))
        return prior


def class_triplets(graph: SceneGraph) -> Ints:
    """Return the subject class, object class and predicate of each relation."""
    rows = graph.relations.copy()
    rows[:, :2] = graph.labels[rows[:, :2]]
    return rows


def _keys(subjects: Ints, objects: Ints, predicates: Ints | int) -> Ints:
    return (np.asarray(subjects, np.int64) * MAX_ID + objects) * MAX_ID + predicates
