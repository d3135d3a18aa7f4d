"""Scale numeric features by what they are: counts of rare things, or measurements."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.features.text import inverse_frequency
from calibrant.store import fields, storable

_DENSE_SHARE = 0.15
_FEW_COLUMNS = 50


@storable("scaler")
@dataclass
class Scaler:
    """Counts become tf-idf of unit length. Measurements follow as standard scores, missing as 0.

    `targets` gives each input column's output column, or -1 if it is constant or seen only once.
    `units` and `weights` belong to the counts; `means` and `spreads` to the measurements.
    """

    stored = fields.declare(
        targets=fields.indices("inputs", into="counts + measurements", low=-1),
        units=fields.array("float", "counts", low=0),
        weights=fields.array("float", "counts", low=0),
        means=fields.array("float", "measurements"),
        spreads=fields.array("float", "measurements", low=0),
        outlier=fields.number(1, 1e6),
        full_weight_columns=fields.integer(1, 1_000_000),
    )

    targets: Ints
    units: Floats
    weights: Floats
    means: Floats
    spreads: Floats
    outlier: float = 3.0  # Standard scores level off here, so a stray value cannot rule a row.
    full_weight_columns: int = 16  # Beside counts, fewer measurements weigh less than they do.

    @classmethod
    def fit(cls, X: Any) -> Self:
        X = sparse.csr_array(X)
        rows, width = X.shape
        missing = np.isnan(X.data)
        values = np.where(missing, 0, X.data).astype(np.float64)

        def total(entries: Any) -> Any:
            return np.bincount(X.indices, entries, width)

        filled, known = total(values != 0), np.maximum(rows - total(missing), 1)
        means = total(values) / known
        squares = total(~missing * (values - means[X.indices]) ** 2)
        spreads = np.sqrt((squares + (rows - total(None)) * means**2) / known)
        tabular = filled.sum() > _DENSE_SHARE * rows * width or width <= _FEW_COLUMNS
        graded = total((values != 0) & (values != 1)) > 0
        measured = tabular | (graded & (filled > 0.9 * known)) | (known < rows)
        counted = ~measured & (filled > 1)
        measured &= spreads > 1e-12 * np.abs(means)

        targets = np.full(width, -1, np.int32)
        order = np.concatenate([np.flatnonzero(counted), np.flatnonzero(measured)])
        targets[order] = np.arange(len(order))
        units = total(np.abs(values))[counted] / filled[counted]
        weights = inverse_frequency(filled[counted].astype(int), rows)
        return cls(targets, units, weights, means[measured], spreads[measured])

    def __call__(self, X: Any) -> sparse.csr_array:
        X = X if sparse.issparse(X) else sparse.csr_array(X)
        statistics = (self.targets, self.units, self.weights, self.means, self.spreads)
        share = 1 / np.sqrt(
            max(len(self.means), self.full_weight_columns if len(self.units) else 1)
        )
        values = X.data.astype(np.float64, copy=False)
        parts = _scale(X.indptr, X.indices, values, *statistics, share, float(self.outlier))
        return sparse.csr_array(parts, shape=(X.shape[0], len(self.units) + len(self.means)))

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(self.units.all() and self.spreads.all(), "it would divide by 0")


@kernel
def _scale(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    targets: Ints,
    units: Floats,
    weights: Floats,
    means: Floats,
    spreads: Floats,
    share: float,
    outlier: float,
) -> tuple[Floats, Ints, Ints]:
    rows, counts = len(indptr) - 1, len(units)
    room = rows * len(means) + (len(data) if counts else 0)
    scaled, columns = np.empty(room, np.float32), np.empty(room, np.int32)
    offsets, stop = np.zeros(rows + 1, np.int32), 0
    measurements = np.empty(len(means))
    for row in range(rows):
        measurements[:] = 0
        square = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            target, value = targets[indices[entry]], data[entry]
            if target >= counts:
                measurements[target - counts] = value
            elif target >= 0 and abs(value) > 0:
                damped = np.sqrt(abs(value) / units[target]) * weights[target]
                columns[stop], scaled[stop] = target, np.copysign(damped, value)
                square += damped**2
                stop += 1
        scaled[offsets[row] : stop] /= np.sqrt(square)
        for position, value in enumerate(measurements):
            score = 0.0 if np.isnan(value) else (value - means[position]) / spreads[position]
            columns[stop] = counts + position
            scaled[stop] = share * score / np.hypot(1, score / outlier)
            stop += 1
        offsets[row + 1] = stop
    return scaled[:stop], columns[:stop], offsets
