"""Which label each column of some scores stands for: the same in all rows, or a row's shortlist."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Array, Floats, Ints, kernel
from calibrant.labels.sets import Sets, sets_from, sizes


@dataclass
class Listing:
    """Column i of a row is the label `labels[row, i]`, and those rise. With None, it is label i."""

    labels: Ints | None
    count: int  # Of all labels, listed or not.

    def of_labels(self, values: Array) -> Array:
        """Return each column's value, given each label's."""
        return values[None] if self.labels is None else values[self.labels]

    def picked(self, scores: Floats) -> Floats:
        """Return the columns' scores, given (rows, labels)."""
        return scores if self.labels is None else np.take_along_axis(scores, self.labels, axis=1)

    def in_labels(self, sets: Sets, rows: Ints | None = None) -> Sets:
        """Turn sets of columns into sets of labels: one for each row, or for each of `rows`."""
        if self.labels is None:
            return sets
        rows = np.arange(sets.shape[0]) if rows is None else rows
        labels = self.labels[rows.repeat(sizes(sets)), sets.indices]
        return sets_from(sets.indptr, labels, self.count)

    def in_columns(self, sets: Sets, rows: Ints | None = None) -> Sets:
        """The reverse of `in_labels`. Labels that are not listed drop out."""
        if self.labels is None:
            return sets
        rows = np.arange(sets.shape[0]) if rows is None else rows
        columns = columns_of(self.labels, rows.repeat(sizes(sets)), sets.indices)
        offsets = np.r_[0, np.cumsum(columns >= 0)][sets.indptr]
        return sets_from(offsets, columns[columns >= 0], self.labels.shape[1])


@kernel
def columns_of(shortlists: Ints, rows: Ints, labels: Ints) -> Ints:
    """Return each label's place in its row's shortlist, or -1."""
    columns = np.empty(len(labels), np.int32)
    for at, label in enumerate(labels):
        row, found = np.uint64(rows[at]), np.int32(0)
        for place in range(shortlists.shape[1]):
            found = np.int32(found + (place + 1) * (shortlists[row, place] == label))
        columns[at] = found - 1
    return columns
