"""CSV, TSV, JSON Lines, Parquet and xlsx. A column is a feature unless it has another role."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError, warn
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.features import Columns, roles
from calibrant.labels.features.columns import holds_strings
from calibrant.labels.features.giveaways import giveaways
from calibrant.labels.features.photo_cells import holds_photos
from calibrant.labels.formats.blanks import labelled_rows
from calibrant.labels.formats.label_cells import (
    USUAL_NAMES,
    find_gaps,
    find_label_columns,
    read_labels,
)
from calibrant.labels.formats.photos import with_photos
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.selection import ignored, select_columns
from calibrant.labels.formats.timing import find_timing
from calibrant.labels.targets import encode_names
from calibrant.tables import Table, read_batches
from calibrant.tables.table import loose


def read(request: DatasetRequest) -> Iterator[Dataset]:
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
        yield dataset_of(request, table, done, Path(request.path).parent)
        done += len(table)


def dataset_of(
    request: DatasetRequest, table: Table, done: int, folder: Path | None = None
) -> Dataset:
    like = request.like
    label_columns = find_label_columns(request, table) if request.labelled else []
    id_column = _id_column(request, table)
    ids = _strings(table, id_column) if id_column else np.arange(done + 1, done + len(table) + 1)
    if like and like.features:
        X = _features_like(request, table, like.features, like.numbers)
    else:
        named = [table.find(name) for name in (request.group, request.time) if name]
        X = _features(request, table, {*label_columns, id_column, *named})
    X = with_photos(request, table, X, folder)
    if label_columns:
        Y, names, separator = read_labels(request, table, label_columns)
    else:
        (Y, names), separator = encode_names([()] * len(table), request.known_labels), None
    layout = Layout(names, 0, None, None, label_columns, separator, id_column)
    data = _with_features(Dataset(X, Y, ids, layout, table.path), X)
    if not label_columns:
        return data
    left_out = {} if like else roles.non_features(X, names)
    dates = [name for name, role in left_out.items() if role == roles.DATE]
    if not dates and not like:
        dates = [n for n, c in X.values.items() if roles.is_period(n, c) and n not in X.trusted]
    data = with_groups_and_times(request, table, replace(data, outputs=_outputs(table)), dates)
    place = partial(table.place, column=label_columns[0] if len(label_columns) == 1 else None)
    data = labelled_rows(request, data, find_gaps(table, label_columns), place)
    return data if like else _without_non_features(data, left_out)


def with_groups_and_times(
    request: DatasetRequest, table: Table, data: Dataset, dates: list[str]
) -> Dataset:
    """Add what says which rows belong together, and when they arrived. Later files may lack it."""
    if request.group:
        group: str | None = table.require(request.group, "--group")
    else:
        usual = request.like.group_column if request.like else None
        group = table.find(usual) if usual else None
    if group:
        layout = replace(data.layout, group_column=group)
        data = replace(data, groups=_strings(table, group), layout=layout)
    if timing := find_timing(request, table, dates):
        layout = replace(data.layout, time_column=timing.column, day_first=timing.day_first)
        data = replace(data, times=timing.times, layout=layout)
    return data


def _without_non_features(data: Dataset, left_out: dict[str, str]) -> Dataset:
    X: Columns = data.X
    if data.layout.time_column in X.values:
        left_out = {**left_out, data.layout.time_column: roles.DATE}
    # Another model's scores stay, since the method `scores` reads them. No other method does.
    scores = {loose(f"{prefix}{name}") for name in data.label_names for prefix in ("p", "")}
    left_out = {name: role for name, role in left_out.items() if loose(name) not in scores}
    if not X.values.keys() - left_out.keys():
        found = "".join(f" Column {name!r} is {role}." for name, role in left_out.items())
        raise DataError(
            f"{data.source}: there is nothing to learn from beside the labels.{found} Add a column "
            "of text, numbers or categories, or name one with --text or --use."
        )
    for name in giveaways(X.without(left_out), data.Y, data.label_names):
        if loose(name) not in scores:
            left_out[name] = "a giveaway of the labels"
            warn(
                f"{data.source}: column {name!r} alone gives the labels away, as if filled in "
                f"afterwards, so it is left out. If new rows have it too, give --use {name!r}."
            )
    data = replace(data, layout=replace(data.layout, left_out=left_out))
    return _with_features(data, X.without(left_out))


def _with_features(data: Dataset, X: Columns) -> Dataset:
    numbers = [name for name, column in X.values.items() if not holds_strings(column)]
    layout = replace(data.layout, width=X.shape[1], features=list(X.values), numbers=numbers)
    photos = [name for name, column in X.values.items() if holds_photos(column)]
    return replace(data, X=X, layout=replace(layout, photos=photos, backbone=X.backbone))


def _outputs(table: Table) -> dict[str, Array]:
    outputs = {}
    if name := table.find("decision"):
        outputs["decision"] = np.array([text.lower() for text in table.texts(name)], object)
    if (name := table.find("confidence")) and table.holds_numbers(name):
        outputs["confidence"] = table.numbers(name)
    return outputs


def _id_column(request: DatasetRequest, table: Table) -> str | None:
    if request.id:
        return table.require(request.id, "--id")
    usual = request.like.id_column if request.like else None
    return table.find(usual or "id") or table.find("id")


def _features(request: DatasetRequest, table: Table, others: set[str | None]) -> Columns:
    text = table.require(request.text, "--text") if request.text else table.find("text")
    trusted = select_columns(request.use, table.columns, table.path) if request.use else []
    others = others.union(ignored(request, table.columns))
    values = {}
    for name in table.columns:
        if name not in others:
            key = "text" if name == text and loose(name) == "text" else name
            values[key] = _strings(table, name) if name == text else _values(table, name)
    return Columns(values, frozenset({"text", text or "text"}), frozenset(trusted))


def _values(table: Table, name: str) -> Array:
    # 01.02.2024 looks like a number with thousands separators.
    if not table.holds_dates(name) and table.holds_numbers(name):
        return table.numbers(name)
    return _strings(table, name)


def _features_like(
    request: DatasetRequest, table: Table, features: list[str], numbers: list[str] | None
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
