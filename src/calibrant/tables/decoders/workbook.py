"""Excel's and LibreOffice's workbooks, through calamine."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

MAX_UNPACKED_BYTES = 4 << 30
# Blank cells cost nothing in the file, but time and memory here. One stray cell can add millions.
_CELLS_ALWAYS_READ, _CELLS_A_BYTE = 5_000_000, 10


def decode(source: str | bytes) -> Iterator[tuple[str, list[tuple[int, list[Any]]]]]:
    """Yield each visible sheet's name, and its rows with their numbers."""
    file = io.BytesIO(Path(source).read_bytes() if isinstance(source, str) else source)
    parts = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
    unpacked = sum(part.file_size for part in parts) or file.seek(0, io.SEEK_END)
    if unpacked > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB")
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    for about in workbook.sheets_metadata:
        if about.visible == SheetVisibleEnum.Visible:
            try:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
                merges = sheet.merged_cell_ranges
            except MergedCellsNotSupported:
                sheet, merges = workbook.get_sheet_by_name(about.name), []
            rows, columns = (last + 1 for last in sheet.end or (0, 0))
            if rows * sheet.width > max(_CELLS_ALWAYS_READ, _CELLS_A_BYTE * unpacked):
                raise ValueError(
                    f"sheet {about.name!r} is nearly blank, yet reaches row {rows:,} "
                    f"and column {columns:,}"
                )
            yield about.name, list(_rows(sheet, merges))


def _rows(sheet: CalamineSheet, merges: Any) -> Iterator[tuple[int, list[Any]]]:
    """A merged cell holds for all its rows, but for those that are empty."""
    starting = defaultdict(list)
    for (top, left), (bottom, _) in merges:
        starting[top].append((left - (sheet.start or (0, 0))[1], bottom))
    merged: dict[int, tuple[int, Any]] = {}
    for row, cells in enumerate(sheet.iter_rows() if sheet.height else ()):
        for column, bottom in starting.get(row, ()):
            if 0 <= column < len(cells):
                merged[column] = bottom, cells[column]
        if merged and any(not isinstance(cell, str) or cell.strip() for cell in cells):
            for column, (bottom, cell) in merged.items():
                if row <= bottom:
                    cells[column] = cell
        yield row + 1, cells
