"""The first stage: several cheap models, each with its own view of which labels a row has."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints
from calibrant.labels.rerank.neighbours import Neighbours
from calibrant.labels.rerank.scorers import TOLERANCE, fit_logits, relevance
from calibrant.labels.scorers.linear import CompactScorer, fit_linear
from calibrant.labels.sets import SetCounts, Sets, keys
from calibrant.store import storable

_NEIGHBOURS = 24
_HINGE_SHARE = 1 / 12  # The squared hinge is best at about this share of the logistic C.
_MAX_WHOLE_SETS = 512
_MAX_WHOLE_WEIGHTS = 25_000_000
_MAX_WHOLE_WORK = 1_500_000_000
_MAX_PAIRED_LABELS = 1024


@dataclass
class Evidence:
    """What the first stage says about some rows. Sets are named by position in `known`."""

    known: SetCounts
    logits: Floats  # (rows, labels)
    margins: Floats  # (rows, labels)
    set_logits: Floats  # (rows, the commonest sets)
    neighbour_sets: Ints  # (rows, neighbours)
    cosines: Floats  # (rows, neighbours)
    affinity: Floats  # (slots, slots): how much more often two labels meet than by chance
    slots: Ints  # (labels,)


def label_slots(Y: Sets) -> Ints:
    """Number the labels by falling frequency. The rarest of very many share the last number."""
    order = np.argsort(-Y.sum(axis=0, dtype=int), kind="stable")
    return np.minimum(np.argsort(order), _MAX_PAIRED_LABELS).astype(np.int32)


@storable("first-stage")
@dataclass
class FirstStage:
    """Support-vector margins for labels, a model for each common set, neighbours, and counts."""

    known: SetCounts
    hinge: CompactScorer
    whole: CompactScorer
    neighbours: Neighbours
    row_sets: Ints
    affinity: Floats
    slots: Ints

    @classmethod
    def fit(
        cls,
        X: sparse.csr_array,
        expanded: sparse.csr_array,
        Y: Sets,
        slots: Ints,
        C: float,
        whole_sets: int,
        n_jobs: int | None,
    ) -> Self:
        known = SetCounts.of(Y)
        row_sets = known.find(keys(Y))
        whole_sets = int(np.clip(np.sum(known.counts > 1), 1, whole_sets))
        whole = fit_logits(expanded, _one_hot(row_sets, whole_sets), C, n_jobs)
        hinge = fit_linear(
            expanded,
            Y,
            C * _HINGE_SHARE,
            loss="squared_hinge",
            variances=relevance,
            tol=TOLERANCE,
            n_jobs=n_jobs,
        )
        # Rows are alike if they share the features that decide labels.
        decisive = np.sqrt(np.einsum("fl,fl->f", hinge.weights, hinge.weights))[: X.shape[1]]
        neighbours = Neighbours.fit(X, np.sqrt(decisive + np.float32(1e-3)))
        return cls(known, hinge.compact(), whole, neighbours, row_sets, _affinity(Y, slots), slots)

    def __call__(self, X: sparse.csr_array, expanded: sparse.csr_array, logits: Floats) -> Evidence:
        nearest, cosines = self.neighbours(X, _NEIGHBOURS)
        return Evidence(
            self.known,
            logits,
            self.hinge(expanded),
            self.whole(expanded),
            self.row_sets[nearest],
            cosines,
            self.affinity,
            self.slots,
        )


def affordable_sets(X: sparse.csr_array) -> int:
    """Return how many whole sets can have a model of their own, in bounded time and memory."""
    by_size, by_time = _MAX_WHOLE_WEIGHTS // max(X.shape[1], 1), _MAX_WHOLE_WORK // max(X.nnz, 1)
    return max(min(_MAX_WHOLE_SETS, by_size, by_time), 16)


def _one_hot(classes: Ints, width: int) -> sparse.coo_array:
    rows = np.flatnonzero(classes < width)
    ones = np.ones(len(rows), np.int8)
    return sparse.coo_array((ones, (rows, classes[rows])), shape=(len(classes), width))


def _affinity(Y: Sets, slots: Ints) -> Floats:
    """Smoothed pointwise mutual information. The diagonal has each label's log frequency."""
    present = Y.astype(np.float32) @ _one_hot(slots, slots.max() + 1).tocsr()
    counts = present.sum(axis=0)
    expected = np.outer(counts, counts) / Y.shape[0]
    affinity = np.log(((present.T @ present).toarray() + 0.5) / (expected + 0.5))
    np.fill_diagonal(affinity, np.log((counts + 0.5) / Y.shape[0]))
    return np.ascontiguousarray(affinity, np.float32)
