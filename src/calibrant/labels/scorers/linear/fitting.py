"""Split the labels into blocks, solve each on a thread, and score rows with the result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Array, Bools, Floats, Ints, kernel, vector_kernel
from calibrant.labels.prefetching import prefetch
from calibrant.labels.scorers.linear import dual, newton
from calibrant.labels.scorers.linear.lanes import LANES, load_from, spread, store
from calibrant.labels.threads import single_threaded_blas
from calibrant.store import fields, storable

type Loss = Literal["logistic", "squared_hinge"]
# Given rows and their (rows, labels) truth, the prior standard deviation of each (feature, label)
# weight. As bytes, they take the least time to read.
type Spreads = Callable[[sparse.csr_array, Bools], Array]


@storable("linear-scorer")
@dataclass
class LinearScorer:
    """Weights of shape (features, labels), and one intercept per label."""

    stored = fields.declare(
        weights=fields.array("float", "features", "labels"),
        intercepts=fields.array("float", "labels"),
    )

    weights: Floats
    intercepts: Floats

    def __call__(self, X: Any) -> Floats:
        """Return (rows, labels) scores, which do not depend on how the rows are batched."""
        rows = as_rows(X)
        if rows.shape[1] != len(self.weights):
            raise ValueError(f"X has {rows.shape[1]} features, not {len(self.weights)}.")
        return _scores(rows.indptr, rows.indices, rows.data, self.weights, self.intercepts)

    def compact(self) -> CompactScorer:
        return CompactScorer(*_to_bytes(self.weights), self.intercepts)


@storable("compact-scorer")
@dataclass
class CompactScorer:
    """A quarter of the size: each weight is a byte, in `units` that differ by feature."""

    stored = fields.declare(
        steps=fields.array("int8", "features", "labels"),
        units=fields.array("float32", "features", low=0),
        intercepts=fields.array("float32", "labels"),
    )

    steps: Ints
    units: Floats
    intercepts: Floats

    def __call__(self, X: sparse.csr_array) -> Floats:
        steps = np.ascontiguousarray(self.steps)
        return _compact_scores(X.indptr, X.indices, X.data, steps, self.units, self.intercepts)


def as_rows(X: Any) -> sparse.csr_array:
    """Return the float32 CSR form that kernels read, without copying what already has it."""
    if not (isinstance(X, sparse.csr_array) and X.dtype == np.float32):
        X = sparse.csr_array(X, dtype=np.float32)
    if X.indices.dtype != np.int32 and X.nnz < 2**31:
        parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
        X = sparse.csr_array(parts, shape=X.shape)
    return X


def filled_rows(values: Floats) -> sparse.csr_array:
    """Turn a matrix with few zeros into CSR, several times faster than SciPy. It is used up."""
    rows, width = values.shape
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    starts = np.arange(rows + 1, dtype=np.int32 if values.size < 2**31 else np.int64) * width
    cells = sparse.csr_array((values.ravel(), columns, starts), (rows, width))
    cells.eliminate_zeros()
    return cells


def is_mostly_filled(X: sparse.csr_array) -> bool:
    return bool(X.nnz > 0.5 * X.shape[0] * X.shape[1])


def fit_linear(
    X: Any,
    Y: Any,
    C: float | Floats = 1.0,
    *,
    loss: Loss = "logistic",
    spreads: Spreads | None = None,
    tol: float = 1e-3,
    n_jobs: int | None = None,
) -> LinearScorer:
    """Minimise Σ C·loss(margin) + ‖w‖²/2 for each 0/1 column of `Y`, the intercept unpenalised.

    `C` is a number, or anything that broadcasts to (rows, labels), so it also weighs rows.
    `tol` bounds how far the objective stays above its minimum, as a share of it.
    A label that is always off or always on gets a constant score.
    """
    # Centring changes only the intercept, and makes dense features far better conditioned.
    centre = None if sparse.issparse(X) else np.mean(X, axis=0, dtype=np.float64)
    rows = as_rows(X if centre is None else X - centre)
    Y = sparse.csc_array(Y, dtype=bool)
    costs = np.broadcast_to(np.asarray(C, np.float32), Y.shape)
    blocks = [slice(start, start + LANES) for start in range(0, Y.shape[1], LANES)]
    weights = np.empty((X.shape[1], Y.shape[1]), np.float32)
    intercepts = np.empty(Y.shape[1], np.float32)
    with single_threaded_blas():
        solved = Parallel(
            n_jobs if len(blocks) > 1 else 1, prefer="threads", return_as="generator"
        )(
            delayed(_fit_block)(rows, Y[:, block], costs[:, block], spreads, loss, tol)
            for block in blocks
        )
        for block, solution in zip(blocks, solved, strict=True):
            weights[:, block], intercepts[block] = solution
        if centre is not None:
            intercepts -= centre @ weights
    return LinearScorer(weights, intercepts)


def _fit_block(
    X: sparse.csr_array,
    Y: sparse.csc_array,
    costs: Floats,
    spreads: Spreads | None,
    loss: Loss,
    tol: float,
) -> tuple[Floats, Floats]:
    truth, hinge = Y.toarray(order="C"), loss == "squared_hinge"
    signs = truth * np.float32(2) - np.float32(1)
    total = costs.sum(axis=0, dtype=np.float64)
    positive = np.einsum("ij,ij->j", costs, truth, dtype=np.float64)
    share = positive / np.maximum(total, 1e-300)
    constant = (share < 1e-9) | (share > 1 - 1e-9)
    # Half a row's benefit of the doubt keeps a constant label's score finite.
    share = np.clip(share, 0.5 / (len(truth) + 1), 1 - 0.5 / (len(truth) + 1))
    start = 2 * share - 1 if hinge else logit(share)
    if constant.any():
        costs = costs * ~constant
    scales = None if spreads is None else spreads(X, truth)

    weights, intercepts, converged = dual.ascend(X, signs, costs, scales, start, hinge, tol)
    if not converged.all():
        left = ~converged
        variances = None if scales is None else scales[:, left].astype(float) ** 2
        weights[:, left], intercepts[left] = newton.descend(
            X, signs[:, left], costs[:, left], variances, start[left], hinge, tol
        )
    return weights, intercepts


@kernel
def _scores(
    indptr: Ints, indices: Ints, data: Floats, weights: Array, intercepts: Floats
) -> Floats:
    scores = np.empty((len(indptr) - 1, len(intercepts)), np.float32)
    for row in range(len(scores)):
        total = scores[row]
        for label in range(len(total)):
            total[label] = intercepts[label]
        for entry in range(indptr[row], indptr[row + 1]):
            feature, value = weights[indices[entry]], data[entry]
            for label in range(len(total)):
                total[label] += value * np.float32(feature[label])
    return scores


@vector_kernel
def _to_bytes(weights: Floats) -> tuple[Ints, Floats]:
    steps, units = np.empty(weights.shape, np.int8), np.empty(len(weights), np.float32)
    for feature in range(len(weights)):
        most = np.float32(0)
        for label in range(weights.shape[1]):
            most = max(most, abs(weights[feature, label]))
        units[feature], scale = most / 127, np.float32(127 / max(float(most), 1e-28))
        for label in range(weights.shape[1]):
            steps[feature, label] = np.rint(weights[feature, label] * scale)
    return steps, units


@kernel
def _compact_scores(
    indptr: Ints, indices: Ints, data: Floats, steps: Ints, units: Floats, intercepts: Floats
) -> Floats:
    """LANES labels are read at once. What lies beyond a feature's last label is not kept."""
    labels, flat = len(intercepts), steps.ravel()
    scores, sums = np.empty((len(indptr) - 1, labels), np.float32), np.empty((1, LANES), np.float32)
    longest = np.max(indptr[1:] - indptr[:-1]) if len(scores) else 0
    starts, values = np.empty(longest + 1, np.int64), np.empty(longest + 1, np.float32)
    # A copy of the last weights, after which there is room to read on.
    edge = max(len(flat) - LANES, 0)
    end = np.concatenate((flat[edge:], np.zeros(LANES, np.int8)))
    for row in range(len(scores)):
        count = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(units, 4 * indices[np.minimum(np.int64(entry) + 24, len(indices) - 1)])
            feature = np.uint32(indices[entry])
            starts[count], values[count] = feature * labels, data[entry] * units[feature]
            if values[count]:
                for byte in range(0, min(labels, 256) + 63, 64):
                    prefetch(flat, starts[count] + min(byte, labels - 1))
                count += 1
        for block in range(0, labels, LANES):
            total = spread(0)
            for at in range(count):
                start = starts[at] + block
                weights = load_from(flat, start) if start < edge else load_from(end, start - edge)
                total += weights * values[at]
            store(sums, 0, total)
            for lane in range(min(LANES, labels - block)):
                scores[row, block + lane] = intercepts[block + lane] + sums[0, lane]
    return scores
