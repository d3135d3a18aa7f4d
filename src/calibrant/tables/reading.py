"""Read a table of any format, whole or in batches."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

from calibrant.errors import DataError
from calibrant.files import StrPath, open_bytes, plain_name
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table

# Each format's module is imported when needed, so that a CSV does not wait for the others.
FORMATS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".tab": "delimited",
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".json": "json_lines",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "parquet",
    ".feather": "parquet",
    ".xlsx": "spreadsheet",
    ".xlsm": "spreadsheet",
    ".xlsb": "spreadsheet",
    ".xls": "spreadsheet",
    ".ods": "spreadsheet",
}
_JSON = re.compile(rb'(\xef\xbb\xbf)?[\s[]*\{\s*"[^"]*"\s*:')


def is_table(path: StrPath) -> bool:
    """Say whether the file's name is that of a table, or else its start that of JSON."""
    return _format(path) is not None


def _format(path: StrPath) -> str | None:
    if module := FORMATS.get(plain_name(path).suffix.lower()):
        return module
    with open_bytes(path) as file:
        return "json_lines" if _JSON.match(file.read(200)) else None


def read_table(
    path: StrPath,
    expect: Sequence[str] = (),
    *,
    only: bool = False,
    header: bool | Sequence[str] = True,
    encoding: str | None = None,
) -> Table:
    """Read a whole table. The arguments are those of `read_batches`."""
    (table,) = read_batches(
        path, expect, only=only, header=header, encoding=encoding, rows=sys.maxsize
    )
    return table


def read_batches(
    path: StrPath,
    expect: Sequence[str] = (),
    *,
    only: bool = False,
    header: bool | Sequence[str] = True,
    encoding: str | None = None,
    rows: int = 10_000,
    blank_rows: Callable[[list[str]], bool] | None = None,
) -> Iterator[Table]:
    """Yield a table `rows` at a time, plain or compressed. One of no known kind is read as CSV.

    `expect` names the columns that should be there; they tell the header from a title above it,
    and `only` drops the others. For a file without a header, give `header` the columns' names, or
    False to number them from "1". A table with no rows is refused. Empty rows are skipped, unless
    `blank_rows` says of the columns' names that they count.
    """
    module = _format(path) or "delimited"
    request = TableRequest(str(path), expect, only, header, encoding, rows, blank_rows)
    empty = True
    for batch in import_module(f"calibrant.tables.{module}").read(request):
        empty = False
        yield batch
    if empty:
        raise DataError(f"{path}: the table has no rows of data. Check that it was saved in full.")
