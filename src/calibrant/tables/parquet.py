"""Parquet, through DuckDB."""

import glob
from collections.abc import Iterator
from pathlib import Path

import duckdb

from calibrant.errors import DataError
from calibrant.files import open_bytes
from calibrant.tables.request import Request
from calibrant.tables.table import Table

# Other types come as text: a float32 of 0.7 is then 0.7, and a timestamp needs no time zone data.
_KEPT_TYPES = {"boolean", "tinyint", "integer", "bigint", "double", "varchar", "list", "array"}


def read(request: Request) -> Iterator[Table]:
    settings = {"autoinstall_known_extensions": False, "threads": 1}
    with open_bytes(request.path), duckdb.connect(config={**settings}) as connection:
        try:
            pattern = glob.escape(str(Path(request.path).resolve()))
            source = connection.read_parquet(pattern, hive_partitioning=False)
            types = dict(zip(source.columns, source.types, strict=True))
            types.pop("__index_level_0__", None)
            names = request.choose_columns(list(types))
            query = source.project(", ".join(_select(name, types[name].id) for name in names))
            rows = connection.execute(query.sql_query())
            start = 1
            while batch := rows.fetchmany(min(request.batch_rows, 1 << 31)):
                data = {name: [row[at] for row in batch] for at, name in enumerate(names)}
                yield Table(request.path, data, range(start, start + len(batch)), "row")
                start += len(batch)
        except (duckdb.Error, RuntimeError, UnicodeError) as error:
            raise DataError(
                f"{request.path}: cannot read it as Parquet ({str(error).splitlines()[0]}). "
                "Check that this is the right file, and that it was saved in full."
            ) from error


def _select(name: str, kind: str) -> str:
    quoted = '"' + name.replace('"', '""') + '"'
    return quoted if kind in _KEPT_TYPES else f"{quoted}::VARCHAR"
