"""Find columns that alone give the labels away, as one does that was filled in after labelling."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Ints
from calibrant.errors import warn
from calibrant.labels.features.columns import Columns, holds_strings
from calibrant.labels.features.roles import non_features
from calibrant.labels.sets import Sets, keys

_MISTAKES_LEFT = 0.1  # Of those made by always guessing the commonest answer.
_FEWEST_MISTAKES = 15
_VALUES_PER_SET = 5
_MOST_WORDS = 3  # Longer values are text, even if they repeat.


def giveaways(X: Columns, Y: Sets, label_names: Collection[object] = ()) -> list[str]:
    """Return the columns of codes or categories that tell nearly every row's set, or a label in it.

    Measurements and free text are what a model is meant to read, however well they predict. If
    there is nothing else to learn from, no column counts.
    """
    if len(X.values) < 2:
        return []
    sets = _indicators(np.unique(keys(Y), return_inverse=True)[1])
    found = [
        name
        for name, column in X.values.items()
        if name not in X.texts | X.trusted
        and (codes := _codes(column, _VALUES_PER_SET * sets.shape[1])) is not None
        and (_tells(codes, sets) or _tells(codes, Y))
    ]
    if not found:
        return []
    features = X.values.keys() - non_features(X, label_names).keys()
    return [name for name in found if name in features] if features - set(found) else []


def warn_of_giveaways(X: Any, Y: Sets) -> None:
    """For columns that a program chose itself. The reader of files leaves such columns out."""
    for name in giveaways(X, Y) if isinstance(X, Columns) else ():
        warn(f"Column {name!r} alone gives the labels away. Drop it, unless new rows have it too.")


def _codes(column: Array, most: int) -> Ints | None:
    if not holds_strings(column) and np.any(column % 1 > 0):
        return None
    values = (column if holds_strings(column) else np.nan_to_num(column, nan=0.5)).tolist()
    code = {value: at for at, value in enumerate(dict.fromkeys(values))}
    if len(code) > min(most, len(values) / 2):
        return None
    if holds_strings(column) and np.median([len(value.split()) for value in code]) > _MOST_WORDS:
        return None
    return np.fromiter(map(code.__getitem__, values), int, len(values))


def _indicators(codes: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes), int), codes, np.arange(len(codes) + 1)))


def _tells(codes: Ints, answers: sparse.csr_array) -> bool:
    """Whether a value's commonest answer is nearly always right. Its first row only teaches it."""
    counts = _indicators(codes).T @ answers
    if not counts.nnz:
        return False
    rows, values = len(codes), counts.shape[0]
    guessing = (1 - counts.sum(axis=0).max() / rows) * (rows - values)
    mistakes = rows - counts.max(axis=1).sum()
    return bool(guessing >= _FEWEST_MISTAKES and mistakes <= _MISTAKES_LEFT * guessing)
