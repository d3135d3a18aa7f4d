"""Turn what callers pass into clean arrays, or name the row that is wrong."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.errors import DataError, SettingError

SLICE_ROWS = 1 << 15


def check_predictions(confidence: ArrayLike, correct: ArrayLike) -> tuple[Floats, Bools]:
    """Return confidences in [0, 1] and outcomes as booleans, for at least one row."""
    checked = check_confidence(confidence)
    return checked, check_correct(correct, len(checked))


def checked_slices(confidence: ArrayLike, correct: ArrayLike) -> Iterator[tuple[Floats, Bools]]:
    """Like `check_predictions`, in slices small enough to stay in the processor's cache."""
    values = _column(as_numbers(confidence, "confidence"), "confidence")
    outcomes = check_beside(as_numbers(correct, "correct"), len(values), "correct")
    try:
        for start in range(0, max(len(values), 1), SLICE_ROWS):
            yield check_predictions(
                values[start : start + SLICE_ROWS], outcomes[start : start + SLICE_ROWS]
            )
    except DataError:
        check_predictions(values, outcomes)  # Name the row by its place in the whole.
        raise


def check_confidence(confidence: ArrayLike) -> Floats:
    """Return probabilities in the precision that they came in, which binning needs to know."""
    values = _column(as_numbers(confidence, "confidence"), "confidence")
    if values.size and not (values.min() >= 0 and values.max() <= 1):
        row = int(np.argmin((values >= 0) & (values <= 1)))
        raise DataError(f"confidence[{row}] {describe_bad_confidence(values[row])}")
    return values if values.dtype.kind == "f" else values.astype(float)


def describe_bad_confidence(value: float) -> str:
    if np.isnan(value):
        return "is missing (NaN). Give every row a confidence, or leave the row out."
    return (
        f"is {value!s}, outside [0, 1]. Give probabilities: "
        "pass logits through a sigmoid or softmax, and divide percentages by 100."
    )


def check_scores(scores: ArrayLike) -> Floats:
    """Return finite scores on any scale."""
    return check_finite(_column(as_numbers(scores, "scores"), "scores"), "scores")


def check_finite(values: Array, name: str) -> Floats:
    finite = np.isfinite(values)
    if not finite.all():
        place = np.unravel_index(finite.argmin(), finite.shape)
        raise DataError(f"{name}[{place[0]}] holds {values[place]}. Give finite numbers.")
    return values.astype(float, copy=False)


def check_correct(correct: ArrayLike, rows: int) -> Bools:
    values = check_beside(as_numbers(correct, "correct"), rows, "correct")
    require_rows(rows)
    if values.dtype.kind == "b":
        return values
    right: Bools = values == 1
    valid = right | (values == 0)
    if not valid.all():
        row = int(valid.argmin())
        raise DataError(f"correct[{row}] is {values[row]}. Give 1 for right and 0 for wrong.")
    return right


def require_rows(rows: int) -> None:
    if not rows:
        raise DataError("There are no predictions. Give at least one.")


def check_beside(values: ArrayLike, rows: int, name: str) -> Array:
    """Return a column that has one entry for each of `rows` predictions."""
    column = _column(np.asarray(values), name)
    if len(column) != rows:
        raise DataError(
            f"There are {rows:,} predictions, but {name} has {len(column):,} rows. "
            "Give one of each for every prediction, in the same order."
        )
    return column


def encode(values: ArrayLike, rows: int, name: str) -> tuple[Array, Ints]:
    """Return the distinct ids or names of a column, sorted, and each row's index among them."""
    column = check_beside(values, rows, name)
    if column.dtype.kind != "O":
        return np.unique(column, return_inverse=True)
    # Hashing is far faster than sorting every Python string.
    names = sorted(set(column), key=str)
    index = {value: at for at, value in enumerate(names)}
    return np.fromiter(names, object), np.fromiter(map(index.__getitem__, column), np.intp, rows)


def shared_groups(groups: ArrayLike | None, rows: int) -> Ints | None:
    """Number the groups from 0, or return None if every row is on its own."""
    if groups is None:
        return None
    names, group = encode(groups, rows, "groups")
    return group if len(names) < rows else None


def check_fraction(value: float, name: str) -> float:
    if not 0 < value < 1:
        raise SettingError(f"The {name} is {value:g}. Give a fraction between 0 and 1, like 0.8.")
    return float(value)


def as_numbers(values: Any, name: str) -> Array:
    if hasattr(values, "detach"):  # A torch tensor; NumPy has no bfloat16.
        tensor = values.detach().cpu()
        values = tensor.float() if "bfloat" in str(tensor.dtype) else tensor
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from error


def _column(values: Array, name: str) -> Array:
    if values.ndim != 1:
        raise DataError(f"{name} has shape {values.shape}. Give one value for each prediction.")
    return values
