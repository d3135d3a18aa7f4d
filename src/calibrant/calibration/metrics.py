"""How far confidences are from the truth. Every metric is a fraction, except `nll`."""

import numpy as np
from numpy.typing import ArrayLike

from calibrant.calibration.bins import Binning, ClassBins, check_bins, reliability, width_scale
from calibrant.calibration.checks import check_predictions

_SMALLEST_PROBABILITY = 1e-15
_SLICE = 1 << 15


def ece(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 10, binning: Binning = "width"
) -> float:
    """Expected calibration error: the gap between confidence and accuracy, averaged over bins.

    >>> round(ece([0.9, 0.9, 0.2, 0.2], [1, 1, 0, 1]), 2)
    0.2
    """
    if binning != "width":
        return float(reliability(confidence, correct, bins, binning).metrics()["ece"])
    # Slices that stay in the processor's cache make this several times faster than `reliability`.
    confidence, correct = check_predictions(confidence, correct)
    scale, gaps = width_scale(confidence, bins), np.zeros(check_bins(bins) + 1)
    for start in range(0, len(correct), _SLICE):
        part = confidence[start : start + _SLICE].astype(float, copy=False)
        np.add.at(gaps, (part * scale).astype(np.intp), part - correct[start : start + _SLICE])
    gaps[-2] += gaps[-1]
    return float(np.abs(gaps[:-1]).sum() / len(correct))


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
