"""One network's forward pass, gradient and Adam step, with its hidden layer in vector registers.

Weights are (rows, LANES): a row for each feature and each label slot, then the bias and the output.
"""

from typing import NamedTuple

import numpy as np

from calibrant.arrays import Bools, Floats, Ints, vector_kernel
from calibrant.labels.scorers.linear.lanes import LANES, load, spread, store, summed

BATCH_ROWS = 32

_RATE = 0.01
_CANDIDATES_AT_ONCE = 128
_NEXT = np.uint64(1)


class Inputs(NamedTuple):
    """Each row's candidates; their standard features, label slots and scores to start from."""

    offsets: Ints
    features: Floats
    ends: Ints
    slots: Ints
    starts: Floats
    leak: float


@vector_kernel
def summarise(features: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each column's lowest and highest value, mean and standard deviation."""
    lowest, highest = features[0].copy(), features[0].copy()
    sums, squares = np.zeros(len(lowest)), np.zeros(len(lowest))
    for row in features:
        for at in range(len(row)):
            lowest[at], highest[at] = min(lowest[at], row[at]), max(highest[at], row[at])
            sums[at], squares[at] = sums[at] + row[at], squares[at] + float(row[at]) ** 2
    means = sums / len(features)
    spreads = np.sqrt(np.abs(squares / len(features) - means * means))
    return lowest, highest, means.astype(np.float32), spreads.astype(np.float32)


@vector_kernel
def standardise(
    features: Floats,
    lowest: Floats,
    highest: Floats,
    means: Floats,
    scales: Floats,
    slopes: Floats,
    offset: float,
) -> tuple[Floats, Floats]:
    """Return the standard features and the scores to start from."""
    standard, starts = np.empty_like(features), np.empty(len(features), np.float32)
    for candidate in range(len(features)):
        start = np.float32(0)
        for at in range(features.shape[1]):
            value = min(max(features[candidate, at], lowest[at]), highest[at])
            standard[candidate, at] = (value - means[at]) * scales[at]
            start += value * slopes[at]
        starts[candidate] = start + np.float32(offset)
    return standard, starts


@vector_kernel
def _score(
    weights: Floats, first: int, stop: int, hidden: Floats, scores: Floats, inputs: Inputs
) -> None:
    """Fill in the hidden layer and the score of the candidates from `first` to `stop`."""
    _, features, ends, slots, starts, leak = inputs
    width = features.shape[1]
    bias, output = load(weights, len(weights) - 2), load(weights, len(weights) - 1)
    # Two at a time share each read of the weights, and neither sum waits for the other.
    for position in range(0, stop - first, 2):
        one, other = np.uint64(first + position), np.uint64(min(first + position + 1, stop - 1))
        total = total_of_other = bias
        for feature in range(np.uint64(width)):
            own = load(weights, feature)
            total += own * features[one, feature]
            total_of_other += own * features[other, feature]
        for candidate, active in ((one, total), (other, total_of_other)):
            for entry in range(np.uint64(ends[candidate]), np.uint64(ends[candidate + _NEXT])):
                active += load(weights, width + slots[entry])
            active, place = np.fmax(active, leak * active), candidate - np.uint64(first)
            store(hidden, place, active)
            scores[place] = starts[candidate] + summed(active * output)


@vector_kernel
def _compete(scores: Floats, first: int, stop: int) -> float:
    """Turn one row's scores into chances. Return the chance that none is right."""
    top, own = np.float32(0), range(np.uint64(first), np.uint64(stop))
    for candidate in own:
        top = max(top, scores[candidate])
    none = normaliser = np.exp(-top) if top else np.float32(1)
    for candidate in own:
        scores[candidate] = np.exp(scores[candidate] - top)
        normaliser += scores[candidate]
    for candidate in own:
        scores[candidate] /= normaliser
    return float(none / normaliser)


@vector_kernel
def _forward(weights: Floats, row: int, hidden: Floats, chances: Floats, inputs: Inputs) -> float:
    """Fill in one row's hidden layer and chances. Return the chance that none is right."""
    first, stop = inputs.offsets[row], inputs.offsets[row + 1]
    _score(weights, first, stop, hidden, chances, inputs)
    return _compete(chances, 0, stop - first)


@vector_kernel
def _workspace(offsets: Ints) -> tuple[Floats, Floats]:
    most = 0
    for row in range(len(offsets) - 1):
        most = max(most, offsets[row + 1] - offsets[row])
    return np.empty((most, LANES), np.float32), np.empty(most, np.float32)


@vector_kernel
def total_chances(members: Floats, inputs: Inputs) -> Floats:
    offsets, count = inputs.offsets, len(inputs.features)
    scores = np.empty((len(members), count), np.float32)
    hidden, total = np.empty((_CANDIDATES_AT_ONCE, LANES), np.float32), np.zeros(count)
    for first in range(0, count, len(hidden)):
        for member, weights in enumerate(members):
            stop = min(first + len(hidden), count)
            _score(weights, first, stop, hidden, scores[member, first:], inputs)
    for chances in scores:
        for row in range(len(offsets) - 1):
            _compete(chances, offsets[row], offsets[row + 1])
        total += chances
    return total


@vector_kernel
def total_loss(
    weights: Floats,
    rows: Ints,
    correct: Bools,
    inputs: Inputs,
) -> float:
    offsets = inputs.offsets
    total, (hidden, chances) = 0.0, _workspace(offsets)
    for row in rows:
        chance = _forward(weights, row, hidden, chances, inputs)
        for candidate in range(offsets[row], offsets[row + 1]):
            if correct[candidate]:
                chance = chances[candidate - offsets[row]]
        total -= np.log(chance + 1e-12)
    return total


@vector_kernel
def run_epoch(
    weights: Floats,
    average: Floats,
    moments: Floats,
    decay: Floats,
    step: int,
    order: Ints,
    correct: Bools,
    inputs: Inputs,
) -> int:
    offsets, features, ends, slots, _, leak = inputs
    hidden, chances = _workspace(offsets)
    gradient, width, output = np.zeros_like(weights), features.shape[1], len(weights) - 1
    for start in range(0, len(order), BATCH_ROWS):
        for row in order[start : start + BATCH_ROWS]:
            _forward(weights, row, hidden, chances, inputs)
            first, count = offsets[row], offsets[row + 1] - offsets[row]
            of_output = of_bias = spread(0)
            for position in range(count):
                candidate = first + position
                error = (chances[position] - correct[candidate]) / BATCH_ROWS
                active = load(hidden, position)
                slope = np.fmin(np.fmax(active * 1e20, leak), 1)
                blame = slope * load(weights, output) * error
                of_output, of_bias = of_output + active * error, of_bias + blame
                store(hidden, position, blame)
                for entry in range(ends[candidate], ends[candidate + 1]):
                    _add(gradient, width + slots[entry], blame)
            _add(gradient, output, of_output)
            _add(gradient, output - 1, of_bias)
            _add_products(gradient, features, first, count, hidden)
        step += 1
        _adam(weights, average, moments, gradient, decay, step)
    return step


@vector_kernel
def _add_products(
    gradient: Floats, features: Floats, first: int, count: int, blames: Floats
) -> None:
    """Add each feature times its candidate's blame: four candidates for one read and write."""
    for position in range(0, count - 3, 4):
        at = first + position
        a, b, c, d = np.uint64(at), np.uint64(at + 1), np.uint64(at + 2), np.uint64(at + 3)
        of_a, of_b = load(blames, position), load(blames, position + 1)
        of_c, of_d = load(blames, position + 2), load(blames, position + 3)
        for feature in range(features.shape[1]):
            total = load(gradient, feature) + of_a * features[a, feature]
            total += of_b * features[b, feature]
            total += of_c * features[c, feature]
            store(gradient, feature, total + of_d * features[d, feature])
    for position in range(count - count % 4, count):
        blame, a = load(blames, position), np.uint64(first + position)
        for feature in range(features.shape[1]):
            _add(gradient, feature, blame * features[a, feature])


@vector_kernel
def _add(array: Floats, row: int, value: object) -> None:
    store(array, row, load(array, row) + value)


@vector_kernel
def _adam(
    weights: Floats, average: Floats, moments: Floats, gradient: Floats, decay: Floats, step: int
) -> None:
    """Take a step, clear the gradient, and move the running average that prediction uses."""
    rate = _RATE * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
    share = max(4 / (step + 3), 0.002)
    for row in range(len(weights)):
        weight = load(weights, row)
        slope = load(gradient, row) + weight * decay[row]
        # The tiny constants keep idle weights away from subnormal numbers, which are slow.
        first = 0.9 * load(moments[0], row) + 0.1 * slope + 1e-12
        second = 0.99 * load(moments[1], row) + 0.01 * slope * slope + 1e-10
        weight = weight - rate * first / np.sqrt(second)
        store(moments[0], row, first)
        store(moments[1], row, second)
        store(weights, row, weight)
        store(average, row, (1 - share) * load(average, row) + share * weight)
        store(gradient, row, spread(0))
