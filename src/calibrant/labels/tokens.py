"""Rows as the tokens by which their near copies are found: words if there is text, else cells."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.labels.features import Preparer
from calibrant.labels.features.text import words
from calibrant.labels.scorers.linear import filled_rows
from calibrant.labels.sets import row_keys, scramble
from calibrant.promises.copies import Tokens, hash_names

_REPLY_MARKS = re.compile(r"(\s*[^\W\d]{1,3} ?[:：])*")
_FEW_WORDS = 4  # With fewer, the other columns are needed to tell rows apart.
_TEMPLATE_WORDS = 8
_NARROW = 50
_DENSE_SHARE = 0.5
_CHUNK = 2000


def number_steps(X: Any, preparer: Preparer) -> Floats:
    """Return how far apart two values of each number column may be and still count as alike.

    A step of infinity stands for a mostly empty column, in which any value is like any other.
    """
    numbers = preparer.parts(X).numbers
    if numbers is None:
        return np.zeros(0, np.float32)
    cells = _cells(numbers)
    rows, width = cells.shape
    means = np.bincount(cells.indices, cells.data, width) / rows
    filled = np.bincount(cells.indices, minlength=width)
    squares = np.bincount(cells.indices, (cells.data - means[cells.indices]) ** 2, width)
    spreads = np.sqrt((squares + (rows - filled) * means**2) / rows)
    # Few columns need fine steps, or unrelated rows would meet in all of them.
    steps = (spreads * min(0.25, width / 50)).astype(np.float32)
    graded = (steps > 0) & ((width <= _NARROW) | (filled > _DENSE_SHARE * rows))
    return np.where(graded, steps, np.float32(np.inf))


def tokens_of(X: Any, preparer: Preparer, steps: Floats) -> Tokens:
    """Return the tokens of the columns that `preparer` uses. `steps` are `number_steps`."""
    numbers, categories, texts = preparer.parts(X)
    rows = X.shape[0]
    cells = _cells(np.zeros((rows, 0)) if numbers is None else numbers)
    named = np.empty((rows, len(categories)), np.uint64)
    for position, column in enumerate(categories.values()):
        named[:, position] = hash_names(column) + np.uint64(position)
    offsets, values, keys, measured = _cell_tokens(
        cells.indptr.astype(np.int64), cells.indices.astype(np.int64), cells.data, steps, named
    )
    if not texts:
        return Tokens(offsets, values, keys, measured, prose=False)
    joined = [" ".join(map(_unmarked, row)) for row in zip(*texts.values(), strict=True)]
    chunks = [_word_tokens(joined[at : at + _CHUNK]) for at in range(0, rows, _CHUNK)]
    lengths, values, text_keys = map(np.concatenate, zip(*chunks, strict=True))
    short = lengths < _FEW_WORDS
    keys = text_keys + keys * short
    return Tokens(np.r_[0, lengths.cumsum()], values, keys, measured & short, prose=True)


def _cells(numbers: Any) -> sparse.csr_array:
    if sparse.issparse(numbers):
        cells = sparse.csr_array(numbers, dtype=np.float64, copy=True)
    else:
        cells = filled_rows(np.array(numbers, np.float64))
    cells.data[np.isnan(cells.data)] = 0
    cells.eliminate_zeros()
    return cells


def _unmarked(text: str) -> str:
    return _REPLY_MARKS.sub("", text, 1)


def _word_tokens(texts: Sequence[str]) -> tuple[Ints, Array, Array]:
    """Return the texts' lengths, their words, and their keys. All numbers are one word."""
    offsets, spelled, is_number = words(texts)
    lengths, numbers = np.diff(offsets), np.diff(np.r_[0, is_number.cumsum()][offsets])
    mostly_words = 2 * numbers <= lengths
    values = np.where(is_number & mostly_words.repeat(lengths), np.uint64(1), spelled)
    # In a few words, such as "error 404", the number is the message.
    keyed = np.where((lengths >= _TEMPLATE_WORDS).repeat(lengths), values, spelled)
    places = np.arange(len(values)) - offsets[:-1].repeat(lengths)
    return lengths, values, row_keys(offsets, keyed + places.astype(np.uint64))


@kernel
def _cell_tokens(
    indptr: Ints, indices: Ints, data: Floats, steps: Floats, named: Array
) -> tuple[Ints, Array, Array, Bools]:
    """Return the first four fields of `Tokens`. In a narrow table, a zero is a token too."""
    rows, narrow = len(named), len(steps) <= _NARROW
    values = np.empty(named.size + (rows * len(steps) if narrow else len(data)), np.uint64)
    offsets, keys = np.zeros(rows + 1, np.int64), np.zeros(rows, np.uint64)
    measured, bits = np.zeros(rows, np.bool_), data.astype(np.float32).view(np.uint32)
    for row in range(rows):
        first = stop = offsets[row]
        if narrow:
            for column in range(len(steps)):
                values[stop] = scramble(np.uint64(column))
                stop += 1
        for entry in range(indptr[row], indptr[row + 1]):
            column, value = indices[entry], data[entry]
            name = scramble(np.uint64(column))
            keys[row] += scramble(name + np.uint64(bits[entry]))
            measured[row] = measured[row] or _has_many_digits(value)
            level = 1 if np.isinf(steps[column]) else int(np.rint(value / steps[column]))
            if level:
                values[first + column if narrow else stop] = scramble(name + np.uint64(level))
                stop += not narrow
        for value in named[row]:
            values[stop] = value
            keys[row] += scramble(value)
            stop += 1
        offsets[row + 1] = stop
    return offsets, values[: offsets[-1]], keys, measured


@kernel
def _has_many_digits(value: float) -> bool:
    four_digits = value * 10 ** (3 - np.floor(np.log10(abs(value))))
    return bool(abs(four_digits - np.rint(four_digits)) > 0.002)
