"""What a training set says about predicates before any model sees it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.graphs.data.boxes import identities
from calibrant.graphs.data.containers import MAX_ID, SceneGraph
from calibrant.graphs.data.copies import SeenImages
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.layouts import LIMITS, layout_marks
from calibrant.store import fields, storable


@storable("training-counts")
@dataclass(eq=False)
class TrainingCounts:
    """How often each triplet of classes is annotated. Only those that occur take room."""

    triplets: Ints  # (distinct, 3), sorted: subject class, object class, predicate
    counts: Ints  # (distinct,)
    predicate_counts: Ints  # (predicates,)
    images: SeenImages
    layouts: Ints  # (distinct, marks): how many of each triplet have each of `layout_marks`
    layout_limits: Floats
    repeats: Ints  # (distinct, 4): how many of each triplet have each of `_repeat_marks`

    stored = fields.declare(
        triplets=fields.array("int64", "distinct", 3, low=0, high=MAX_ID - 1),
        counts=fields.array("int64", "distinct", low=1),
        predicate_counts=fields.array("int64", "predicates", low=0),
        images=SeenImages,
        layouts=fields.array("int32", "distinct", "6 * limits", low=0),
        layout_limits=fields.array("float64", 3, "limits"),
        repeats=fields.array("int32", "distinct", 4, low=0),
    )

    @classmethod
    def of(cls, graphs: Iterable[SceneGraph], predicates: int = 0) -> Self:
        """Count every annotation. A data set brings its own number of `predicates`."""
        if isinstance(graphs, GraphDataset):
            predicates = predicates or len(graphs.predicates)
        graphs = list(graphs)
        rows = np.vstack([np.empty((0, 3), np.int64), *map(class_triplets, graphs)])
        _, first, kinds = np.unique(_keys(*rows.T), return_index=True, return_inverse=True)
        ends = np.vstack([np.empty((0, 2, 4)), *(g.boxes[g.relations[:, :2]] for g in graphs)])
        repeats = [_repeat_marks(g.boxes, g.labels, g.relations) for g in graphs]
        return cls(
            triplets=rows[first],
            counts=np.bincount(kinds),
            predicate_counts=np.bincount(rows[:, 2], minlength=predicates),
            images=SeenImages.of(graphs),
            layouts=_sums(layout_marks(ends[:, 0], ends[:, 1], LIMITS), kinds, len(first)),
            layout_limits=LIMITS,
            repeats=_sums(np.vstack([np.empty((0, 4), bool), *repeats]), kinds, len(first)),
        )

    @property
    def head(self) -> Bools:
        """Which predicates have a count above the mean. The others are the tail."""
        counts = self.predicate_counts
        return np.asarray(counts * len(counts) > counts.sum())

    def first(self, predicates: int) -> Self:
        """Return the counts of the first so many predicates."""
        kept = self.triplets[:, 2] < predicates
        return replace(
            self,
            triplets=self.triplets[kept],
            counts=self.counts[kept],
            predicate_counts=self.predicate_counts[:predicates],
            layouts=self.layouts[kept],
            repeats=self.repeats[kept],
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

    def layout_shares(
        self, triplets: Ints, subjects: Floats, objects: Floats, few: float
    ) -> Floats:
        """Return the share of annotations like each triplet whose boxes lie at least as oddly.

        The triplet's own count with `few` of its predicate's, and those with `few` of all others.
        """
        if not len(self.counts):
            return np.ones(len(triplets))
        by_predicate = self._predicate_layouts
        overall = (by_predicate.sum(axis=0) + 1) / (self.counts.sum() + 1)
        usual = (by_predicate + few * overall) / (self.predicate_counts[:, None] + few)
        at, seen = self._find(triplets)
        shares = seen * self.layouts[at] + few * usual[triplets[:, 2]]
        shares /= seen * self.counts[at, None] + few
        marks = layout_marks(subjects, objects, self.layout_limits)
        return np.asarray(shares.min(axis=1, where=marks, initial=1))

    def repeat_shares(self, triplets: Ints, few: float) -> Floats:
        """Return how often such a subject, and such an object, has a second partner of that class.

        Only images that offer one count. A triplet's own count with `few` of its predicate's.
        """
        if not len(self.counts):
            return np.ones((len(triplets), 2))
        by_predicate = self._predicate_repeats[triplets[:, 2]]
        usual = (by_predicate[:, 2:] + 1) / (by_predicate[:, :2] + 2)
        at, seen = self._find(triplets)
        own = seen * self.repeats[at]
        return np.asarray((own[:, 2:] + few * usual) / (own[:, :2] + few))

    def _find(self, triplets: Ints) -> tuple[Ints, Bools]:
        """Return each triplet's row, and a column that says whether it has one."""
        keys, wanted = self._index[0], _keys(*triplets.T)
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return at, (keys[at] == wanted)[:, None]

    @cached_property
    def _predicate_repeats(self) -> Ints:
        return _sums(self.repeats, self.triplets[:, 2], len(self.predicate_counts))

    @cached_property
    def _predicate_layouts(self) -> Ints:
        return _sums(self.layouts, self.triplets[:, 2], len(self.predicate_counts))

    def _sum_from(self, first: Ints, span: int) -> Ints:
        keys, running = self._index
        return running[np.searchsorted(keys, first + span)] - running[np.searchsorted(keys, first)]

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        return _keys(*self.triplets.T), np.append(0, self.counts.cumsum())

    def check_stored(self, sizes: fields.Sizes) -> None:
        predicates, known = self.triplets[:, 2], len(self.predicate_counts)
        fields.require((np.diff(self._index[0]) > 0).all(), "its triplets are out of order")
        fields.require(
            np.array_equal(np.bincount(predicates, self.counts, known), self.predicate_counts)
            and (self.layouts <= self.counts[:, None]).all(),
            "its counts do not add up",
        )


def class_triplets(graph: SceneGraph) -> Ints:
    """Return the subject class, object class and predicate of each relation."""
    rows = graph.relations.copy()
    rows[:, :2] = graph.labels[rows[:, :2]]
    return rows


@kernel
def _repeat_marks(boxes: Floats, labels: Ints, relations: Ints) -> Bools:
    """Mark whether each relation's subject, and its object, could have another partner of the
    same class; and then whether each has one, by the same predicate."""
    identity = identities(boxes, labels)
    count, ends = len(boxes), identity[relations[:, 0]] * len(boxes) + identity[relations[:, 1]]
    known = set(relations[:, 2] * count**2 + ends)
    marks = np.zeros((len(relations), 4), np.bool_)
    for row in range(len(relations)):
        subject, target = identity[relations[row, 0]], identity[relations[row, 1]]
        said = relations[row, 2] * count**2
        for other in identity:
            if other in (subject, target):
                continue
            if labels[other] == labels[target]:
                marks[row, 0] = True
                marks[row, 2] |= said + subject * count + other in known
            if labels[other] == labels[subject]:
                marks[row, 1] = True
                marks[row, 3] |= said + other * count + target in known
    return marks


def _sums(table: Array, kinds: Ints, count: int) -> Ints:
    """Add up the rows of each kind."""
    sums = [np.bincount(kinds, column, count) for column in table.T]
    return np.reshape(sums, (table.shape[1], count)).T.astype(np.int32)


def _keys(subjects: Ints, objects: Ints, predicates: Ints | int) -> Ints:
    return np.asarray((np.asarray(subjects, np.int64) * MAX_ID + objects) * MAX_ID + predicates)
