"""CSV, TSV, JSON Lines, Parquet and workbooks. A column is a feature unless it has another role."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError, warn
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.features import Columns, roles
from calibrant.labels.features.columns import holds_strings
from calibrant.labels.features.giveaways import giveaways
from calibrant.labels.features.photo_cells import holds_photos
from calibrant.labels.formats.blanks import labelled_rows
from calibrant.labels.formats.exports import unwrap
from calibrant.labels.formats.ids import evident_id, may_have_ids, named_id
from calibrant.labels.formats.label_cells import (
    USUAL_NAMES,
    find_label_columns,
    header_hint,
    read_labels,
)
from calibrant.labels.formats.photos import with_photos
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.scores import column_scores, listed_scores
from calibrant.labels.formats.selection import kept_columns, select_columns
from calibrant.labels.formats.timing import find_timing
from calibrant.labels.sets import label_counts, sets_from
from calibrant.labels.targets import decode_names, encode_names
from calibrant.tables import Table, read_batches
from calibrant.tables.names import read_names
from calibrant.tables.scores import read_scores
from calibrant.tables.table import listed, loose

_FEWEST_ALIKE = 20


def read(request: DatasetRequest) -> Iterator[Dataset]:
    like = request.like
    expected = [
        request.text or "text",
        request.id or "id",
        *((like.features or ()) if like else ()),
    ]
    if request.labelled:
        expected += [request.labels or USUAL_NAMES[0], *(like.label_columns if like else ())]
    tables = read_batches(
        request.path,
        expected,
        header=request.columns or True,
        encoding=request.encoding,
        rows=request.rows,
        # Where predictions are matched with rows by counting, an empty row must count too.
        blank_rows=None if request.labelled else lambda names: not may_have_ids(request, names),
    )
    return datasets_of(request, tables, Path(request.path).parent)


def datasets_of(
    request: DatasetRequest, tables: Iterable[Table], folder: Path | None
) -> Iterator[Dataset]:
    done = 0
    for table in tables:
        yield (data := dataset_of(request, table, done, folder))
        request, done = replace(request, id=data.layout.id_column), done + len(table)


def dataset_of(
    request: DatasetRequest, table: Table, done: int, folder: Path | None = None
) -> Dataset:
    """Read one batch, which follows `done` rows. Paths of photos start at `folder`."""
    like, table = request.like, unwrap(table, request.labelled, request.labels)
    label_columns = find_label_columns(request, table) if request.labelled else []
    labels = read_labels(request, table, label_columns) if label_columns else None
    names = labels.names if labels else request.known_labels
    id_column = named_id(request, table)
    others = {*label_columns, id_column}
    X, left_out = _features_and_others(request, table, others, names, folder)
    if not id_column and not done:
        id_column = evident_id(request, table, left_out)
    ids = _strings(table, id_column) if id_column else np.arange(done + 1, done + len(table) + 1)
    layout = Layout(
        names, 0, label_columns=label_columns, id_column=id_column, scores=request.scale
    )
    nothing = sets_from(np.zeros(len(table) + 1, np.int32), np.empty(0, np.int32), len(names))
    data = Dataset(X, nothing, ids, layout, table.path, kept=kept_columns(request, table))
    if not labels:
        if like and like.group_column and (group := table.find(like.group_column)):
            data.groups = _strings(table, group)  # for spot checks
        return _with_features(data, X)
    layout = replace(layout, separator=labels.separator)
    outputs = _outputs(table, names)
    data = _with_features(replace(data, Y=labels.sets, layout=layout, outputs=outputs), X)
    dates = [name for name, role in left_out.items() if role == roles.DATE]
    if not dates and not like:
        dates = [n for n, c in X.values.items() if roles.is_period(n, c) and n not in X.trusted]
    data = with_groups_and_times(request, table, data, dates)
    place = partial(table.place, column=label_columns[0] if len(label_columns) == 1 else None)
    data = labelled_rows(request, data, labels.gaps, place)
    if like:
        return data
    _check_variety(data)
    return _without_non_features(data, left_out)


def _features_and_others(
    request: DatasetRequest,
    table: Table,
    others: set[str | None],
    labels: list[str],
    folder: Path | None,
) -> tuple[Columns, dict[str, str]]:
    """Return the columns that may be features, and the role of those that turn out not to be."""
    like, scale = request.like, request.scale
    others |= {table.find(name) for name in (request.group, request.time) if name}
    if not (like and like.features):
        others.update(select_columns(request.ignore, table.columns, table.path))
    if scale and like and like.features:
        if not all(map(table.find, like.features)):
            others.update(map(table.find, like.label_columns))
            if X := listed_scores(table, others, scale, like.label_names, fixed=True):
                return Columns(dict(zip(like.features, X.values.values(), strict=False))), {}
        X = Columns({name: read_scores(table, name) for name in like.features})
        return column_scores(table, X, scale), {}
    if like and like.features:
        X = _features_like(request, table, like.features, like.numbers)
        return with_photos(request, table, X, folder), {}
    if scale and (X := listed_scores(table, others, scale, labels, fixed=False)):
        return X, {}
    X = _features(request, table, others)
    X = X if scale else with_photos(request, table, X, folder)
    left_out = {} if like else roles.non_features(X, labels)
    if scale:
        left_out = {name: role for name, role in left_out.items() if name[:2].lower() != "p_"}
        X = replace(X, values=X.values | column_scores(table, X.without(left_out), scale).values)
    return X, left_out


def _check_variety(data: Dataset) -> None:
    counts = label_counts(data.Y)
    if len(data) < _FEWEST_ALIKE:
        return
    if np.isin(counts, (0, len(data))).all():
        (found,) = decode_names(data.Y[:1], data.label_names)
        problem, more = f"all {len(data):,} rows have the labels [{listed(found)}]", "other labels"
    elif counts.max() == 1 and counts.sum() >= len(data):
        problem, more = (
            f"none of its {len(data):,} rows shares a label with another",
            "those labels",
        )
    else:
        return
    raise DataError(
        f"{data.source}: {problem} in {listed(data.layout.label_columns)}, so there is nothing to "
        f"learn. Name the right column with --labels, or add rows with {more}."
    )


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


def _outputs(table: Table, labels: list[str]) -> dict[str, Any]:
    outputs: dict[str, Any] = {}
    for tags in ("sure_labels", "possible_labels"):
        if name := table.find(tags):
            with suppress(DataError):  # Then `predict` did not write it.
                found = read_names(table, [name], labels, usual="|", ask=False)
                outputs[tags] = encode_names(found.rows, labels)[0]
    if name := table.find("decision"):
        outputs["decision"] = np.array([text.lower() for text in table.texts(name)], object)
    if (name := table.find("confidence")) and table.holds_numbers(name):
        outputs["confidence"] = table.numbers(name)
    return outputs


def _features(request: DatasetRequest, table: Table, others: set[str | None]) -> Columns:
    text = table.require(request.text, "--text") if request.text else table.find("text")
    trusted = select_columns(request.use, table.columns, table.path)
    values = {}
    for name in table.columns:
        if name not in others:
            key = "text" if name == text and loose(name) == "text" else name
            values[key] = (
                _strings(table, name) if name == text else _values(table, name, request.scale)
            )
    return Columns(values, frozenset({"text", text or "text"}), frozenset(trusted))


def _values(table: Table, name: str, scale: str | None) -> Array:
    if not table.holds_numbers(name):
        return _strings(table, name)
    return read_scores(table, name) if scale else table.numbers(name)


def _features_like(
    request: DatasetRequest, table: Table, features: list[str], numbers: list[str] | None
) -> Columns:
    numeric = set(features if numbers is None else numbers)
    texts = [name for name in features if name not in numeric]
    values = {}
    for name in features:
        is_text = texts == [name] or name == "text"
        wanted = (request.text or name) if is_text else name
        column = table.find(wanted) or table.require(wanted, fix=_if_absent(table, name, features))
        values[name] = table.numbers(column) if name in numeric else _strings(table, column)
    return Columns(values)


def _if_absent(table: Table, name: str, features: list[str]) -> str:
    if not any(map(table.find, features)) and any(len(n.split()) > 3 for n in table.columns):
        return header_hint(table, text=features[0])
    again = f"If new rows lack it, train again with --ignore {name!r}."
    if any(map(table.find, features)):
        return f"The model learned from it. Add it, or rename a column. {again}"
    return "Name the one with the text with --text; if it has no header, name all with --columns."


def _strings(table: Table, name: str) -> Array:
    return np.array(table.texts(name), object)
