"""Read the labels of a table: one column each, a column of lists, or a column of joined names."""

import ast
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from calibrant.errors import DataError
from calibrant.labels.formats.blanks import Gaps
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.selection import select_columns
from calibrant.labels.sets import Sets, as_sets
from calibrant.labels.targets import encode_names, rename_columns
from calibrant.tables import Table
from calibrant.tables.cells import FLAGS, as_text, clean_name

USUAL_NAMES = ("labels", "label", "tags", "tag")

_WRITTEN_LIST = re.compile(r"\[.*\]", re.DOTALL)


def find_label_columns(request: DatasetRequest, table: Table) -> list[str]:
    if request.labels:
        return select_columns(request.labels, table.columns, table.path)
    like = request.like
    if like and like.label_columns and all(map(table.find, like.label_columns)):
        return [table.require(name) for name in like.label_columns]
    for name in USUAL_NAMES:
        if (found := table.find(name)) and not (like and found in (like.features or ())):
            return [found]
    if like and like.label_names and all(map(table.find, like.label_names)):
        return [table.require(name) for name in like.label_names]
    values = {n: {t.lower() for t in table.texts(n) if t} for n in table.columns}
    flags = [name for name, found in values.items() if found and found <= FLAGS.keys()]
    example = f"--labels '{flags[0]}..{flags[-1]}'" if len(flags) > 1 else "--labels"
    return [table.require("labels", f"{example}; if it has no header, name all with --columns")]


def read_labels(
    request: DatasetRequest, table: Table, columns: list[str]
) -> tuple[Sets, list[str], str | None]:
    """Return the sets, their vocabulary, and the separator that joined names, if any."""
    known = request.known_labels
    if len(columns) > 1:
        flags = as_sets(np.column_stack([table.flags(name, blank=False) for name in columns]))
        spelled = {table.find(name): name for name in known}
        names = [spelled.get(name, clean_name(name)) for name in columns]
        return *rename_columns(flags, names, known), None
    (column,) = columns
    if table.holds_lists(column):
        rows = [cell if isinstance(cell, list) else [cell] for cell in table.cells(column)]
        return *encode_names(map(_names, rows), known), None
    cells = table.texts(column)
    if all(_WRITTEN_LIST.fullmatch(cell) for cell in cells if cell):
        lists = (_written_list(table, column, row, cell) for row, cell in enumerate(cells))
        return *encode_names(map(_names, lists), known), None
    cells = ["" if cell == "[]" else cell for cell in cells]
    whole = set(known)
    separator = request.separator or _separator(request, table, column, set(cells) - whole)
    split = ([cell] if cell in whole or not separator else cell.split(separator) for cell in cells)
    return *encode_names(map(_names, split), known), separator


def find_gaps(table: Table, columns: list[str]) -> Gaps:
    """Find the rows whose labels are null or blank."""
    null: Any = np.zeros((len(columns), len(table)), bool)
    blank = null.copy()
    for at, name in enumerate(columns):
        cells = table.cells(name)
        for row in [row for row, text in enumerate(table.texts(name)) if not text]:
            if not isinstance(cells[row], list):
                (blank if isinstance(cells[row], str) else null)[at, row] = True
    empty = null | blank
    if len(columns) > 1 and empty.any():
        ticked = np.array([table.flags(name, blank=False) for name in columns])
        # Where "no" is written out, a gap is something else. Elsewhere it is how one says no.
        says_no = (~ticked & ~empty).any(axis=1)
        if says_no.any():
            unknown = null[says_no].any(axis=0)
            return Gaps(unknown, blank[says_no].any(axis=0) & ~unknown, unasked="skip")
    return Gaps(null.all(axis=0), empty.all(axis=0) & ~null.all(axis=0))


def _names(items: Collection[object]) -> list[str]:
    return [name for item in items if (name := as_text(item).strip())]


def _written_list(table: Table, column: str, row: int, cell: str) -> list[object]:
    """Read a list as pandas writes it into a CSV file."""
    # NumPy prints its arrays without commas, and Python would join the names into one.
    spelled = re.sub(r"""(?<=['"\d])\s+(?=['"\d])""", ",", cell) if "," not in cell else cell
    try:
        return list(ast.literal_eval(spelled or "[]"))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise DataError(
            f"{table.place(row, column)}: cannot read the list {cell[:40]!r}. "
            "Put its names in quotes, or write them as a|b."
        ) from None


def _separator(request: DatasetRequest, table: Table, column: str, cells: set[str]) -> str | None:
    usual = request.like.separator if request.like else None
    for separator in filter(None, (usual, "|")):
        if any(separator in cell for cell in cells):
            return separator
    found = [separator for separator in ";," if any(separator in cell for cell in cells)]
    # "haze primary" is two labels and "machine learning" is one. Only counting can tell.
    words = {word for cell in cells for word in cell.split()}
    if not found and any(" " in cell for cell in cells) and len(words) < len(cells):
        found = [" ", "|"]
    if len(found) > 1:
        example = min(cell for cell in cells if found[0] in cell)
        raise DataError(
            f"{table.place(table.texts(column).index(example), column)}: it is unclear what "
            f"separates the labels in {example[:60]!r}. Say so with --separator {found[0]!r}, "
            f"or --separator {found[1]!r} if {found[0]!r} is part of their names."
        )
    return found[0] if found else None
