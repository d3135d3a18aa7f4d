"""Read any model's marked predictions from a table."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from calibrant.arrays import Array, Floats
from calibrant.calibration.checks import describe_bad_confidence
from calibrant.errors import DataError
from calibrant.files import StrPath
from calibrant.report.audit import Audit, surest_mistakes
from calibrant.tables import Table, read_batches
from calibrant.tables.cells import as_text, clean_name

_COLUMNS_SHOWN = 6


def read_audit(
    path: StrPath,
    confidence: str = "confidence",
    correct: str = "correct",
    by: str | None = None,
    group: str | None = None,
    *,
    with_mistakes: bool = True,
    header: bool | Sequence[str] = True,
    encoding: str | None = None,
    **settings: Any,
) -> Audit:
    """Read the named columns. `settings` go to `Audit`.

    Of the other columns only the surest mistakes are kept, to save memory.
    """
    named = {"--confidence": confidence, "--correct": correct, "--by": by, "--group": group}
    wanted = {option: name for option, name in named.items() if name is not None}
    parts: dict[str, list[Array]] = {option: [] for option in wanted}
    mistakes: dict[int, dict[str, str]] = {}
    one_spelling = cache(clean_name)
    start = 0
    for table in read_batches(
        path, list(wanted.values()), only=not with_mistakes, header=header, encoding=encoding
    ):
        used = [table.require(name, option) for option, name in wanted.items()]
        pairs = _confidences(table, confidence), table.flags(correct)
        names = (np.fromiter(map(one_spelling, table.texts(name)), object) for name in used[2:])
        for part, values in zip(parts.values(), (*pairs, *names), strict=True):
            part.append(values)
        if with_mistakes:
            others = [name for name in table.columns if name not in used[:2]][:_COLUMNS_SHOWN]
            mistakes |= {start + row: _about(table, row, others) for row in surest_mistakes(*pairs)}
        start += len(table)
    columns = {option: np.concatenate(part) for option, part in parts.items()}
    return Audit(
        columns["--confidence"],
        columns["--correct"],
        classes=columns.get("--by"),
        groups=columns.get("--group"),
        describe=mistakes.__getitem__ if with_mistakes else None,
        **settings,
    )


def _confidences(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    valid = (values >= 0) & (values <= 1)
    if not valid.all():
        row = int(valid.argmin())
        raise DataError(
            f"{table.place(row, column)}: the confidence {describe_bad_confidence(values[row])}"
        )
    return values


def _about(table: Table, row: int, columns: list[str]) -> dict[str, str]:
    place = {f"At {table.unit}": str(table.positions[row])}
    return place | {name: as_text(table.cells(name)[row]) for name in columns}
