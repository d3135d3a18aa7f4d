"""CSV and TSV. The separator is the one under which the expected columns appear."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from calibrant.errors import DataError
from calibrant.files import MAX_LINE_CHARACTERS, read_lines
from calibrant.tables import grid
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table

_SEPARATORS = ",\t;|"


def read(request: TableRequest) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = read_lines(request.path, request.encoding, newline="")
    head = list(islice(lines, grid.HEAD_ROWS))
    separator = max(_SEPARATORS, key=lambda separator: _merit(head, separator, request))
    rows = _rows(chain(head, lines), separator, request)
    # Spreadsheets write semicolons where the comma is the decimal mark.
    yield from grid.batches(rows, request, "line", decimal_comma=separator == ";")


def _merit(head: list[str], separator: str, request: TableRequest) -> tuple[int, ...]:
    rows: list[grid.Row] = []
    with suppress(DataError):  # The head may end inside a quoted cell.
        rows.extend(_rows(head, separator, request))
    if request.header is True:
        return max((grid.header_merit(row, request) for row in rows), default=(-1,))
    widths = [len(cells) for _, cells in rows] or [0]
    width = widths[0] if request.header is False else len(request.header)
    # Decimal commas can be as regular as the true separator, so the comma loses ties.
    return width > 1, widths.count(width), separator in "\t;"


def _rows(lines: Iterable[str], separator: str, request: TableRequest) -> Iterator[grid.Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if (cells and cells[0].strip()) or any(map(str.strip, cells)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{request.path}, line {start}: a cell starts with a quote but does not end with one "
            f"({error}). Put quotes around the whole cell and double those inside it, and check "
            "that the file was saved in full."
        ) from error
