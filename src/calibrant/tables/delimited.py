"""CSV and TSV. The separator is the one under which the expected columns appear."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee

from calibrant.errors import DataError
from calibrant.tables import grid
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table
from calibrant.text_files import MAX_LINE_CHARACTERS, read_lines

_SEPARATORS = ",\t;|"
_LINES_AT_ONCE = 64


def read(request: TableRequest) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = read_lines(request.path, request.encoding, newline="")
    head = list(islice(lines, grid.HEAD_ROWS))
    separator = max(_SEPARATORS, key=lambda separator: _merit(head, separator, request))
    rows = _rows(chain(head, lines), separator, request)
    # Spreadsheets write semicolons where the comma is the decimal mark.
    yield from grid.batches(rows, request, "line", decimal_comma=separator == ";")


def _merit(head: list[str], separator: str, request: TableRequest) -> tuple[int, ...]:
    if separator != _SEPARATORS[0] and not any(separator in line for line in head):
        return (-1,)
    rows: list[grid.Row] = []
    with suppress(DataError):  # The head may end inside a quoted cell.
        rows.extend(filter(grid.is_filled, _rows(head, separator, request)))
    if request.header is True:
        return max((grid.header_merit(row, request) for row in rows), default=(-1,))
    widths = [len(cells) for _, cells in rows] or [0]
    width = widths[0] if request.header is False else len(request.header)
    # Decimal commas can be as regular as the true separator, so the comma loses ties.
    return width > 1, widths.count(width), separator in "\t;"


def _rows(lines: Iterable[str], separator: str, request: TableRequest) -> Iterator[grid.Row]:
    lines, start = iter(lines), 1
    width = 0 if isinstance(request.header, bool) else len(request.header)

    def runs() -> Iterator[Iterator[grid.Row]]:
        nonlocal start, width
        while (run := list(islice(lines, _LINES_AT_ONCE))) and '"' not in "".join(run):
            rows = list(csv.reader(run, delimiter=separator, skipinitialspace=True))
            yield enumerate(rows, start)
            start, width = start + len(rows), max(map(len, rows)) or width
        yield _with_quotes(chain(run, lines), separator, request.path, start, width)

    return chain.from_iterable(runs())


def _with_quotes(
    lines: Iterator[str], separator: str, path: str, start: int, width: int
) -> Iterator[grid.Row]:
    """Many programs write cells as they are, so a quote that starts one may be only text."""
    while True:
        ahead, lines = tee(lines)
        reader = csv.reader(ahead, delimiter=separator, skipinitialspace=True, strict=True)
        before = start - 1
        try:
            for cells in reader:
                if (end := before + reader.line_num) == start:
                    next(lines)
                elif _are_rows(spanned := list(islice(lines, end - start + 1)), separator, width):
                    break
                yield start, cells
                start, width = end + 1, len(cells) or width
            else:
                return
        except csv.Error as error:
            spanned = [next(lines)]
            cells = spanned[0].split(separator)
            paired = separator == "\t" or not any(cell.count('"') % 2 for cell in cells)
            if not (paired and len(cells) == width > 1):
                raise DataError(
                    f"{path}, line {start}: a cell starts with a quote but does not end "
                    f"with one ({error}). Put quotes around the whole cell and double those inside "
                    "it, and check that the file was saved in full."
                ) from error
        yield from enumerate((line.rstrip("\r\n").split(separator) for line in spanned), start)
        start += len(spanned)


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line is a whole row once its quotes are taken for text."""
    filled = [line for line in lines if not line.isspace()]
    if width < 2 or any(line.count(separator) != width - 1 for line in filled):
        return False
    # The lines of a paragraph can have a comma each, too.
    return separator == "\t" or (len(filled) > 2 and not any(f"{separator} " in x for x in filled))
