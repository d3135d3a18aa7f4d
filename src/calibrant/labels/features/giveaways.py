"""Find columns that alone give the labels away, as one does that was filled in after labelling."""

from collections.abc import Collection
from typing import Any

import numpy as np

from calibrant.arrays import Array, Ints
from calibrant.errors import warn
from calibrant.labels.features.columns import Columns, holds_strings
from calibrant.labels.features.photo_cells import holds_photos
from calibrant.labels.features.roles import non_features
from calibrant.labels.sets import Sets, keys

_MISTAKES_LEFT = 0.1  # Of those made by always guessing the commonest answer.
_FEWEST_MISTAKES = 15
_VALUES_PER_SET = 5
_CELLS_PER_ROW = 16
_MOST_WORDS = 3  # Longer values are text, even if they repeat.


def giveaways(X: Columns, Y: Sets, label_names: Collection[object] = ()) -> list[str]:
    """Return the columns of codes or categories that tell nearly every row's set, or a label in it.

    Measurements and free text are what a model is meant to read, however well they predict. If
    there is nothing else to learn from, no column counts.
    """
    if len(X.values) < 2:
        return []
    distinct, sets = np.unique(keys(Y), return_inverse=True)
    most, named = min(_VALUES_PER_SET * len(distinct), len(X) / 2), X.texts | X.trusted
    answers = (np.arange(len(X)), sets), Y.nonzero()
    found = [
        name
        for name, column in X.values.items()
        if name not in named
        and not holds_photos(column)
        and (codes := _codes(column, most)) is not None
        and any(_tells(codes, *answer) for answer in answers)
    ]
    if not found:
        return []
    features = X.values.keys() - non_features(X, label_names).keys()
    return [name for name in found if name in features] if features - set(found) else []


def warn_of_giveaways(X: Any, Y: Sets) -> None:
    """For columns that a program chose itself. The reader of files leaves such columns out."""
    for name in giveaways(X, Y) if isinstance(X, Columns) else ():
        warn(f"Column {name!r} alone gives the labels away. Drop it, unless new rows have it too.")


def _codes(column: Array, most: float) -> Ints | None:
    """Number a column's values from 0, if it holds at most `most` codes or categories."""
    if not holds_strings(column):
        if np.any(column > np.floor(column)):
            return None
        values, codes = np.unique(column, return_inverse=True)
        return codes if len(values) <= most else None
    code = {value: at for at, value in enumerate(dict.fromkeys(column))}
    if len(code) > most or np.median([len(value.split()) for value in code]) > _MOST_WORDS:
        return None
    return np.fromiter(map(code.__getitem__, column), int, len(column))


def _tells(codes: Ints, rows: Ints, answers: Ints) -> bool:
    """Whether a value's commonest answer is nearly always right. Its first row only teaches it."""
    totals, values = np.bincount(answers, minlength=1), codes.max() + 1
    guessing = (1 - totals.max() / len(codes)) * (len(codes) - values)
    pairs = codes[rows] * len(totals) + answers
    if values * len(totals) <= _CELLS_PER_ROW * len(codes):  # Counting beats sorting.
        right = np.bincount(pairs, minlength=values * len(totals)).reshape(values, -1).max(axis=1)
    else:
        pairs, counts = np.unique(pairs, return_counts=True)
        right = np.zeros(values, int)
        np.maximum.at(right, pairs // len(totals), counts)
    mistakes = len(codes) - right.sum()
    return bool(guessing >= _FEWEST_MISTAKES and mistakes <= _MISTAKES_LEFT * guessing)
