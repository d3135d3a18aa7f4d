"""Whether the neighbours are worth their search, which is the slowest step of a prediction."""

from typing import Any

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration.softmax import fit_softmax
from calibrant.labels.rerank.features import BY_NEIGHBOURS, LOG_PROBABILITY

ROWS_TO_TELL = 8000  # With fewer, a gain cannot be told from none, and the search is short anyway.

# A share of the loss, which is itself small where hardly any row's true set is a candidate.
_LEAST_GAIN = 0.0085
_CLOSE_ENOUGH = 2.0  # In nats over all rows.


def neighbours_help(features: Floats, offsets: Ints, correct: Bools) -> bool:
    """Compare linear softmaxes over the candidates, with and without the neighbours' features."""
    design = np.column_stack([features, np.ones(len(features))])
    fewer = np.delete(design, BY_NEIGHBOURS, axis=1)
    prior = np.eye(design.shape[1])[LOG_PROBABILITY]
    rough: dict[str, Any] = {"offsets": offsets, "tolerance": _CLOSE_ENOUGH}
    weights, loss = fit_softmax(design, correct, prior, **rough)
    prior, start = np.delete(prior, BY_NEIGHBOURS), np.delete(weights, BY_NEIGHBOURS)
    loss_without = fit_softmax(fewer, correct, prior, start=start, **rough)[1]
    return loss < (1 - _LEAST_GAIN) * loss_without
