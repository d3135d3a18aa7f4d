"""Excel workbooks. The sheet is the first that has the expected columns."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from calibrant.errors import DataError
from calibrant.files import open_bytes
from calibrant.tables import grid
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table

MAX_UNPACKED_BYTES = 4 << 30


def read(request: TableRequest) -> Iterator[Table]:
    with open_bytes(request.path) as file:
        try:
            if (
                sum(part.file_size for part in zipfile.ZipFile(file).infolist())
                > MAX_UNPACKED_BYTES
            ):
                raise DataError(
                    f"{request.path}: it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. "
                    "Save the sheet as CSV."
                )
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
            sheets = (
                workbook.get_sheet_by_name(name, load_merged_cells=True)
                for name in workbook.sheet_names
            )
            sheet = max(sheets, key=lambda sheet: _merit(sheet, request), default=None)
        except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise DataError(
                f"{request.path}: cannot read it as a workbook ({error}). "
                "Save it again as .xlsx without a password, or as CSV."
            ) from error
    if sheet is not None:
        yield from grid.batches(_rows(sheet), request, f"sheet {sheet.name!r}, row")


def _merit(sheet: CalamineSheet, request: TableRequest) -> int:
    head = islice(_rows(sheet), grid.HEAD_ROWS)
    return max((grid.header_merit(row, request)[0] for row in head), default=-1)


def _rows(sheet: CalamineSheet) -> Iterator[grid.Row]:
    """Yield the rows that are not empty. A merged cell holds for all its rows."""
    merges = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges[top].append((left - (sheet.start or (0, 0))[1], bottom))
    merged: dict[int, tuple[int, Any]] = {}
    for row, cells in enumerate(sheet.iter_rows() if sheet.height else ()):
        for column, bottom in merges.get(row, ()):
            if 0 <= column < len(cells):
                merged[column] = bottom, cells[column]
        if any(not isinstance(cell, str) or cell.strip() for cell in cells):
            for column, (bottom, cell) in merged.items():
                if row <= bottom:
                    cells[column] = cell
            yield row + 1, cells
