"""Nearest training rows by cosine, at a cost per query that does not grow with the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.prefetching import prefetch
from calibrant.labels.scorers.regression import occurrences
from calibrant.labels.search import largest
from calibrant.store import fields, storable

_MAX_ROWS = 20_000
_MAX_STEPS = 30_000  # Multiplications for an average query.
_MAX_DENSE_STEPS = 300_000


@storable("neighbours")
@dataclass
class Neighbours:
    """An inverted index: `postings` is (features, indexed rows), and `rows` says which those are.

    Large data is sampled. Of sparse features the commonest are left out: they cost most, and say
    least about which rows are alike.
    """

    stored = fields.declare(
        postings=fields.csr("float32", "features", "rows"),
        rows=fields.indices("rows", into="training_rows"),
        importance=fields.array("float", "features", low=0),
    )

    postings: sparse.csr_array
    rows: Ints
    importance: Floats

    @classmethod
    def fit(cls, X: sparse.csr_array, importance: Floats, steps: int = _MAX_STEPS) -> Self:
        """Index the rows, with each feature scaled by its `importance`, for searches of `steps`."""
        total, width = X.shape
        full = occurrences(X.indices, width) == total
        limit = min(total, _MAX_ROWS, max(_MAX_DENSE_STEPS // max(full.sum(), 1), 200))
        rows = np.sort(np.random.default_rng(0).permutation(total)[:limit])
        X = X[rows]
        counts = occurrences(X.indices, width).astype(int) * ~full
        order = np.argsort(counts, kind="stable")
        kept = np.zeros(width, np.float32)
        kept[order] = np.cumsum(counts[order] ** 2) <= min(steps, _MAX_STEPS) * limit
        importance = kept * importance
        X.data *= importance[X.indices]
        X.eliminate_zeros()
        X.data /= np.repeat(np.sqrt((X * X).sum(axis=1)), np.diff(X.indptr)) + np.float32(1e-12)
        return cls(X.T.tocsr(), rows, importance)

    @classmethod
    def exact(cls, postings: sparse.csr_array) -> Self:
        """Rank all the rows of (features, rows) by their plain dot product with a query."""
        features, rows = postings.shape
        return cls(postings, np.arange(rows), np.ones(features, np.float32))

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(len(self.rows), "it indexes no rows")

    def __call__(self, X: sparse.csr_array, k: int) -> tuple[Ints, Floats]:
        """Return the `k` nearest rows, nearest first, and their cosines."""
        index = (self.postings.indptr, self.postings.indices, self.postings.data)
        rows = (X.indptr, X.indices, X.data, self.importance)
        found, cosines = _nearest(*rows, *index, len(self.rows), k)
        return self.rows[found], cosines


@kernel
def _nearest(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    importance: Floats,
    starts: Ints,
    postings: Ints,
    weights: Floats,
    indexed: int,
    k: int,
) -> tuple[Ints, Floats]:
    shape = (len(indptr) - 1, min(k, indexed))
    found, cosines = np.empty(shape, np.int64), np.empty(shape, np.float32)
    products = np.empty(indexed, np.float32)
    for row in range(len(found)):
        products[:] = 0
        square = 1e-12
        for entry in range(indptr[row], indptr[row + 1]):
            later = indices[min(entry + 16, len(indices) - 1)]
            prefetch(starts, starts.itemsize * later)
            prefetch(importance, importance.itemsize * later)
            soon = starts[indices[min(entry + 6, len(indices) - 1)]]
            prefetch(postings, postings.itemsize * soon)
            prefetch(weights, weights.itemsize * soon)
            value = data[entry] * importance[indices[entry]]
            start, stop = np.uint64(starts[indices[entry]]), np.uint64(starts[indices[entry] + 1])
            square += value * value
            for posting in range(start, stop):
                products[np.uint32(postings[posting])] += value * weights[posting]
        for rank, nearest in enumerate(largest(products, k)):
            found[row, rank], cosines[row, rank] = nearest, products[nearest] / np.sqrt(square)
    return found, cosines
