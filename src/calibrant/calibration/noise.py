"""How much of a metric is the luck of the draw.

Rows of nearly equal confidence are resampled as one cell, so the cost does not grow with them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Array, Floats, Ints
from calibrant.calibration.bins import Binning, Bins, ClassBins, assign_bins
from calibrant.calibration.checks import check_confidence, check_predictions, require_rows
from calibrant.calibration.metrics import summarize

_RESAMPLES = 500
_CELLS = 200


class Noise(NamedTuple):
    """The ECE of a perfectly calibrated model: on average, and at most, 19 times in 20."""

    typical: float
    limit: float


def ece_noise(
    confidence: ArrayLike, bins: int = 10, binning: Binning = "width", seed: int = 0
) -> Noise:
    """Simulate outcomes that follow these very confidences. An ECE within this is no fault."""
    confidence = check_confidence(confidence)
    require_rows(len(confidence))
    _, index = assign_bins(confidence, bins, binning)
    cell_bin, count, mean, _ = _cells(index, confidence)
    right = np.random.default_rng(seed).binomial(count, mean, (_RESAMPLES, len(count)))
    errors = np.abs(_sum_by(cell_bin, right - count * mean)).sum(1) / len(confidence)
    return Noise(float(errors.mean()), float(np.quantile(errors, 0.95)))


def intervals(
    confidence: ArrayLike,
    correct: ArrayLike,
    classes: ArrayLike | None = None,
    bins: int = 10,
    binning: Binning = "width",
    seed: int = 0,
) -> dict[str, tuple[float, float]]:
    """Return 95% intervals for accuracy, the metrics of `summarize`, and with classes for `mece`.

    Accuracy's is exact, and the others come from the bootstrap.
    """
    confidence, correct = check_predictions(confidence, correct)
    rng, rows = np.random.default_rng(seed), len(correct)
    edges, index = assign_bins(confidence, bins, binning)
    key, count, mean, square = _cells(2 * index + correct, confidence)
    drawn, right = rng.multinomial(rows, count / rows, _RESAMPLES), key % 2
    sums = (_sum_by(key // 2, drawn * value) for value in (1.0, right, mean, square))
    samples = Bins(edges, *sums).metrics()
    samples["mse"] = drawn @ (square - 2 * mean * right + right) / rows
    values = summarize(confidence, correct, bins, binning)
    if classes is not None:
        table = ClassBins.of(confidence, correct, classes, bins, binning)
        values["mece"], samples["mece"] = table.mece(), _resample_mece(table, rng)
    low, high = binomial_interval(np.array(correct.sum()), np.array(rows))
    found = {"accuracy": (float(low), float(high))}
    for name, value in values.items():
        low, high = np.quantile(samples[name], [0.025, 0.975])
        if name in ("ece", "alignment", "sharpness"):
            # Noise inflates these, and a resample does so again: mirroring takes that out.
            low, high = 2 * value - high, 2 * value - low
        found[name] = float(np.clip(low, 0, value)), float(np.clip(high, value, 1))
    return found


def binomial_interval(right: Array, rows: Array) -> tuple[Floats, Floats]:
    """Return the exact (Clopper-Pearson) 95% interval for each share `right / rows`."""
    from scipy.special import betaincinv

    wrong = rows - right
    low = np.where(right > 0, betaincinv(right, wrong + 1, 0.025), 0.0)
    high = np.where(wrong > 0, betaincinv(right + 1, wrong, 0.975), 1.0)
    return low, high


def _cells(key: Ints, confidence: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """Return each cell's key, count, mean confidence and mean squared confidence."""
    confidence = confidence.astype(float, copy=False)
    cell = key * (_CELLS + 1) + (confidence * _CELLS).astype(np.intp)
    count = np.bincount(cell)
    used = np.flatnonzero(count)
    mean, square = (np.bincount(cell, w)[used] / count[used] for w in (confidence, confidence**2))
    return used // (_CELLS + 1), count[used], np.clip(mean, 0, 1), square


def _sum_by(sorted_keys: Ints, values: Array) -> Floats:
    return np.add.reduceat(values, np.unique(sorted_keys, return_index=True)[1], axis=-1)


def _resample_mece(table: ClassBins, rng: np.random.Generator) -> Floats:
    """Rare classes vanish from a resample, which shifts MECE: only the spread is kept."""
    rows = int(table.count.sum())
    draws = (rng.multinomial(rows, table.count.ravel() / rows) for _ in range(_RESAMPLES // 2))
    samples = np.array([replace(table, count=d.reshape(-1, 2).astype(float)).mece() for d in draws])
    return np.asarray(samples - samples.mean() + table.mece())
