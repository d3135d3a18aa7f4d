"""Rows that a program holds: a DataFrame of pandas or polars, or a list of dicts."""

from collections.abc import Mapping
from typing import Any

from calibrant.errors import DataError
from calibrant.tables.json_lines import table_of
from calibrant.tables.table import Table


def table_in(rows: Any, name: str) -> Table:
    """Return the rows as the table that a file `name` would give."""
    if hasattr(rows, "columns") and len(rows):
        data = {str(column): _cells(rows[column]) for column in rows.columns}
        return Table(name, data, range(1, len(rows) + 1), "row")
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        return table_of(rows, name)
    raise DataError(f"{name} has no rows to read. Give a path, a DataFrame or a list of dicts.")


def _cells(column: Any) -> list[Any]:
    if not hasattr(column, "to_list"):
        raise DataError("Two columns have the same name. Rename one.")
    if hasattr(column, "isna"):
        column = column.astype(object).mask(column.isna(), None)
    return list(map(_plain, column.to_list()))


def _plain(cell: Any) -> Any:
    if isinstance(cell, tuple | set | frozenset):
        return list(cell)
    return cell.tolist() if hasattr(cell, "tolist") else cell
