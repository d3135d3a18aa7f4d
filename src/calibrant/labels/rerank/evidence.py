"""The first stage: several cheap models, each with its own view of which labels a row has."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints
from calibrant.labels.rerank.expansion import landmark_count
from calibrant.labels.rerank.listing import Listing
from calibrant.labels.rerank.neighbours import Neighbours
from calibrant.labels.scorers import Rows, Scorer, for_every_label
from calibrant.labels.scorers.linear import CompactScorer
from calibrant.labels.scorers.linear.lanes import LANES
from calibrant.labels.scorers.regression import Penalty, occurrences
from calibrant.labels.sets import SetCounts, Sets, keys, label_counts
from calibrant.store import fields, storable

_MAX_WHOLE_SETS = 512
_MAX_WHOLE_WEIGHTS = 25_000_000
_MAX_WHOLE_WORK = 1_500_000_000
_MAX_WHOLE_FEATURES = 1 << 15
_RAREST_WHOLE_SET = 1 / 2000  # Of the rows. Rarer sets decide too few predictions.
_MAX_PAIRED_LABELS = 1024


@dataclass
class Evidence:
    """What the first stage says about some rows. Sets are named by position in `known`.

    Scores of labels have a column for each label of the `listing`.
    """

    known: SetCounts
    logits: Floats  # (rows, columns)
    margins: Floats  # (rows, columns)
    set_logits: Floats  # (rows, the commonest sets)
    neighbour_sets: Ints  # (rows, neighbours)
    cosines: Floats  # (rows, neighbours)
    affinity: Floats  # (slots, slots): how much more often two labels meet than by chance
    slots: Ints  # (labels,)
    listing: Listing
    # With experts: the scorer's log-odds and then each of theirs, of which `logits` is the blend.
    sources: tuple[Floats, ...] = ()
    label_features: Floats | None = None  # Of a shortlist that is still to be judged.
    longer: Evidence | None = None  # In training, the same rows with their long lists.

    def without_neighbours(self) -> Self:
        none = slice(None), slice(0)
        return replace(self, neighbour_sets=self.neighbour_sets[none], cosines=self.cosines[none])


def label_slots(Y: Sets) -> Ints:
    """Number the labels by falling frequency. The rarest of very many share the last number."""
    order = np.argsort(-label_counts(Y), kind="stable")
    return np.minimum(np.argsort(order), _MAX_PAIRED_LABELS).astype(np.int32)


@storable("first-stage")
@dataclass
class FirstStage:
    """Support-vector margins for labels, a model for each common set, neighbours, and counts."""

    stored = fields.declare(
        known=fields.nested(SetCounts, "labels", "sets"),
        hinge=fields.nested(CompactScorer, "labels", features="expanded"),
        whole=fields.nested(CompactScorer, features="expanded", labels="modelled"),
        neighbours=fields.nested(Neighbours, "features", "training_rows") | None,
        row_sets=fields.indices("training_rows", into="sets"),
        affinity=fields.array("float32", "slots", "slots"),
        slots=fields.indices("labels", into="slots", dtype="int32"),
        nearest=fields.integer(1, 1000),
    )

    known: SetCounts
    hinge: CompactScorer
    whole: CompactScorer
    neighbours: Neighbours | None
    row_sets: Ints
    affinity: Floats
    slots: Ints
    nearest: int = 24

    @classmethod
    def fit(
        cls,
        rows: Rows,
        Y: Sets,
        slots: Ints,
        penalty: Penalty,
        whole_sets: int,
        with_neighbours: bool,
        n_jobs: int | None,
    ) -> Self:
        X, expanded = rows.features, rows.expanded
        known = SetCounts.of(Y)
        row_sets = known.find(keys(Y))
        whole_sets = int(np.clip(np.sum(known.counts > 1), 1, whole_sets))
        whole = _fit_whole_sets(expanded, _one_hot(row_sets, whole_sets), penalty, n_jobs)
        hinge = penalty.fit_margins(expanded, Y, n_jobs)
        neighbours = _fit_neighbours(X, hinge.weights) if with_neighbours else None
        affinity = label_affinity(Y, slots)
        return cls(known, hinge.compact(), whole, neighbours, row_sets, affinity, slots)

    def __call__(self, rows: Rows, scorer: Scorer) -> Evidence:
        count = rows.features.shape[0]
        nearest: Ints = np.zeros((count, 0), np.int64)
        cosines: Floats = np.zeros((count, 0), np.float32)
        if self.neighbours:
            nearest, cosines = self.neighbours(rows.features, self.nearest)
        return Evidence(
            self.known,
            for_every_label(scorer(rows)),
            self.hinge(rows.expanded),
            self.whole(rows.expanded),
            self.row_sets[nearest],
            cosines,
            self.affinity,
            self.slots,
            Listing(None, len(self.slots)),
        )

    def check_stored(self, sizes: fields.Sizes) -> None:
        modelled = len(self.whole.intercepts)
        fields.require(0 < modelled <= len(self.known.counts), "it models sets that it lacks")


def affordable_sets(X: sparse.csr_array, Y: Sets, kernel: bool) -> int:
    """Return how many whole sets are worth a model of their own, in bounded time and memory."""
    landmarks = landmark_count(X.shape[0]) if kernel else 0
    by_size = _MAX_WHOLE_WEIGHTS // max(X.shape[1] + landmarks, 1)
    by_time = _MAX_WHOLE_WORK // max(X.nnz + landmarks * X.shape[0], 1)
    common = np.sum(SetCounts.of(Y).counts >= _RAREST_WHOLE_SET * Y.shape[0])
    by_use = LANES * -(-int(common) // LANES)
    return max(min(_MAX_WHOLE_SETS, by_size, by_time, by_use), 16)


def _fit_neighbours(X: sparse.csr_array, weights: Floats) -> Neighbours:
    """Rows are alike if they share the features that decide labels."""
    decisive = np.sqrt(np.einsum("fl,fl->f", weights, weights))[: X.shape[1]]
    return Neighbours.fit(X, np.sqrt(decisive + np.float32(1e-3)))


def _fit_whole_sets(
    X: sparse.csr_array, Y: Sets, penalty: Penalty, n_jobs: int | None
) -> CompactScorer:
    """These models are many, and lose nothing by reading only the commonest features."""
    if X.shape[1] <= _MAX_WHOLE_FEATURES:
        return penalty.fit_logits(X, Y, n_jobs)
    counts = occurrences(X.indices, X.shape[1])
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MAX_WHOLE_FEATURES])
    narrow = penalty.fit_logits(X[:, kept], Y, n_jobs)
    steps, units = np.zeros((X.shape[1], Y.shape[1]), np.int8), np.zeros(X.shape[1], np.float32)
    steps[kept], units[kept] = narrow.steps, narrow.units
    return CompactScorer(steps, units, narrow.intercepts)


def _one_hot(classes: Ints, width: int) -> sparse.coo_array:
    rows = np.flatnonzero(classes < width)
    ones = np.ones(len(rows), np.int8)
    return sparse.coo_array((ones, (rows, classes[rows])), shape=(len(classes), width))


def label_affinity(Y: Sets, slots: Ints) -> Floats:
    """Smoothed pointwise mutual information. The diagonal has each label's log frequency."""
    present = Y.astype(np.float32) @ _one_hot(slots, slots.max() + 1).tocsr()
    counts = present.sum(axis=0)
    expected = np.outer(counts, counts) / Y.shape[0]
    affinity = np.log(((present.T @ present).toarray() + 0.5) / (expected + 0.5))
    np.fill_diagonal(affinity, np.log((counts + 0.5) / Y.shape[0]))
    return np.ascontiguousarray(affinity, np.float32)
