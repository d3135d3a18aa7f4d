"""Whether the neighbours are worth their search, which is the slowest step of a prediction."""

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.labels.rerank.features import BY_NEIGHBOURS

ROWS_TO_TELL = 8000  # With fewer, a gain cannot be told from none, and the search is short anyway.

_LEAST_GAIN = 0.015  # In nats a row.
_MAX_STEPS = 30


def neighbours_help(features: Floats, offsets: Ints, correct: Bools) -> bool:
    """Compare linear softmaxes over the candidates, with and without the neighbours' features."""
    design = np.column_stack([features, np.ones(len(features))])
    without = _least_loss(np.delete(design, BY_NEIGHBOURS, axis=1), offsets, correct)
    gain = (without - _least_loss(design, offsets, correct)) / (len(offsets) - 1)
    return gain > _LEAST_GAIN


def _least_loss(design: Floats, offsets: Ints, correct: Bools) -> float:
    """Newton's method, with a unit penalty on each weight and steps halved until they help."""
    starts, lengths, of_correct = offsets[:-1], np.diff(offsets), design[correct].sum(axis=0)

    def judge(weights: Floats) -> tuple[float, Floats]:
        odds = np.exp(np.minimum(design @ weights, 100))
        totals = 1 + np.add.reduceat(odds, starts)
        loss = np.log(totals).sum() - of_correct @ weights + weights @ weights / 2
        return float(loss), odds / totals.repeat(lengths)

    weights = np.eye(design.shape[1])[0]
    loss, chances = judge(weights)
    for _ in range(_MAX_STEPS):
        weighed = design * chances[:, None]
        means = np.add.reduceat(weighed, starts)
        slope = means.sum(axis=0) - of_correct + weights
        step = np.linalg.solve(weighed.T @ design - means.T @ means + np.eye(len(slope)), slope)
        if step @ slope < 1:
            break
        while (tried := judge(weights - step))[0] > loss:
            step /= 2
        weights, (loss, chances) = weights - step, tried
    return loss
