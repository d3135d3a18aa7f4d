"""Treat the rows of a held-out fold as the final model will treat new rows."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints, kernel
from calibrant.labels.features.text import inverse_frequency
from calibrant.labels.folds import FOLDS, assign_folds

_ENOUGH_FOR_EXPERTS = 4000


def held_out_from_experts(groups: Ints, seed: int) -> Bools:
    """Return a fifth of the rows, or about as many as the second stage needs if that is less."""
    parts = max(FOLDS, min(len(groups) // _ENOUGH_FOR_EXPERTS, len(np.unique(groups))))
    return np.asarray(assign_folds(groups, seed, parts) == 0)


def held_out_folds(folds: Ints, enough: int) -> Iterator[Bools]:
    """Yield each fold's rows, until there have been enough."""
    for fold in np.unique(folds):
        if np.sum(folds < fold) < enough:
            yield folds == fold


def as_if_prepared_on(X: sparse.csr_array, fitted: Bools) -> sparse.csr_array:
    """Return about the features that all rows would have, had only the `fitted` rows been known.

    A word is kept when two rows have it, and weighed by how few do. So held-out rows have a say in
    their own features, which new rows do not.
    """
    overall, inside, varies = _survey(X.indptr, X.indices, X.data, fitted, X.shape[1])
    # Measurements are in every row, and a category always has one value: neither is weighed.
    weighed = varies & (overall < 0.9 * len(fitted))
    if not weighed.any():
        return X
    ratios = inverse_frequency(inside, int(fitted.sum())) / inverse_frequency(overall, len(fitted))
    factors = np.where(weighed, ratios, 1) * (inside > 1)
    changed = X.copy()
    _reweigh(changed.indptr, changed.indices, changed.data, factors, weighed)
    changed.eliminate_zeros()
    return changed


@kernel
def _survey(
    indptr: Ints, indices: Ints, data: Floats, fitted: Bools, width: int
) -> tuple[Ints, Ints, Bools]:
    """For each column: in how many rows it is, in how many fitted ones, and whether it varies."""
    overall, inside = np.zeros(width, np.int32), np.zeros(width, np.int32)
    varies, last = np.zeros(width, np.bool_), np.zeros(width, data.dtype)
    for row in range(len(fitted)):
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            varies[column] |= overall[column] > 0 and last[column] != data[entry]
            last[column] = data[entry]
            overall[column] += 1
            inside[column] += fitted[row]
    return overall, inside, varies


@kernel
def _reweigh(indptr: Ints, indices: Ints, data: Floats, factors: Floats, weighed: Bools) -> None:
    """Multiply by the columns' factors, and give each row's weighed part its length back."""
    for row in range(len(indptr) - 1):
        before = after = 1e-12
        for entry in range(indptr[row], indptr[row + 1]):
            before += weighed[indices[entry]] * data[entry] ** 2
            data[entry] *= factors[indices[entry]]
            after += weighed[indices[entry]] * data[entry] ** 2
        stretch = np.sqrt(before / after)
        for entry in range(indptr[row], indptr[row + 1]):
            if weighed[indices[entry]]:
                data[entry] *= stretch
