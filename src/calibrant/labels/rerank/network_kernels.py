"""One network's forward pass, gradient and Adam step, with its hidden layer in vector registers.

Weights are (rows, LANES): a row for each feature and each label slot, then the bias and the output.
"""

from typing import NamedTuple

import numpy as np

from calibrant.arrays import Bools, Floats, Ints, vector_kernel
from calibrant.labels.scorers.linear.lanes import LANES, load, spread, store

BATCH_ROWS = 32

_RATE = 0.01


class Inputs(NamedTuple):
    """Each row's candidates; their standard features, label slots and scores to start from."""

    offsets: Ints
    features: Floats
    ends: Ints
    slots: Ints
    starts: Floats
    leak: float


@vector_kernel
def _forward(
    weights: Floats,
    row: int,
    hidden: Floats,
    chances: Floats,
    inputs: Inputs,
) -> float:
    """Fill in one row's hidden layer and chances. Return the chance that none is right."""
    offsets, features, ends, slots, starts, leak = inputs
    first, count, width = offsets[row], offsets[row + 1] - offsets[row], features.shape[1]
    top = np.float32(0)
    for position in range(count):
        candidate, total = first + position, load(weights, len(weights) - 2)
        for feature in range(width):
            total += load(weights, feature) * features[candidate, feature]
        for entry in range(ends[candidate], ends[candidate + 1]):
            total += load(weights, width + slots[entry])
        store(hidden, position, np.fmax(total, leak * total))
        score = starts[candidate]
        for lane in range(LANES):
            score += hidden[position, lane] * weights[-1, lane]
        chances[position], top = score, max(top, score)
    none = normaliser = np.exp(-top)
    for position in range(count):
        chances[position] = np.exp(chances[position] - top)
        normaliser += chances[position]
    for position in range(count):
        chances[position] /= normaliser
    return float(none / normaliser)


@vector_kernel
def _workspace(offsets: Ints) -> tuple[Floats, Floats]:
    most = 0
    for row in range(len(offsets) - 1):
        most = max(most, offsets[row + 1] - offsets[row])
    return np.empty((most, LANES), np.float32), np.empty(most, np.float32)


@vector_kernel
def total_chances(members: Floats, inputs: Inputs) -> Floats:
    offsets, features = inputs.offsets, inputs.features
    total, (hidden, chances) = np.zeros(len(features)), _workspace(offsets)
    for row in range(len(offsets) - 1):
        for weights in members:
            _forward(weights, row, hidden, chances, inputs)
            for candidate in range(offsets[row], offsets[row + 1]):
                total[candidate] += chances[candidate - offsets[row]]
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
            for position in range(offsets[row + 1] - offsets[row]):
                candidate = offsets[row] + position
                error = (chances[position] - correct[candidate]) / BATCH_ROWS
                active = load(hidden, position)
                slope = np.fmin(np.fmax(active * 1e20, leak), 1)
                blame = slope * load(weights, output) * error
                _add(gradient, output, active * error)
                _add(gradient, output - 1, blame)
                for feature in range(width):
                    _add(gradient, feature, blame * features[candidate, feature])
                for entry in range(ends[candidate], ends[candidate + 1]):
                    _add(gradient, width + slots[entry], blame)
        step += 1
        _adam(weights, average, moments, gradient, decay, step)
    return step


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
