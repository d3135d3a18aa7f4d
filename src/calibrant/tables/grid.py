"""Tables that come as rows of cells, perhaps under a title: delimited text and spreadsheets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, dropwhile, islice, tee
from typing import Any

from calibrant.errors import DataError, warn
from calibrant.tables.cells import as_text, unguarded
from calibrant.tables.numbers import NUMBER_LIKE
from calibrant.tables.request import MAX_COLUMNS, TableRequest
from calibrant.tables.table import Table, loose

# A row's position in the file, and its cells.
type Row = tuple[int, Sequence[Any]]

HEAD_ROWS = 30
# Holding many small lists at once keeps Python's garbage collector busy.
_ROWS_AT_ONCE = 128


def is_filled(row: Row) -> bool:
    return any(as_text(cell).strip() for cell in row[1])


def header_merit(row: Row, request: TableRequest) -> tuple[int, bool, int, int]:
    """Rank rows as headers: most expected names, then the first with several cells."""
    position, cells = row
    names = list(filter(None, _names(cells[:MAX_COLUMNS])))
    found = len(request.expected & set(map(loose, set(names))))
    if found == 1 and any(map(NUMBER_LIKE.fullmatch, names)):
        found = 0  # More likely a row of data that happens to say "ID" or "text".
    return found, len(names) > 1, -position, len(names)


def batches(
    rows: Iterator[Row], request: TableRequest, unit: str, decimal_comma: bool = False
) -> Iterator[Table]:
    rows, ahead = tee(rows)
    head = list(islice(filter(is_filled, ahead), HEAD_ROWS))
    del ahead
    if not head:
        return
    names, header = _header(head, request, unit)
    # A column without a name is an index that pandas or R added.
    kept = set(request.choose_columns(names)) - {""}
    wanted = {name: index for index, name in enumerate(names) if name in kept}
    parts = _body(
        dropwhile(lambda row: row[0] <= header[0], rows),
        _names(header[1]) if len(names) > 1 else [],
        f"{request.path}, {unit}",
        len(names) if request.blank_rows and request.blank_rows(names) else None,
    )
    body = chain.from_iterable(parts)
    while True:
        data: dict[str, list[Any]] = {name: [] for name in wanted}
        positions: list[int] = []
        while part := list(islice(body, min(_ROWS_AT_ONCE, request.batch_rows - len(positions)))):
            numbers, cells = zip(*part, strict=True)
            if set(map(len, cells)) != {len(names)}:
                _check_widths(part, len(names), request, unit)
            positions += numbers
            columns = list(zip(*cells, strict=False))
            for name, index in wanted.items():
                data[name] += unguarded(columns[index])
        if not positions:
            return
        yield Table(request.path, data, positions, unit, decimal_comma)


def _header(head: list[Row], request: TableRequest, unit: str) -> tuple[list[str], Row]:
    """Return the columns' names, and the row that has them: at 0 if it is not in the file."""
    if request.header is False:
        return [str(number + 1) for number in range(len(head[0][1]))], (0, ())
    if request.header is not True:
        names = _distinct(_names(request.header), "The given column names")
        return names, (0, names)
    at = head.index(max(head, key=lambda row: header_merit(row, request)))
    names = _names(unguarded(head[at][1]))
    while not names[-1]:
        names.pop()
    place = f"{request.path}, {unit} {head[at][0]}"
    if len(names) > 1 and any(sum(map(bool, _names(row))) >= len(names) for _, row in head[:at]):
        warn(f"{place} is the header, so the full rows above it are not read.")
    return _distinct(names, place), head[at]


def _body(
    rows: Iterator[Row], header: list[str], place: str, width: int | None
) -> Iterator[list[Row]]:
    """Leave out empty rows, and the header where it comes again in files that were joined.

    With `width`, an empty row stays if it has so many cells and is not just the file's end.
    """
    spellings = {s for name in header for s in (name, name.lower(), name.upper(), name.title())}
    starts = {s for name in spellings for s in (name, f"\ufeff{name}", f'\ufeff"{name}"')}
    waiting: list[Row] = []
    while part := list(islice(rows, _ROWS_AT_ONCE)):
        with suppress(IndexError, TypeError):
            firsts = [cells[0] for _, cells in part]
            if not waiting and all(map(str.strip, firsts)) and starts.isdisjoint(firsts):
                yield part  # The usual case, at the speed of C.
                continue
        for position, cells in part:
            if cells and cells[0] in starts and _repeats(cells, header, f"{place} {position}"):
                continue
            if filled := is_filled((position, cells)):
                waiting.append((position, cells))
            elif width == 1 or (width and len(cells) >= width):
                waiting.append((position, [""] * width))
            if filled or (width == 1 and cells == [""]):  # Written as "", it is meant as a row.
                yield waiting
                waiting = []


def _repeats(cells: Sequence[Any], header: list[str], place: str) -> bool:
    found, wanted = ([loose(n.strip('\ufeff"')) for n in _names(row)] for row in (cells, header))
    if found != wanted and sorted(found) == sorted(wanted):
        raise DataError(
            f"{place}: the header comes again, with the columns in another order. Give all parts "
            "of the file one order."
        )
    return found == wanted


def _names(cells: Sequence[Any]) -> list[str]:
    try:
        return list(map(str.strip, cells))
    except TypeError:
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
