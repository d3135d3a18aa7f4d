"""Shortlist each row's labels by their prototypes, and score them in the same pass."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from scipy.special import expit

from calibrant.arrays import Array, Floats, Ints, kernel
from calibrant.labels.prefetching import prefetch
from calibrant.labels.scorers.interface import Rows
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.scorers.shortlist.margins import fit_margins
from calibrant.labels.scorers.shortlist.prototypes import affordable, prototypes
from calibrant.labels.search import largest, likeliest, scattered
from calibrant.labels.sets import Sets, sets_from
from calibrant.progress import Progress, counted, part_of
from calibrant.store import fields, storable

_COUNT_POWER = 0.15  # How much a label's being common helps it on to a shortlist.
_NAME_WEIGHT = 0.5  # Beside one of its rows.
# If one label in so many has a feature, adding all is faster than picking them.
_SPARSEST_LINE = 12
_ROWS_OF_A_TASK, _LABELS_OF_A_TASK = 4096, 2048


class Shortlist(NamedTuple):
    """Each row's labels in rising order, and what is known of each. All are (rows, length)."""

    labels: Ints
    margins: Floats
    cosines: Floats
    name_cosines: Floats
    name_shares: Floats  # How much of the label's name the row has.

    @classmethod
    def of(cls, logits: Floats, length: int) -> Shortlist:
        """List the best of every label's log-odds."""
        best = likeliest(logits, length)
        labels, listed = (part.reshape(len(logits), -1) for part in (best.indices, best.data))
        nothing = np.zeros_like(listed)
        return cls(labels.astype(np.int32), listed / 2, expit(listed), nothing, nothing)


@storable("shortlist-scorer")
@dataclass
class ShortlistScorer:
    """An inverted index: feature f has the entries `offsets[f]:offsets[f + 1]`.

    An entry has a label and two `steps`, in that label's `units`: the feature's part in the
    prototype, and its weight in the margin. `names` has the features of each label's name.
    """

    stored = fields.declare(
        offsets=fields.offsets("features", into="entries", dtype="int32"),
        labels=fields.indices("entries", into="labels", dtype="int32"),
        steps=fields.array("int8", "entries", 2),
        units=fields.array("float32", "labels", 2, low=0),
        intercepts=fields.array("float32", "labels"),
        priors=fields.array("float32", "labels", low=0),
        names=fields.csr("float32", "labels", "features"),
        length=fields.integer(1, 10_000),
    )

    offsets: Ints
    labels: Ints
    steps: Ints
    units: Floats
    intercepts: Floats
    priors: Floats
    names: sparse.csr_array
    length: int

    @classmethod
    def fit(
        cls,
        X: sparse.csr_array,
        Y: Sets,
        names: sparse.csr_array,
        length: int,
        n_jobs: int | None,
        progress: Progress,
    ) -> Self:
        rows, count = Y.shape
        occurs = np.bincount(X.indices, minlength=X.shape[1])
        full, members = occurs > 0.9 * rows, Y.T.tocsr()
        # A label's name counts as one more of its rows.
        named = sparse.hstack([members, sparse.eye_array(count, dtype=np.int8)], format="csr")
        found = prototypes(as_rows(sparse.vstack([X, _NAME_WEIGHT * names])), named, full)
        postings = affordable(found.T.tocsr(), occurs / rows, full)
        priors = (np.diff(members.indptr) + 0.5).astype(np.float32) ** _COUNT_POWER
        self = cls(
            postings.indptr,
            postings.indices,
            np.zeros((postings.nnz, 2), np.int8),
            np.zeros((count, 2), np.float32),
            np.zeros(count, np.float32),
            priors,
            names,
            length,
        )
        support = postings.T.tocsr()
        del found, postings
        self._keep(0, support)
        row_parts, label_parts = _parts(rows, _ROWS_OF_A_TASK), _parts(count, _LABELS_OF_A_TASK)
        with Parallel(n_jobs, prefer="threads", return_as="generator") as parallel:
            tasks = (delayed(self._labels)(X[part]) for part in row_parts)
            listed = np.vstack(
                list(counted(parallel(tasks), len(row_parts), part_of(progress, 0, 2)))
            )
            rivals = sets_from(np.arange(rows + 1) * listed.shape[1], listed.ravel(), count)
            signs = (2 * Y - rivals).T.tocsr()
            tasks = (delayed(fit_margins)(X, occurs, support[at], signs[at]) for at in label_parts)
            solved = list(counted(parallel(tasks), len(label_parts), part_of(progress, 1, 2)))
        support.data, self.intercepts = map(np.concatenate, zip(*solved, strict=True))
        self._keep(1, support)
        return replace(self)  # Without the `_table` of the prototypes alone.

    def __call__(self, rows: Rows) -> sparse.csr_array:
        found = self.shortlist(rows.features)
        return scattered(2 * found.margins, found.labels, len(self.priors))

    def shortlist(self, X: sparse.csr_array, length: int | None = None) -> Shortlist:
        rows, names = (X.indptr, X.indices, X.data), self.names
        labels, cosines, margins = self._search(X, length or self.length)
        by_name = _name_matches(*rows, X.shape[1], labels, names.indptr, names.indices, names.data)
        return Shortlist(labels, margins + self.intercepts[labels], cosines, *by_name)

    def weights_at(self, features: Ints, labels: Ints) -> Floats:
        """Return the weight of each pair of a feature and a label."""
        steps = _steps_at(self.offsets, self.labels, self.steps, features, labels)
        return np.asarray(steps * self.units[labels, 1])

    def _labels(self, X: sparse.csr_array) -> Ints:
        return self._search(X, self.length)[0]

    def _search(self, X: sparse.csr_array, length: int) -> tuple[Ints, Floats, Floats]:
        index = (self.offsets, self.labels, self.steps, *self._table, self.units, self.priors)
        return _search(X.indptr, X.indices, X.data, *index, length)

    @cached_property
    def _table(self) -> tuple[Ints, Ints]:
        """Each feature's line or -1, and the lines: all labels' steps, for a common feature."""
        lengths, count = np.diff(self.offsets), len(self.priors)
        common = lengths * _SPARSEST_LINE >= count
        table, entries = np.zeros((common.sum(), count, 2), np.int8), common.repeat(lengths)
        lines = np.arange(len(table)).repeat(lengths[common])
        table[lines, self.labels[entries]] = self.steps[entries]
        line_of = np.where(common, common.cumsum() - 1, -1).astype(np.int32)
        return line_of, table.reshape(-1, 2 * count)

    def _keep(self, column: int, values: sparse.csr_array) -> None:
        """Round (labels, features), which has just the index's entries, to bytes."""
        lengths = np.diff(values.indptr)
        units = np.zeros(len(lengths), np.float32)
        starts = values.indptr[:-1][lengths > 0]
        units[lengths > 0] = np.maximum.reduceat(np.abs(values.data), starts) / 127
        steps = np.rint(values.data / np.maximum(units, 1e-30).repeat(lengths)).astype(np.int8)
        by_label = sparse.csr_array((steps, values.indices, values.indptr), values.shape)
        self.steps[:, column], self.units[:, column] = by_label.tocsc().data, units


def _parts(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


@kernel
def _search(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    offsets: Ints,
    labels: Ints,
    steps: Ints,
    lines: Ints,
    table: Ints,
    units: Floats,
    priors: Floats,
    length: int,
) -> tuple[Ints, Floats, Floats]:
    shape = (len(indptr) - 1, min(length, len(priors)))
    listed = np.empty(shape, np.int32)
    cosines, margins = np.empty(shape, np.float32), np.empty(shape, np.float32)
    totals, merits = np.empty(2 * len(priors), np.float32), np.empty_like(priors)
    gains = units[:, 0] * priors
    for row in range(len(listed)):
        totals[:] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            prefetch(offsets, 4 * indices[min(entry + 16, len(indices) - 1)])
            soon = offsets[indices[min(entry + 6, len(indices) - 1)]]
            prefetch(labels, 4 * soon)
            prefetch(labels, 4 * soon + 64)
            prefetch(steps, 2 * soon)
            value = data[entry]
            start, stop = np.uint64(offsets[indices[entry]]), np.uint64(offsets[indices[entry] + 1])
            if (stop - start) * _SPARSEST_LINE >= len(priors):
                line = np.uint64(lines[indices[entry]])
                for at in range(len(totals)):
                    totals[at] += value * np.float32(table[line, at])
                continue
            for posting in range(start, stop):
                own = np.uint64(2) * np.uint32(labels[posting])
                totals[own] += value * np.float32(steps[posting, 0])
                totals[own + np.uint64(1)] += value * np.float32(steps[posting, 1])
        for label in range(np.uint64(len(merits))):
            # Where a row says nothing, the commonest labels come first.
            merits[label] = totals[label + label] * gains[label] + np.float32(1e-4) * priors[label]
        best = largest(merits, length)
        for label in best:
            place = 0
            for other in range(len(best)):
                place += best[other] < label
            listed[row, place] = label
            cosines[row, place] = totals[2 * label] * units[label, 0]
            margins[row, place] = totals[2 * label + 1] * units[label, 1]
    return listed, cosines, margins


@kernel
def _name_matches(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    width: int,
    listed: Ints,
    starts: Ints,
    features: Ints,
    values: Floats,
) -> Array:
    matches, present = np.zeros((2, *listed.shape), np.float32), np.zeros(width, np.float32)
    for row in range(len(listed)):
        for entry in range(indptr[row], indptr[row + 1]):
            present[indices[entry]] = data[entry]
        for place, label in enumerate(listed[row]):
            cosine, met, square = np.float32(0), np.float32(0), np.float32(1e-12)
            for entry in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
                value, found = values[entry], present[np.uint32(features[entry])]
                cosine += value * found
                met += value * value * np.float32(found != 0)
                square += value * value
            matches[0, row, place], matches[1, row, place] = cosine, met / square
        for entry in range(indptr[row], indptr[row + 1]):
            present[indices[entry]] = 0
    return matches


@kernel
def _steps_at(offsets: Ints, labels: Ints, steps: Ints, features: Ints, wanted: Ints) -> Floats:
    found = np.zeros(len(features), np.float32)
    for at, feature in enumerate(features):
        start, stop = offsets[feature], offsets[feature + 1]
        entry = start + np.searchsorted(labels[start:stop], wanted[at])
        if entry < stop and labels[entry] == wanted[at]:
            found[at] = steps[entry, 1]
    return found
