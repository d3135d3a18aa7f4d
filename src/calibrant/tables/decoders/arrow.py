"""Parquet and Arrow files, through arro3, which wraps Apache Arrow's readers in Rust."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from arro3.core import Array, DataType, RecordBatch, Schema
from arro3.io import read_ipc, read_ipc_stream, read_parquet

_ROWS_AT_ONCE = 4096  # Every column is decoded, and one that is not wanted may hold photos.
_SPARE_ZEROS = re.compile(r"(\.\d*[1-9])0+$")


def decode(source: str | bytes, chosen: list[str] | None) -> Iterator[Any]:
    """Yield the columns' names and class names, and then the `chosen` columns of each batch."""
    with Path(source).open("rb") if isinstance(source, str) else io.BytesIO(source) as file:
        start = file.read(4)
        file.seek(-len(start), io.SEEK_END)
        end = file.read()
    if start == b"PAR1":
        if end != start:
            raise ValueError("its end is missing")
        batches = read_parquet(source, batch_size=_ROWS_AT_ONCE)
    elif start in (b"ARRO", b"\xff" * 4):
        batches = (read_ipc if start == b"ARRO" else read_ipc_stream)(source)
    else:
        raise ValueError("it is another kind of file")
    names = [name for name in batches.schema.names if name != "__index_level_0__"]
    yield names, _class_names(batches.schema)
    for batch in batches:
        yield batch.num_rows, {name: _cells(batch, name) for name in chosen or names}


def _class_names(schema: Schema) -> dict[str, list[str]]:
    """Hugging Face's datasets stores classes as numbers, and their names beside the columns."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for name, kind in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            kind = kind[0] if isinstance(kind, list) else kind.get("feature", kind)
            if kind.get("_type") == "ClassLabel":
                found[name] = list(map(str, kind["names"]))
    return found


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
