"""A support-vector machine for each label, on its prototype's features and its rivals' rows.

A label learns only from its own rows and from those that have it on their shortlist. So the work
grows with the rows, and not with rows times labels.
"""

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints, kernel
from calibrant.labels.scorers.regression import prior_variance
from calibrant.labels.sets import scramble

COST = 2.0
_EPOCHS = 6
# A row that shares no feature with a label is no example of it, so the intercept stays near -1.
_INTERCEPT, _INTERCEPT_VARIANCE = -1.0, 0.02


def fit_margins(
    X: sparse.csr_array, occurs: Ints, support: sparse.csr_array, signs: sparse.csr_array
) -> tuple[Floats, Floats]:
    """Return a weight for each entry of `support`, which is (labels, features), and intercepts.

    `signs` is (labels, rows): positive for a label's own rows, and negative for its rivals.
    `occurs` counts each feature's rows.
    """
    rows = (X.indptr, X.indices, X.data)
    examples = (signs.indptr, signs.indices, signs.data)
    return _fit(*rows, occurs, support.indptr, support.indices, *examples)


@kernel
def _fit(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    occurs: Ints,
    offsets: Ints,
    support: Ints,
    starts: Ints,
    examples: Ints,
    signs: Ints,
) -> tuple[Floats, Floats]:
    weights, intercepts = np.zeros(len(support), np.float32), np.empty(len(starts) - 1, np.float32)
    places = np.full(len(occurs), -1, np.int32)
    for label in range(len(intercepts)):
        own, mine = (
            slice(offsets[label], offsets[label + 1]),
            slice(starts[label], starts[label + 1]),
        )
        features, positive = support[own], signs[mine] > 0
        for place, feature in enumerate(features):
            places[feature] = place
        ends, columns, values = _narrowed(indptr, indices, data, examples[mine], places)
        variances = np.zeros(len(features), np.float32)
        for example in np.flatnonzero(positive):
            for column in columns[ends[example] : ends[example + 1]]:
                variances[column] += 1
        rows, count = len(indptr) - 1, int(positive.sum())
        for place, feature in enumerate(features):
            variances[place] = prior_variance(variances[place], occurs[feature], count, rows)
            places[feature] = -1
        intercepts[label] = _ascend(ends, columns, values, positive, variances, weights[own])
    return weights, intercepts


@kernel
def _narrowed(
    indptr: Ints, indices: Ints, data: Floats, rows: Ints, places: Ints
) -> tuple[Ints, Ints, Floats]:
    """Return these rows with only the features that have a place, which is their new number."""
    most = 1
    for row in rows:
        most += indptr[row + 1] - indptr[row]
    columns, values = np.empty(most, np.uint32), np.empty(most, np.float32)
    ends, count = np.zeros(len(rows) + 1, np.uint64), np.uint64(0)
    for at, row in enumerate(rows):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            place = places[np.uint32(indices[entry])]
            columns[count], values[count] = place, data[entry]
            count += np.uint64(place >= 0)
        ends[at + 1] = count
    return ends, columns, values


@kernel
def _ascend(
    ends: Ints, columns: Ints, values: Floats, positive: Bools, variances: Floats, weights: Floats
) -> float:
    """Dual coordinate ascent on the squared hinge. Fill in `weights`; return the intercept."""
    duals, stiffness = np.zeros(len(positive)), np.zeros(len(positive))
    order, intercept, slack = np.arange(len(positive)), _INTERCEPT, 0.5 / COST
    for epoch in range(_EPOCHS):
        for at in range(1, len(order)):
            other = scramble(epoch * len(order) + at) % np.uint64(at + 1)
            order[at], order[other] = order[other], order[at]
        for example in order:
            entries, score = range(ends[example], ends[example + 1]), np.float32(0)
            for entry in entries:
                score += weights[columns[entry]] * values[entry]
            sign = 1.0 if positive[example] else -1.0
            slope = 1 - sign * (score + intercept) - slack * duals[example]
            if slope <= 0 and not duals[example]:
                continue
            if not stiffness[example]:
                stiffness[example] = slack + _INTERCEPT_VARIANCE
                for entry in entries:
                    stiffness[example] += variances[columns[entry]] * values[entry] ** 2
            change = max(slope / stiffness[example], -duals[example])
            duals[example] += change
            intercept += sign * change * _INTERCEPT_VARIANCE
            push = np.float32(sign * change)
            for entry in entries:
                weights[columns[entry]] += push * variances[columns[entry]] * values[entry]
    return intercept
