"""CSV, TSV, JSON Lines, Parquet and xlsx. Every column but the labels and the id is a feature."""

from collections.abc import Iterator

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.features import Columns
from calibrant.labels.features.preparer import is_id
from calibrant.labels.formats.label_cells import USUAL_NAMES, find_label_columns, read_labels
from calibrant.labels.formats.request import Request
from calibrant.labels.formats.selection import ignored
from calibrant.labels.targets import encode_names
from calibrant.tables import Table, read_batches
from calibrant.tables.table import loose


def read(request: Request) -> Iterator[Dataset]:
    like, done = request.like, 0
    expected = [request.text or "text", request.labels or USUAL_NAMES[0], request.id or "id"]
    if like:
        expected += [*(like.features or ()), *like.label_columns]
    for table in read_batches(
        request.path,
        expected,
        header=request.columns or True,
        encoding=request.encoding,
        rows=request.rows,
    ):
        label_columns = find_label_columns(request, table) if request.labelled else []
        id_column = _id_column(request, table)
        ids = np.arange(done + 1, done + len(table) + 1)
        done += len(table)
        if like and like.features:
            X = _features_like(request, table, like.features, like.numbers)
        else:
            X = _features(request, table, {*label_columns, id_column})
        if label_columns:
            Y, names, separator = read_labels(request, table, label_columns)
        else:
            (Y, names), separator = encode_names([()] * len(table), request.known_labels), None
        numbers = [name for name, column in X.values.items() if column.dtype != object]
        layout = Layout(
            names, X.shape[1], list(X.values), numbers, label_columns, separator, id_column
        )
        yield Dataset(X, Y, _strings(table, id_column) if id_column else ids, layout, table.path)


def _id_column(request: Request, table: Table) -> str | None:
    if request.id:
        return table.require(request.id, "--id")
    usual = request.like.id_column if request.like else None
    return table.find(usual or "id") or table.find("id")


def _features(request: Request, table: Table, others: set[str | None]) -> Columns:
    text = table.require(request.text, "--text") if request.text else table.find("text")
    others = others.union(ignored(request, table.columns))
    values = {}
    for name in table.columns:
        if name not in others:
            numeric = name != text and table.holds_numbers(name)
            key = "text" if name == text and loose(name) == "text" else name
            values[key] = table.numbers(name) if numeric else _strings(table, name)
    texts = frozenset({"text", text or "text"})
    if all(name not in texts and is_id(name, column) for name, column in values.items()):
        raise DataError(
            f"{table.path}: it has only labels and ids, so there is nothing to learn from. "
            "Add a column of text, numbers or categories, or name the text with --text."
        )
    return Columns(values, texts)


def _features_like(
    request: Request, table: Table, features: list[str], numbers: list[str] | None
) -> Columns:
    numeric = set(features if numbers is None else numbers)
    texts = [name for name in features if name not in numeric]
    values = {}
    for name in features:
        if name in numeric:
            values[name] = table.numbers(name)
        elif texts == [name] or name == "text":
            values[name] = _strings(table, table.require(request.text or name, "--text"))
        else:
            values[name] = _strings(table, name)
    return Columns(values)


def _strings(table: Table, name: str) -> Array:
    return np.array(table.texts(name), object)
