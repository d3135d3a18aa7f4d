"""Workbooks. The table is on every visible sheet that has its columns."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from calibrant.errors import note
from calibrant.tables import grid
from calibrant.tables.cells import as_text
from calibrant.tables.decoders import decode
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table, listed, loose

_FIX = "Delete stray rows and columns, or save it again as .xlsx without a password, or as CSV."


@dataclass
class _Sheet:
    name: str
    rows: list[grid.Row]
    columns: set[str]


def read(request: TableRequest) -> Iterator[Table]:
    sheets = []
    for name, rows in decode("workbook", request.path, "a workbook", _FIX):
        if head := list(islice(filter(grid.is_filled, rows), grid.HEAD_ROWS)):
            _, header = max(head, key=lambda row: grid.header_merit(row, request))
            sheets.append(_Sheet(name, rows, {loose(as_text(cell)) for cell in header} - {""}))
    if not sheets:
        return
    main = max(sheets, key=lambda sheet: (len(sheet.columns & request.expected), len(sheet.rows)))
    chosen = [sheet for sheet in sheets if sheet is main or _continues(sheet, main, request)]
    if len(sheets) > 1:
        others = [sheet.name for sheet in sheets if sheet not in chosen]
        passed = f"; not {listed(others)}, for other columns" if others else ""
        note(f"{request.path}: reading the sheets {listed(s.name for s in chosen)}{passed}.")
    whole = replace(request, batch_rows=sys.maxsize)
    tables = [
        table
        for sheet in chosen
        for table in grid.batches(iter(sheet.rows), whole, f"sheet {sheet.name!r}, row")
    ]
    if tables:
        yield from _joined(tables).batches(request.batch_rows)


def _continues(sheet: _Sheet, main: _Sheet, request: TableRequest) -> bool:
    if request.header is not True:
        return len(sheet.rows[0][1]) == len(main.rows[0][1])
    needed = main.columns & request.expected - {"id"}
    # A legend may share one name too, so that suffices only for rows to predict.
    if len(needed) > 1 or request.blank_rows:
        return bool(needed) and needed <= sheet.columns
    return needed <= sheet.columns and len(sheet.columns & main.columns) > len(main.columns) / 2


def _joined(tables: list[Table]) -> Table:
    """Stack tables by the names of their columns. One that a table lacks is blank there."""
    if len(tables) == 1:
        return tables[0]
    names = {loose(name): name for table in reversed(tables) for name in table.columns}
    order = dict.fromkeys(names[loose(name)] for table in tables for name in table.columns)
    data: dict[str, list[Any]] = {name: [] for name in order}
    for table in tables:
        for name, cells in data.items():
            cells += table.cells(name) if table.find(name) else [""] * len(table)
    places = [f"{t.unit.removeprefix('sheet ')} {at}" for t in tables for at in t.positions]
    return Table(tables[0].path, data, places, "sheet")
