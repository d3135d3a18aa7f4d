"""Dual coordinate ascent on a block of labels: a few passes suffice on well-scaled features.

Each row has one dual variable per label, and the weights are kept equal to the sum of the rows
times those variables. One read of a row's non-zeros serves all labels of the block.
"""

from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.labels.prefetching import prefetch
from calibrant.labels.scorers.linear import lanes
from calibrant.labels.scorers.linear.lanes import LANES, load, load_from, spread, store
from calibrant.labels.scorers.linear.newton import is_dense

# Epochs in which the gap must halve, or else Newton's method is the better tool.
_PATIENCE_DENSE = 15
_PATIENCE_SPARSE = 300
# The intercept moves like the weight of a constant feature, this large beside a mean row.
_INTERCEPT_SHARE = 0.1


def ascend(
    X: sparse.csr_array,
    signs: Floats,
    costs: Floats,
    spreads: Array | None,
    intercepts: Floats,
    hinge: bool,
    tol: float,
) -> tuple[Floats, Floats, Bools]:
    """Return weights, intercepts, and whose duality gap fell below `tol` of the objective."""
    rows, labels = signs.shape
    weights, duals, state = lanes.zeros(X.shape[1]), lanes.zeros(rows), lanes.zeros(4)
    intercept, _, gap, objective = state[:, :labels]
    intercept[:] = intercepts
    problem = (lanes.padded(signs), lanes.padded(costs), hinge)
    scales = None if spreads is None else lanes.padded(spreads)
    norms = _squared_norms(X.indptr, X.indices, X.data, scales, lanes.zeros(rows))
    step = lanes.padded(_INTERCEPT_SHARE * norms.mean(axis=0, keepdims=True) + 1e-12)

    random = np.random.default_rng(0)
    patience = _PATIENCE_DENSE if is_dense(X) else _PATIENCE_SPARSE
    worst: list[float] = []
    while True:
        order = random.permutation(rows)
        _epoch(
            X.indptr, X.indices, X.data, order, *problem, scales, norms, step, weights, duals, state
        )
        converged = gap <= tol * objective
        worst.append(float(np.max(gap / np.maximum(objective, 1e-30))))
        stalled = len(worst) > patience and not worst[-1] < worst[-1 - patience] / 2
        if converged.all() or stalled:
            return weights[:, :labels], intercept, converged


@kernel
def _squared_norms(
    indptr: Ints, indices: Ints, data: Floats, spreads: Array | None, norms: Floats
) -> Floats:
    for row in range(len(norms)):
        total = spread(0)
        for entry in range(indptr[row], indptr[row + 1]):
            total += _variance(spreads, indices[entry]) * (data[entry] * data[entry])
        store(norms, row, total)
    return norms


@kernel
def _variance(spreads: Array | None, feature: int) -> Any:
    if spreads is None:
        return spread(1)
    deviation = load_from(spreads, LANES * np.int64(feature))
    return deviation * deviation


@kernel
def _epoch(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    order: Ints,
    signs: Floats,
    costs: Floats,
    hinge: bool,
    spreads: Array | None,
    norms: Floats,
    intercept_step: Floats,
    weights: Floats,
    duals: Floats,
    state: Floats,
) -> None:
    """Visit every row once. The rows of `state` are intercept, imbalance, gap and objective.

    Gap and objective are summed as the rows are met, so they lag behind and cost no extra pass.
    """
    step, imbalance = load(intercept_step, 0), load(state, 1)
    # An unpenalised intercept makes the signed duals sum to zero. This is the method of
    # multipliers for that constraint: the intercept's penalty is centred on its last value.
    intercept = load(state, 0) + step * imbalance
    gap = objective = spread(0)
    for turn, row in enumerate(order):
        following, later = (
            order[min(turn + 1, len(order) - 1)],
            order[min(turn + 3, len(order) - 1)],
        )
        _expect_row(later, indptr, indices, data, signs, costs, norms, duals)
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        score = intercept
        for entry in range(start, stop):
            if spreads is not None:
                prefetch(spreads, LANES * spreads.itemsize * indices[entry])
            score += load(weights, indices[entry]) * data[entry]

        sign, cost, dual = load(signs, row), load(costs, row), load(duals, row)
        margin, stiffness = sign * score, cost * (load(norms, row) + step)
        if hinge:
            change, row_gap, loss = _squared_hinge_step(margin, dual, stiffness)
        else:
            change, row_gap, loss = _logistic_step(margin, dual, stiffness)
        store(duals, row, dual + change)
        gap += cost * row_gap
        objective += cost * (loss + 0.5 * dual * margin)

        push = sign * cost * change
        imbalance += push
        intercept += step * push
        ahead, last = indptr[following], indptr[following + 1] - 1
        for entry in range(start, stop):
            # While this row's weights are at hand, those of the next are on their way.
            _expect(weights, indices[np.uint64(max(min(ahead, last), 0))])
            feature, ahead = indices[entry], ahead + 1
            moved = push * _variance(spreads, feature) * data[entry]
            store(weights, feature, load(weights, feature) + moved)
    store(state, 0, intercept)
    store(state, 1, imbalance)
    store(state, 2, gap + step * imbalance * imbalance)
    store(state, 3, objective)


@kernel
def _expect(array: Floats, row: int) -> None:
    prefetch(array, 4 * LANES * row)
    prefetch(array, 4 * LANES * row + 64)


@kernel
def _expect_row(
    row: int,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    signs: Floats,
    costs: Floats,
    norms: Floats,
    duals: Floats,
) -> None:
    for byte in range(4 * indptr[row], 4 * min(indptr[row + 1], indptr[row] + 128), 64):
        prefetch(indices, byte)
        prefetch(data, byte)
    _expect(signs, row)
    _expect(costs, row)
    _expect(norms, row)
    _expect(duals, row)


@kernel
def _logistic_step(margin: Any, dual: Any, stiffness: Any) -> tuple[Any, Any, Any]:
    """Return the dual's change, and close estimates of the row's duality gap and loss."""
    wanted = 1 / (1 + _exp(margin))
    distance = wanted - dual
    # The greatest curvature on the way gives a step that never overshoots.
    middle = np.fmin(np.fmax(np.fmin(dual, wanted), 0.5), np.fmax(dual, wanted))
    curvature = middle * (1 - middle)
    smaller = np.fmin(wanted, 1 - wanted)
    loss = np.fmax(0 - margin, 0) + smaller * (1 + 0.77 * smaller)
    return (
        distance / (1 + stiffness * curvature),
        distance * distance / (2 * curvature + 1e-7),
        loss,
    )


@kernel
def _squared_hinge_step(margin: Any, dual: Any, stiffness: Any) -> tuple[Any, Any, Any]:
    slope = 1 - margin - 0.5 * dual
    shortfall = np.fmax(1 - margin, 0)
    loss = shortfall * shortfall
    change = np.fmax(slope / (stiffness + 0.5), 0 - dual)
    return change, loss + dual * (0.25 * dual + margin - 1), loss


@kernel
def _exp(x: Any) -> Any:
    """A Taylor series for exp(x / 16), squared four times. Beyond ±20 a sigmoid is flat."""
    t = np.fmin(np.fmax(x, -20), 20) * (1 / 16)
    power = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    for _ in range(4):
        power *= power
    return power
