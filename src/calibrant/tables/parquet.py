"""Parquet, through arro3, which wraps Apache Arrow's reader in Rust."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

from arro3.core import Array, DataType, RecordBatch
from arro3.io import read_parquet

from calibrant.errors import DataError
from calibrant.files import open_bytes, plain_name
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table

_MARK = b"PAR1"
_ROWS_AT_ONCE = 4096  # Every column is decoded, and one that is not wanted may hold photos.
_SPARE_ZEROS = re.compile(r"(\.\d*[1-9])0+$")


def read(request: TableRequest) -> Iterator[Table]:
    with open_bytes(request.path) as file, _reading(request.path):
        # The reader would print a panic for these, the usual kinds of bad file.
        if file.read(4) != _MARK:
            raise ValueError("it is another kind of file")
        if file.seek(-4, os.SEEK_END) < 8 or file.read() != _MARK:
            raise ValueError("its end is missing")
        file.seek(0)
        path = Path(request.path)
        source = path if plain_name(path) == path else file.read()
        batches = read_parquet(source, batch_size=_ROWS_AT_ONCE)
        present = [name for name in batches.schema.names if name != "__index_level_0__"]
    names = request.choose_columns(present)
    data: dict[str, list[Any]] = {name: [] for name in names}
    start = rows = 0
    while True:
        with _reading(request.path):
            if (batch := next(batches, None)) is None:
                break
            for name, cells in data.items():
                cells += _cells(batch, name)
        rows += batch.num_rows
        while rows - start >= request.batch_rows:
            yield _take(request, data, start, request.batch_rows)
            start += request.batch_rows
    if rows > start:
        yield _take(request, data, start, rows - start)


def _take(request: TableRequest, data: dict[str, list[Any]], start: int, rows: int) -> Table:
    taken = {name: cells[:rows] for name, cells in data.items()}
    for cells in data.values():
        del cells[:rows]
    return Table(request.path, taken, range(start + 1, start + 1 + rows), "row")


def _cells(batch: RecordBatch, name: str) -> list[Any]:
    """Dates and decimals come as text, and so does a float32, so that 0.7 stays 0.7."""
    column = batch.column(name)
    if DataType.is_dictionary(column.type):
        column = column.cast(column.type.value_type or DataType.string())
    kind = column.type
    if DataType.is_timestamp(kind):
        return _timestamps(column)
    if DataType.is_duration(kind):
        return list(column.cast(DataType.duration("us")).cast(DataType.int64()).to_pylist())
    if DataType.is_temporal(kind) or DataType.is_decimal(kind) or _is_short_float(kind):
        return list(column.cast(DataType.string()).to_pylist())
    cells = list(column.to_pylist())
    if DataType.is_map(kind):
        return [None if pairs is None else dict(pairs) for pairs in cells]
    if batch.field(name).metadata_str.get("ARROW:extension:name") == "arrow.uuid":
        return [cell and str(UUID(bytes=cell)) for cell in cells]
    if bytes in set(map(type, cells)):  # Some writers do not mark their text as text.
        return [None if cell is None else cell.decode(errors="backslashreplace") for cell in cells]
    return cells


def _is_short_float(kind: DataType) -> bool:
    return DataType.is_floating(kind) and not DataType.is_float64(kind)


def _timestamps(column: Array) -> list[str | None]:
    """Those with a time zone come in UTC, which needs no data on zones."""
    zone = "+00" if column.type.tz else ""
    plain = column.cast(DataType.timestamp(column.type.time_unit or "us"))
    return [
        text and _SPARE_ZEROS.sub(r"\1", text.replace("T", " ")) + zone
        for text in plain.cast(DataType.string()).to_pylist()
    ]


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Rust is no `Exception`.
        reason = str(error).partition("\n")[0]
        raise DataError(
            f"{path}: cannot read it as Parquet ({reason}). "
            "Check that this is the right file, and that it was saved in full."
        ) from error
