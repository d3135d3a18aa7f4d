"""The reranker: small networks that share each row's probability among its candidates.

A network has one hidden layer, as wide as the solver's lanes. It reads a candidate's features and
one learned vector per member label. Scores compete in a softmax with a fixed 0 for "none of these",
so what the candidates get is the chance of being exactly right, and sums to less than one.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed

from calibrant.arrays import Bools, Floats, Ints, vector_kernel
from calibrant.labels.scorers.linear import lanes
from calibrant.labels.scorers.linear.lanes import LANES, load, spread, store
from calibrant.store import storable

_BATCH_ROWS = 32
_RATE = 0.01
_DECAY = 1.0
_LABEL_DECAY = 20.0
_LEAK = 0.2
_MAX_EPOCHS = 60
_PATIENCE = 3
_MIN_STEPS = 40


class Lists(NamedTuple):
    """Each row's candidates, and each candidate's features and label slots."""

    offsets: Ints
    features: Floats
    ends: Ints
    slots: Ints


@storable("set-network")
@dataclass
class SetNetwork:
    """`members` is (networks, rows, LANES): rows for features, for label slots, bias and output."""

    means: Floats
    scales: Floats
    members: Floats

    @classmethod
    def fit(
        cls, lists: Lists, correct: Bools, slots: int, folds: Ints, seed: int, n_jobs: int | None
    ) -> Self:
        """Fit one network for each fold, which tells it when to stop."""
        means = lists.features.mean(axis=0, dtype=np.float64).astype(np.float32)
        spreads = lists.features.std(axis=0, dtype=np.float64).astype(np.float32)
        scales = np.float32(1) / np.maximum(spreads, np.float32(0.05))
        lists = lists._replace(features=(lists.features - means) * scales)
        members = Parallel(n_jobs, require="sharedmem")(
            delayed(_train)(
                lists, correct, slots, folds == fold, np.random.default_rng([seed, fold])
            )
            for fold in np.unique(folds)
        )
        return cls(means, scales, np.stack(members))

    def __call__(self, lists: Lists) -> Floats:
        lists = lists._replace(features=(lists.features - self.means) * self.scales)
        return np.minimum(_total(self.members, lists) / len(self.members), 1.0)


def _train(
    lists: Lists, correct: Bools, slots: int, held_out: Bools, random: np.random.Generator
) -> Floats:
    features, rows = lists.features.shape[1], np.flatnonzero(~held_out)
    weights = lanes.zeros(features + slots + 2)
    weights[:features] = random.normal(0, 0.5 / np.sqrt(features), (features, LANES))
    weights[-1] = random.normal(0, 0.2, LANES)
    decay = np.full(len(weights), _DECAY / len(rows), np.float32)
    decay[features:-2], decay[-2] = _LABEL_DECAY / len(rows), 0
    moments = np.zeros((2, *weights.shape), np.float32)
    average, best, least, waited, step = weights.copy(), weights.copy(), np.inf, 0, 0
    passes = -(-_MIN_STEPS * _BATCH_ROWS // len(rows))
    for _ in range(_MAX_EPOCHS):
        order = np.concatenate([random.permutation(rows) for _ in range(passes)])
        step = _epoch(weights, average, moments, decay, step, order, correct, lists)
        loss = _loss(average, np.flatnonzero(held_out), correct, lists)
        waited = 0 if loss < least - 1e-3 else waited + 1
        if loss < least:
            best, least = average.copy(), loss
        if waited == _PATIENCE:
            break
    return best


@vector_kernel
def _forward(
    weights: Floats,
    row: int,
    hidden: Floats,
    chances: Floats,
    lists: Lists,
) -> float:
    """Fill in one row's hidden layer and chances. Return the chance that none is right."""
    offsets, features, ends, slots = lists
    first, count, width = offsets[row], offsets[row + 1] - offsets[row], features.shape[1]
    top = np.float32(0)
    for position in range(count):
        candidate, total = first + position, load(weights, len(weights) - 2)
        for feature in range(width):
            total += load(weights, feature) * features[candidate, feature]
        for entry in range(ends[candidate], ends[candidate + 1]):
            total += load(weights, width + slots[entry])
        store(hidden, position, np.fmax(total, _LEAK * total))
        score = np.float32(-3)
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
def _total(members: Floats, lists: Lists) -> Floats:
    offsets, features = lists.offsets, lists.features
    total, (hidden, chances) = np.zeros(len(features)), _workspace(offsets)
    for row in range(len(offsets) - 1):
        for weights in members:
            _forward(weights, row, hidden, chances, lists)
            for candidate in range(offsets[row], offsets[row + 1]):
                total[candidate] += chances[candidate - offsets[row]]
    return total


@vector_kernel
def _loss(
    weights: Floats,
    rows: Ints,
    correct: Bools,
    lists: Lists,
) -> float:
    offsets = lists.offsets
    total, (hidden, chances) = 0.0, _workspace(offsets)
    for row in rows:
        chance = _forward(weights, row, hidden, chances, lists)
        for candidate in range(offsets[row], offsets[row + 1]):
            if correct[candidate]:
                chance = chances[candidate - offsets[row]]
        total -= np.log(chance + 1e-12)
    return total / len(rows)


@vector_kernel
def _epoch(
    weights: Floats,
    average: Floats,
    moments: Floats,
    decay: Floats,
    step: int,
    order: Ints,
    correct: Bools,
    lists: Lists,
) -> int:
    offsets, features, ends, slots = lists
    hidden, chances = _workspace(offsets)
    gradient, width, output = np.zeros_like(weights), features.shape[1], len(weights) - 1
    for start in range(0, len(order), _BATCH_ROWS):
        for row in order[start : start + _BATCH_ROWS]:
            _forward(weights, row, hidden, chances, lists)
            for position in range(offsets[row + 1] - offsets[row]):
                candidate = offsets[row] + position
                error = (chances[position] - correct[candidate]) / _BATCH_ROWS
                active = load(hidden, position)
                slope = np.fmin(np.fmax(active * 1e20, _LEAK), 1)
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
