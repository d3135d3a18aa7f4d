"""How far confidences are from the truth. Every metric is a fraction, except `nll`."""

import numpy as np
from numpy.typing import ArrayLike

from calibrant.calibration.bins import Binning, ClassBins, check_bins, reliability, width_scale
from calibrant.calibration.checks import SLICE_ROWS, check_predictions, checked_slices

_SMALLEST_PROBABILITY = 1e-15


def ece(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 10, binning: Binning = "width"
) -> float:
    """Expected calibration error: the gap between confidence and accuracy, averaged over bins.

    >>> round(ece([0.9, 0.9, 0.2, 0.2], [1, 1, 0, 1]), 2)
    0.2
    """
    if binning != "width":
        return float(reliability(confidence, correct, bins, binning).metrics()["ece"])
    gaps, rows = np.zeros(check_bins(bins) + 1), 0
    # Fresh arrays for each slice can cost more in page faults than all the arithmetic.
    floats, ints = np.empty(SLICE_ROWS), np.empty(SLICE_ROWS, np.intp)
    for part, right in checked_slices(confidence, correct):
        gap, index = floats[: len(part)], ints[: len(part)]
        index[:] = np.multiply(part, width_scale(part, bins), out=gap)
        gap[:] = right.view(np.uint8)
        gap -= part
        np.add.at(gaps, index, gap)
        rows += len(part)
    gaps[-2] += gaps[-1]
    return float(np.abs(gaps[:-1]).sum() / rows)


def mece(
    confidence: ArrayLike,
    correct: ArrayLike,
    classes: ArrayLike,
    bins: int = 10,
    binning: Binning = "width",
) -> float:
    """The COC paper's ECE, in which each true class in a bin counts equally in its accuracy.

    It is not 0 for a calibrated model, and a timid model wins it: always show `ece` beside it.
    """
    return ClassBins.of(confidence, correct, classes, bins, binning).mece()


def mse(confidence: ArrayLike, correct: ArrayLike) -> float:
    """Mean squared error, or Brier score. It is about alignment - sharpness + uncertainty."""
    confidence, correct = check_predictions(confidence, correct)
    return float(np.mean(np.subtract(confidence, correct, dtype=float) ** 2))


def nll(confidence: ArrayLike, correct: ArrayLike) -> float:
    """Mean negative log-likelihood of the outcomes. A certain mistake costs 34.5, not infinity."""
    confidence, correct = check_predictions(confidence, correct)
    chance = np.where(correct, confidence, 1 - confidence.astype(float))
    return float(0 - np.mean(np.log(np.maximum(chance, _SMALLEST_PROBABILITY))))


def alignment(confidence: ArrayLike, correct: ArrayLike, bins: int = 10) -> float:
    """The mean squared gap between each row's confidence and its bin's accuracy."""
    return float(reliability(confidence, correct, bins).metrics()["alignment"])


def sharpness(confidence: ArrayLike, correct: ArrayLike, bins: int = 10) -> float:
    """The variance of accuracy between bins: how well confidence tells right from wrong."""
    return float(reliability(confidence, correct, bins).metrics()["sharpness"])


def uncertainty(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The variance of the outcomes, which no calibrator can change."""
    return float(reliability(confidence, correct, 1).metrics()["uncertainty"])


def summarize(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 10, binning: Binning = "width"
) -> dict[str, float]:
    """Return `ece`, `mse`, `alignment`, `sharpness` and `uncertainty`."""
    binned = reliability(confidence, correct, bins, binning).metrics()
    metrics = {name: float(value) for name, value in binned.items()}
    return {"ece": metrics.pop("ece"), "mse": mse(confidence, correct), **metrics}
