"""Read any model's marked predictions from a table."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from calibrant.arrays import Array, Floats
from calibrant.calibration.checks import describe_bad_confidence
from calibrant.errors import DataError, located, warn
from calibrant.files import StrPath
from calibrant.report.audit import Audit, surest_mistakes
from calibrant.report.marking import Marking
from calibrant.tables import Table, read_batches
from calibrant.tables.cells import as_text, clean_name
from calibrant.tables.scores import as_chances, read_scores

_COLUMNS_SHOWN = 6
_IF_ABSENT = (
    "Name the right one with --confidence. A table without a header needs --no-header, and its "
    "columns by number, as in --confidence 1 --correct 2."
)


def read_audit(
    path: StrPath,
    confidence: str = "confidence",
    correct: str | None = None,
    by: str | None = None,
    group: str | None = None,
    *,
    truth: str | None = None,
    predicted: str | None = None,
    scores: str = "probabilities",
    blank: str | None = None,
    with_mistakes: bool = True,
    header: bool | Sequence[str] = True,
    encoding: str | None = None,
    **settings: Any,
) -> Audit:
    """Read the named columns. `settings` go to `Audit`.

    A row is right if `correct` says so, or if `truth` agrees with `predicted`. With only `truth`,
    `confidence` is the chance of a 1. Of the other columns only the surest mistakes are kept.
    """
    marking = Marking(correct, truth, predicted, blank)
    named = {option: name for option, name in {"--by": by, "--group": group}.items() if name}
    expected = [confidence, *(marking.columns or ["correct"]), *named.values()]
    # Columns that are found by their usual names are not known yet.
    only = not with_mistakes and bool(truth) == bool(predicted)
    parts: list[list[Array]] = []
    mistakes: dict[int, dict[str, str]] = {}
    one_spelling = cache(clean_name)
    start = unknown = 0
    for table in read_batches(path, expected, only=only, header=header, encoding=encoding):
        chances = _chances(table, table.require(confidence, fix=_IF_ABSENT), scores)
        marking = marking if parts else marking.settled(table, chances)
        sure, right, known = marking.mark(table, chances)
        if not known.all():
            unknown += len(table) - int(known.sum())
            table, sure, right = table.take(known.nonzero()[0].tolist()), sure[known], right[known]
        texts = (table.texts(table.require(name, option)) for option, name in named.items())
        parts.append([sure, right, *(np.fromiter(map(one_spelling, t), object) for t in texts)])
        if with_mistakes and len(table):
            hidden = (table.require(confidence), marking.correct)
            others = [name for name in (*marking.columns, *table.columns) if name not in hidden]
            shown = list(dict.fromkeys(others))[:_COLUMNS_SHOWN]
            mistakes |= {
                start + at: _about(table, at, shown) for at in surest_mistakes(sure, right)
            }
        start += len(table)
    if unknown:
        warn(f"{path}: {unknown:,} of {start + unknown:,} rows have no truth, and are left out.")
    sure, right, *rest = map(np.concatenate, zip(*parts, strict=True))
    columns = dict(zip(named, rest, strict=True))
    with located(path):
        return Audit(
            sure,
            right,
            classes=columns.get("--by"),
            groups=columns.get("--group"),
            describe=mistakes.__getitem__ if with_mistakes else None,
            **settings,
        )


def _chances(table: Table, column: str, scale: str) -> Floats:
    scores = read_scores(table, column)
    chances = as_chances(scores, scale)
    valid = (chances >= 0) & (chances <= 1)
    if not valid.all():
        row = int(valid.argmin())
        problem = (
            describe_bad_confidence(scores[row])
            if np.isnan(scores[row])
            else f"is {scores[row]}, outside {'[0, 1]' if scale == 'probabilities' else scale}. "
            "Give --scores logits or --scores log-probabilities if that is what they are. Write "
            "percentages as 87% or 0.87."
        )
        raise DataError(f"{table.place(row, column)}: the confidence {problem}")
    return chances


def _about(table: Table, row: int, columns: list[str]) -> dict[str, str]:
    place = {f"At {table.unit}": str(table.positions[row])}
    return place | {name: as_text(table.cells(name)[row]) for name in columns}
