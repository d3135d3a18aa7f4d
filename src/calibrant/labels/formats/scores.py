"""Give each label a column of another model's probabilities, however that model wrote them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import DataError, located
from calibrant.labels.features import Columns
from calibrant.labels.features.columns import holds_strings
from calibrant.tables import Table
from calibrant.tables.cells import as_text, clean_name
from calibrant.tables.grammar import NUMBER, pairs_in, parse
from calibrant.tables.scores import as_chances, read_scores
from calibrant.tables.table import loose

_Scores = dict[str, float | None]
_SCORE_WORD = re.compile(r"scores?|prob(abilit(y|ies)|as?|s)?|confidences?|logits?")
_MOST_CELLS = 1 << 28


def listed_scores(
    table: Table, others: Collection[str | None], scale: str, labels: Sequence[str], fixed: bool
) -> Columns | None:
    """Read scores that rows list by name, if they do. A label that is not listed has chance 0.

    There is a column for each of `labels`, and unless they are `fixed`, for each other name.
    """
    columns = [name for name in table.columns if name not in others]
    rows = _in_one_column(table, columns) or _in_pairs_of_columns(table, columns)
    if rows is None:
        return None
    place = {label.casefold(): at for at, label in enumerate(labels)} | {
        label: at for at, label in enumerate(labels)
    }
    names = list(labels)
    for name in dict.fromkeys(name for row in rows for name in row):
        clean = clean_name(name)
        if (at := place.get(clean, place.get(clean.casefold()))) is None and not fixed:
            at = len(names)
            names.append(clean)
        place[name] = -1 if at is None else at
    if len(rows) * len(names) > _MOST_CELLS:
        raise DataError(f"{table.path}: it has over {_MOST_CELLS:,} scores. Give fewer rows.")
    if not any(place[name] in range(len(labels)) for row in rows for name in row) and any(rows):
        raise DataError(
            f"{table.path}: it has scores for {next(iter(next(filter(None, rows))))!r} and the "
            f"like, but none for a label such as {labels[0]!r}. Name the labels alike in both."
        )
    scores = np.full((len(names) + 1, len(rows)), np.nan)
    for at, row in enumerate(rows):
        scores[[place[name] for name in row], at] = np.array(list(row.values()), float)
    chances = np.nan_to_num(as_chances(scores[:-1], scale))
    return Columns({f"p_{name}": column for name, column in zip(names, chances, strict=True)})


def column_scores(table: Table, X: Columns, scale: str) -> Columns:
    """Convert a column for each label. If most rows have gaps, they list only their top few."""
    numeric = [name for name, column in X.values.items() if not holds_strings(column)]
    empty = [name for name in X.values if name not in numeric and not any(X.values[name])]
    if not numeric:
        return X
    chances: Floats = np.array(
        [as_chances(read_scores(table, name), scale) for name in numeric + empty]
    )
    gaps = np.isnan(chances)
    if gaps.any(axis=0).mean() > 0.5:
        chances[gaps] = 0
    return replace(X, values=X.values | dict(zip(numeric + empty, chances, strict=True)))


def _in_one_column(table: Table, columns: list[str]) -> list[_Scores] | None:
    """Cells such as {"a": 0.9}, a:0.9|b:0.2, or [0.9, 0.2] for labels that are numbered."""
    found = {}
    for name in columns:
        first = next((cell for cell in table.cells(name) if cell not in (None, "", [], "[]")), "")
        try:
            if scores := _scores(first):
                found[name] = scores
        except DataError:
            continue
    # A bare list of numbers needs its names, if another column has them.
    if not found or (all("0" in scores for scores in found.values()) and _pairs(table, columns)):
        return None
    name = max(found, key=lambda name: bool(_SCORE_WORD.search(loose(name))))
    rows = []
    for row, cell in enumerate(table.cells(name)):
        with located(table.place(row, name)):
            if (scores := _scores(cell)) is None:
                raise DataError('it has no scores. Write them as {"a": 0.9}, or {} for none.')
        rows.append(scores)
    return rows


def _scores(cell: object) -> _Scores | None:
    value = parse(cell)
    if isinstance(value, str):
        return pairs_in([item.strip() for item in re.split(r"[|;,]", value)])
    if isinstance(value, list):
        if all(map(NUMBER.fullmatch, value)):
            return {str(at): float(score) for at, score in enumerate(value)}
        return pairs_in(value)
    return value


def _pairs(table: Table, columns: list[str]) -> list[tuple[str, str]]:
    """Match columns such as `top1` and `top1_score`, or `top_labels` and `top_scores`."""

    def stem(name: str) -> str:
        return re.sub(r"labels?|class(es)?|tags?|pred(icted|ictions?|s)?|names?", "", name)

    scores = {
        stem(_SCORE_WORD.sub("", loose(n))): n for n in columns if _SCORE_WORD.search(loose(n))
    }
    return [
        (name, scores[stem(loose(name))])
        for name in columns
        if name not in scores.values() and stem(loose(name)) in scores
        if not table.holds_numbers(name) or stem(loose(name)) != loose(name)
    ]


def _in_pairs_of_columns(table: Table, columns: list[str]) -> list[_Scores] | None:
    if any(name.startswith("p_") for name in columns) or not (pairs := _pairs(table, columns)):
        return None
    rows: list[_Scores] = [{} for _ in range(len(table))]
    for names, scores in pairs:
        numbers = table.numbers(scores).tolist() if table.holds_numbers(scores) else None
        cells = zip(table.cells(names), numbers or table.cells(scores), strict=True)
        for row, both in enumerate(cells):
            with located(table.place(row, scores)):
                labels, values = map(_items, both)
                if len(labels) != len(values) or not all(map(NUMBER.fullmatch, values)):
                    raise DataError(f"it does not match {names!r}. Give a number for each label.")
            rows[row].update(zip(labels, map(float, values), strict=True))
    return rows


def _items(cell: object) -> list[str]:
    value = parse(cell)
    return (
        list(value) if isinstance(value, list | dict) else as_text(value).split("|") * bool(value)
    )
