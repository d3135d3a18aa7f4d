"""What a training set says about predicates before any model sees it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.graphs.data.containers import MAX_ID, SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.store import storable


@storable("training-counts")
@dataclass(eq=False)
class TrainingCounts:
    """How often each triplet of classes is annotated. Only those that occur take room."""

    triplets: Ints  # (distinct, 3), sorted: subject class, object class, predicate
    counts: Ints  # (distinct,)
    predicate_counts: Ints  # (predicates,)
    images: Ints  # digests, by which a training image is known again

    @classmethod
    def of(cls, graphs: Iterable[SceneGraph], predicates: int = 0) -> Self:
        """Count every annotation. A data set brings its own number of `predicates`."""
        if isinstance(graphs, GraphDataset):
            predicates = predicates or len(graphs.predicates)
        graphs = list(graphs)
        rows = np.vstack([np.empty((0, 3), np.int64), *map(class_triplets, graphs)])
        _, first, counts = np.unique(_keys(*rows.T), return_index=True, return_counts=True)
        predicate_counts = np.bincount(rows[:, 2], minlength=predicates)
        return cls(rows[first], counts, predicate_counts, image_digests(graphs))

    @property
    def head(self) -> Bools:
        """Which predicates have a count above the mean. The others are the tail."""
        counts = self.predicate_counts
        return np.asarray(counts * len(counts) > counts.sum())

    def first(self, predicates: int) -> Self:
        """Return the counts of the first so many predicates."""
        kept = self.triplets[:, 2] < predicates
        return type(self)(
            self.triplets[kept], self.counts[kept], self.predicate_counts[:predicates], self.images
        )

    def count(self, subjects: Ints, objects: Ints, predicates: Ints) -> Ints:
        """Return the count of each triplet of classes."""
        return self._sum_from(_keys(subjects, objects, predicates), 1)

    def pair_totals(self, subjects: Ints, objects: Ints) -> Ints:
        """Return the count of each pair of classes, over all predicates."""
        return self._sum_from(_keys(subjects, objects, 0), MAX_ID)

    def pair_counts(self, subjects: Ints, objects: Ints) -> Floats:
        """Return each predicate's count between each pair of classes: (pairs, predicates)."""
        keys, _ = self._index
        start = np.searchsorted(keys, _keys(subjects, objects, 0))
        lengths = np.searchsorted(keys, _keys(subjects, objects, MAX_ID)) - start
        pair = np.repeat(np.arange(len(start)), lengths)
        entry = np.arange(len(pair)) + (start + lengths - np.cumsum(lengths))[pair]
        table = np.zeros((len(start), len(self.predicate_counts)), np.float32)
        table[pair, self.triplets[entry, 2]] = self.counts[entry]
        return table

    def _sum_from(self, first: Ints, span: int) -> Ints:
        keys, running = self._index
        return running[np.searchsorted(keys, first + span)] - running[np.searchsorted(keys, first)]

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        return _keys(*self.triplets.T), np.append(0, self.counts.cumsum())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_index"}


def image_digests(graphs: Iterable[SceneGraph]) -> Ints:
    """Return a number for each image that stays the same in any format and vocabulary."""
    contents = (np.sort(graph.boxes.round().astype("<i4"), axis=None).tobytes() for graph in graphs)
    return np.frombuffer(b"".join(blake2b(c, digest_size=8).digest() for c in contents), "<i8")


def class_triplets(graph: SceneGraph) -> Ints:
    """Return the subject class, object class and predicate of each relation."""
    rows = graph.relations.copy()
    rows[:, :2] = graph.labels[rows[:, :2]]
    return rows


def _keys(subjects: Ints, objects: Ints, predicates: Ints | int) -> Ints:
    return np.asarray((np.asarray(subjects, np.int64) * MAX_ID + objects) * MAX_ID + predicates)
