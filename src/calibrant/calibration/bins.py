"""Reliability bins: the sums from which every binned metric follows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.calibration.checks import check_predictions, encode
from calibrant.errors import SettingError, choose

type Binning = Literal["width", "mass"]
MAX_BINS = 10_000


@dataclass(frozen=True)
class Bins:
    """Sums over the rows of each bin. A bin holds its lower edge, and the last also holds 1.

    The sums may have a leading axis, one entry for each resample; the metrics then have it too.
    """

    edges: Floats
    count: Floats
    right: Floats
    confidence_sum: Floats
    confidence_squares: Floats

    @property
    def accuracy(self) -> Floats:
        """The share of each bin that is right; 0 for an empty bin."""
        return self.right / np.maximum(self.count, 1)

    @property
    def confidence(self) -> Floats:
        """Each bin's mean confidence; 0 for an empty bin."""
        return self.confidence_sum / np.maximum(self.count, 1)

    def metrics(self) -> dict[str, Floats]:
        """Return ECE and the three parts of the MSE, with the poster's denominators."""
        rows, accuracy = self.count.sum(-1), self.accuracy
        overall = self.right.sum(-1) / rows
        freedom = np.maximum(rows - 1, 1)
        misses = self.confidence_squares + accuracy * (self.right - 2 * self.confidence_sum)
        return {
            "ece": np.abs(self.right - self.confidence_sum).sum(-1) / rows,
            "alignment": np.maximum(misses.sum(-1), 0) / rows,
            "sharpness": (self.count * (accuracy - overall[..., None]) ** 2).sum(-1) / freedom,
            "uncertainty": overall * (1 - overall) * rows / freedom,
        }


def reliability(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 10, binning: Binning = "width"
) -> Bins:
    """Sort predictions into bins of equal `"width"` or of equal `"mass"`."""
    confidence, correct = check_predictions(confidence, correct)
    edges, index = assign_bins(confidence, bins, binning)
    return tally(edges, index, confidence, correct)


@dataclass(frozen=True)
class ClassBins:
    """Sums for each pair of a bin and a true class that occurs.

    `count` and `confidence` (a mean) have a column for the wrong rows and one for the right.
    `cells` has each row's place in them, flattened.
    """

    bins: int
    bin: Ints
    count: Floats
    confidence: Floats
    cells: Ints

    @classmethod
    def of(
        cls,
        confidence: ArrayLike,
        correct: ArrayLike,
        classes: ArrayLike,
        bins: int = 10,
        binning: Binning = "width",
    ) -> ClassBins:
        confidence, correct = check_predictions(confidence, correct)
        names, class_ids = encode(classes, len(correct), "classes")
        _, index = assign_bins(confidence, bins, binning)
        pairs, pair = np.unique(index * len(names) + class_ids, return_inverse=True)
        cells = 2 * pair + correct
        count, total = (
            np.bincount(cells, weights, 2 * len(pairs)).reshape(-1, 2).astype(float)
            for weights in (None, confidence)
        )
        return cls(bins, pairs // len(names), count, total / np.maximum(count, 1), cells)

    @property
    def accuracy(self) -> Floats:
        """For each bin, the mean accuracy of the classes that occur in it."""
        rows = self.count.sum(1)
        accuracy = self.count[:, 1] / np.maximum(rows, 1)
        return self._by_bin(accuracy) / np.maximum(self._by_bin(rows > 0), 1)

    def mece(self) -> float:
        rows = self._by_bin(self.count.sum(1))
        confidence_sum = self._by_bin((self.count * self.confidence).sum(1))
        return float(np.abs(rows * self.accuracy - confidence_sum).sum() / rows.sum())

    def _by_bin(self, values: Array) -> Floats:
        return np.bincount(self.bin, values, self.bins).astype(float)


def tally(edges: Floats, index: Ints, confidence: Floats, correct: Bools) -> Bins:
    weights = (None, correct, confidence, np.square(confidence, dtype=float))
    return Bins(edges, *(np.bincount(index, w, len(edges) - 1).astype(float) for w in weights))


def assign_bins(confidence: Floats, bins: int, binning: Binning) -> tuple[Floats, Ints]:
    """Return the edges, and each row's bin."""
    return choose({"width": _equal_width, "mass": _equal_mass}, binning, "binning")(
        confidence, check_bins(bins)
    )


def check_bins(bins: int) -> int:
    if not (isinstance(bins, int | np.integer) and 1 <= bins <= MAX_BINS):
        raise SettingError(f"The number of bins is {bins}. Give one from 1 to {MAX_BINS:,}.")
    return int(bins)


def width_scale(confidence: Floats, bins: int) -> np.float64:
    """Return what to multiply by before rounding down, so that 0.7 is in bin 7 of ten.

    Stored in binary, a confidence on an edge may lie one rounding error below it.
    """
    error = max(float(np.finfo(confidence.dtype).eps), 1e-15)
    return np.float64(bins + min(bins * error, 0.5))


def _equal_width(confidence: Floats, bins: int) -> tuple[Floats, Ints]:
    index = (confidence * width_scale(confidence, bins)).astype(np.intp)
    return np.arange(bins + 1) / bins, np.minimum(index, bins - 1, out=index)


def _equal_mass(confidence: Floats, bins: int) -> tuple[Floats, Ints]:
    # Tied rows share a bin, which may leave others empty.
    inner = np.sort(confidence)[np.arange(1, bins) * len(confidence) // bins]
    return np.r_[0.0, inner, 1.0], np.searchsorted(inner, confidence, side="right")
