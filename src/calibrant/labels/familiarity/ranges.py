"""How far a row's measurements lie from those of the training rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints
from calibrant.store import fields, storable

_MOST_ROWS = 5000
_CHUNK = 1024
_FEW_COLUMNS = 50
_ENOUGH_FOR_A_MEAN = 4
_STRAY = 4.0  # One stray value must not rule the mean over columns.
_LOST_SHARE = 0.005


@storable("ranges")
@dataclass
class Ranges:
    """A row is far out if one value is well beyond its column's range, or many are unusual.

    `most_beyond` is in widths of the range. `most_unusual` is a mean squared standard score.
    """

    stored = fields.declare(
        width=fields.size("width"),
        columns=fields.indices("measured", into="width"),
        statistics=fields.array("float64", 4, "measured"),
        most_beyond=fields.number(0),
        most_unusual=fields.number(0),
    )

    width: int
    columns: Ints
    statistics: Floats  # Each column's lowest and highest value, mean, and standard deviation.
    most_beyond: float = np.inf
    most_unusual: float = np.inf

    @classmethod
    def fit(cls, X: Any, folds: Ints) -> Self:
        rows = np.random.default_rng(0).permutation(X.shape[0])[:_MOST_ROWS]
        X, folds, width = X[rows], folds[rows], X.shape[1]
        # In a wide matrix, a column that is mostly zero counts something, and has no range.
        filled = np.asarray((X != 0).sum(axis=0)).ravel()
        columns = np.flatnonzero((filled > len(rows) / 2) | (width <= _FEW_COLUMNS))
        values = _dense(X, columns)
        self = cls(width, columns, _statistics(values))
        beyond, unusual = np.zeros((2, len(rows)))
        for fold in np.unique(folds):
            own = folds == fold
            beyond[own], unusual[own] = _distances(values[own], _statistics(values[~own]))
        self.most_beyond = max(0.5, float(np.quantile(beyond, 1 - _LOST_SHARE, method="higher")))
        if len(columns) >= _ENOUGH_FOR_A_MEAN:
            self.most_unusual = max(4.0, 1.5 * float(np.quantile(unusual, 1 - _LOST_SHARE)))
        return self

    def far_out(self, X: Any) -> Bools:
        found = np.zeros(X.shape[0], bool)
        for start in range(0, len(found) if len(self.columns) else 0, _CHUNK):
            rows = slice(start, start + _CHUNK)
            beyond, unusual = _distances(_dense(X[rows], self.columns), self.statistics)
            found[rows] = (beyond > self.most_beyond) | (unusual > self.most_unusual)
        return found


def _dense(X: Any, columns: Ints) -> Floats:
    part = X if len(columns) == X.shape[1] else X[:, columns]
    return np.asarray(part.toarray() if sparse.issparse(part) else part, float)


def _statistics(values: Floats) -> Floats:
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(axis=0), 1)
    mean = values.sum(axis=0, where=known) / counts
    deviation = np.sqrt(np.square(values - mean).sum(axis=0, where=known) / counts)
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    statistics: Floats = np.array([low, high, mean, deviation])
    statistics[~np.isfinite(statistics)] = 0
    return statistics


def _distances(values: Floats, statistics: Floats) -> tuple[Floats, Floats]:
    """Missing values and constant columns, which the model cannot use, count for nothing."""
    low, high, mean, deviation = statistics
    varies = high > low
    beyond = np.maximum(low - values, values - high) / np.where(varies, high - low, np.inf)
    scores = np.abs(values - mean) / np.where(varies & (deviation > 0), deviation, np.inf)
    unusual = np.nansum(np.minimum(scores, _STRAY) ** 2, axis=1) / max(varies.sum(), 1)
    return np.fmax.reduce(beyond, axis=1, initial=0), unusual
