"""Tables that come as rows of cells, perhaps under a title: delimited text and spreadsheets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, TypeAlias

from calibrant.errors import DataError, warn
from calibrant.tables.cells import NUMBER_LIKE, as_text
from calibrant.tables.request import MAX_COLUMNS, TableRequest
from calibrant.tables.table import Table, loose

# A row's position in the file, and its cells. Empty rows are left out.
Row: TypeAlias = tuple[int, Sequence[Any]]

HEAD_ROWS = 30
# Holding many small lists at once keeps Python's garbage collector busy.
_ROWS_AT_ONCE = 256


def header_merit(row: Row, request: TableRequest) -> tuple[int, bool, int, int]:
    """Rank rows as headers: most expected names, then the first with several cells."""
    position, cells = row
    names = [name for name in _names(cells[:MAX_COLUMNS]) if name]
    found = len(request.expected & set(map(loose, names)))
    if found == 1 and any(map(NUMBER_LIKE.fullmatch, names)):
        found = 0  # More likely a row of data that happens to say "ID" or "text".
    return found, len(names) > 1, -position, len(names)


def batches(
    rows: Iterator[Row], request: TableRequest, unit: str, decimal_comma: bool = False
) -> Iterator[Table]:
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    names, body = _split_header(head, request, unit)
    # A column without a name is an index that pandas or R added.
    kept = set(request.choose_columns(names)) - {""}
    getters = {name: itemgetter(index) for index, name in enumerate(names) if name in kept}
    rows = chain(body, rows)
    while True:
        data: dict[str, list[Any]] = {name: [] for name in getters}
        positions: list[int] = []
        while part := list(islice(rows, min(_ROWS_AT_ONCE, request.batch_rows - len(positions)))):
            numbers, cells = zip(*part, strict=True)
            if set(map(len, cells)) != {len(names)}:
                _check_widths(part, len(names), request, unit)
            positions += numbers
            for name, getter in getters.items():
                data[name] += map(getter, cells)
        if not positions:
            return
        yield Table(request.path, data, positions, unit, decimal_comma)


def _split_header(head: list[Row], request: TableRequest, unit: str) -> tuple[list[str], list[Row]]:
    if request.header is False:
        return [str(number + 1) for number in range(len(head[0][1]))], head
    if request.header is not True:
        return _distinct(_names(request.header), "The given column names"), head
    at = head.index(max(head, key=lambda row: header_merit(row, request)))
    names = _names(head[at][1])
    while not names[-1]:
        names.pop()
    place = f"{request.path}, {unit} {head[at][0]}"
    if len(names) > 1 and any(sum(map(bool, _names(row))) >= len(names) for _, row in head[:at]):
        warn(f"{place} is the header, so the full rows above it are not read.")
    return _distinct(names, place), head[at + 1 :]


def _names(cells: Iterable[Any]) -> list[str]:
    return [as_text(cell).strip() for cell in cells]


def _distinct(names: list[str], place: str) -> list[str]:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise DataError(
                f"{place}: {count} columns are named {name[:40]!r}. Rename them; if this row is "
                "data, add a header above it."
            )
    return names


def _check_widths(rows: list[Row], width: int, request: TableRequest, unit: str) -> None:
    for position, cells in rows:
        if len(cells) < width or any(_names(cells[width:])):
            fix = (
                "Add the missing cells, and check that the file was saved in full."
                if len(cells) < width
                else "Name every column, and put quotes around cells that hold the separator."
            )
            raise DataError(
                f"{request.path}, {unit} {position}: this row has {len(cells):,} cells, but the "
                f"table has {width:,} columns. {fix}"
            )
