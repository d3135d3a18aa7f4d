"""Write a table in batches, whole or not at all."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic_core import to_json

from calibrant.errors import OutputError
from calibrant.files import StrPath, plain_name, write_text
from calibrant.tables.cells import FORMULA, as_text

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}


def separator_for(path: StrPath) -> str | None:
    """Return None for JSON Lines, and refuse a format that cannot be written."""
    suffix = plain_name(path).suffix.lower()
    if suffix not in _SEPARATORS:
        raise OutputError(
            f"{path}: cannot write this format. End the name in .csv, .tsv or .jsonl."
        )
    return _SEPARATORS[suffix]


@contextmanager
def write_table(
    path: StrPath, columns: Sequence[str]
) -> Iterator[Callable[[Mapping[str, Iterable[Any]]], None]]:
    """Yield a function that appends a batch, given as one list or array for each column.

    In CSV and TSV, a list is joined by `|`, and text that a spreadsheet would run as a formula
    gets a `'` in front. JSON Lines keeps every value as it is.
    """
    separator = separator_for(path)

    def cells(batch: Mapping[str, Iterable[Any]]) -> Iterator[list[Any]]:
        for column in (batch[name] for name in columns):
            yield column.tolist() if isinstance(column, np.ndarray) else list(column)

    with write_text(path) as file:
        if separator is None:
            yield lambda batch: file.writelines(
                to_json(dict(zip(columns, row, strict=True)), inf_nan_mode="null").decode() + "\n"
                for row in zip(*cells(batch), strict=True)
            )
        else:
            writer = csv.writer(file, delimiter=separator)
            writer.writerow(_inert(columns))
            yield lambda batch: writer.writerows(zip(*map(_inert, cells(batch)), strict=True))


def _inert(cells: Sequence[Any]) -> Sequence[Any]:
    if set(map(type, cells)) <= {int, float}:
        return cells
    return ["'" + text if FORMULA.match(text) else text for text in map(as_text, cells)]
