"""Parquet, and the Arrow files that Hugging Face's datasets and Feather write."""

from collections.abc import Iterator
from typing import Any

from calibrant.tables.decoders import decode
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table

_FIX = "Check that this is the right file, and that it was saved in full."


def read(request: TableRequest) -> Iterator[Table]:
    def decoded(chosen: list[str] | None) -> Iterator[Any]:
        return decode("arrow", request.path, "Parquet or Arrow", _FIX, chosen)

    def take(start: int, stop: int) -> Table:
        taken = {name: cells[: stop - start] for name, cells in data.items()}
        for cells in data.values():
            del cells[: stop - start]
        return Table(request.path, taken, range(start + 1, stop + 1), "row", classes=classes)

    batches = decoded(None)
    present, classes = next(batches)
    if (names := request.choose_columns(present)) != present:
        next(batches := decoded(names))
    data: dict[str, list[Any]] = {name: [] for name in names}
    start = rows = 0
    for count, columns in batches:
        rows += count
        for name, cells in data.items():
            cells += columns[name]
        while rows - start >= request.batch_rows:
            yield take(start, start := start + request.batch_rows)
    if rows > start:
        yield take(start, rows)
