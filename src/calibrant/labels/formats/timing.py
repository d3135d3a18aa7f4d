"""Find the column that says when each row arrived, and read it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import DataError, warn
from calibrant.labels.features.roles import is_ordered, words_of
from calibrant.labels.formats.request import DatasetRequest
from calibrant.tables import Table
from calibrant.tables.cells import MISSING
from calibrant.tables.dates import read_dates

_OTHER_DATES = re.compile(r"birth|\b(dob|born|due)\b|geburt|naiss|nacim|nasc|expir|deadline")
_ARRIVALS = re.compile(r"creat|receiv|submit|open|sent|post|publish|^(date|time|stamp| )+$")
_FILLED_SHARE = 0.5
_SAME_ORDER = 0.9


@dataclass
class Timing:
    """A column's times. `day_first` is None unless the column showed how to read 01/02/2024."""

    column: str
    times: Floats
    day_first: bool | None = None


def find_timing(request: DatasetRequest, table: Table, dates: Sequence[str]) -> Timing | None:
    """Read the column that the user or the model names, or else the right one of `dates`."""
    if request.time:
        if request.time.lower() == "none":
            return None
        return _read(request, table, table.require(request.time, "--time"))
    if request.like:
        name = request.like.time_column and table.find(request.like.time_column)
        with suppress(DataError):  # A later file is of use without its dates.
            return _read(request, table, name) if name and _is_filled(table, name) else None
        return None
    spelled = {name: " ".join(words_of(name)) for name in dates}
    names = [n for n in dates if not _OTHER_DATES.search(spelled[n]) and _is_filled(table, n)]
    names = [name for name in names if len(set(table.texts(name))) > 1]
    names = [name for name in names if _ARRIVALS.search(spelled[name])] or names
    found = [_read(request, table, name) for name in names]
    found = [timing for timing in found if is_ordered(timing.times)] or found
    for other in found[1:]:
        if _agreement(found[0].times, other.times) < _SAME_ORDER:
            raise DataError(
                f"{table.path}: both {found[0].column!r} and {other.column!r} hold dates. Name the "
                f"one that says when a row arrived, as in --time {found[0].column!r}, or give "
                "--time none."
            )
    return found[0] if found else None


def _is_filled(table: Table, name: str) -> bool:
    return sum(text.lower() not in MISSING for text in table.texts(name)) > _FILLED_SHARE * len(
        table
    )


def _read(request: DatasetRequest, table: Table, name: str) -> Timing:
    texts = table.texts(name)
    if not table.holds_dates(name):
        if table.holds_numbers(name):
            return Timing(name, table.numbers(name))
        raise DataError(
            f"{table.place(0, name)}: cannot read {texts[0][:40]!r} as a date or a number. Write "
            "dates as 2024-01-31, or give --time none."
        )
    timing = _in_either_order(request, table, name)
    undated = np.flatnonzero(np.isnan(timing.times))
    if strays := [row for row in undated.tolist() if texts[row].lower() not in MISSING]:
        warn(
            f"{table.place(strays[0], name)}: {texts[strays[0]][:40]!r} is not a date like the "
            f"others. Such rows count as undated: {len(strays):,} of {len(texts):,}."
        )
    return timing


def _in_either_order(request: DatasetRequest, table: Table, name: str) -> Timing:
    texts = table.texts(name)
    by_day, by_month = read_dates(texts)
    if np.array_equal(by_day, by_month, equal_nan=True):
        return Timing(name, by_day)
    only_day, only_month = (
        np.isnan(by_month) > np.isnan(by_day),
        np.isnan(by_day) > np.isnan(by_month),
    )
    if only_day.any() and only_month.any():
        raise DataError(
            f"{table.place(int(only_day.argmax()), name)}: {texts[only_day.argmax()]!r} has the "
            f"day first, but {texts[only_month.argmax()]!r} has the month first. Write the dates "
            "as 2024-01-31, or give --time none."
        )
    example = int(np.argmax(np.abs(by_day - by_month) > 0))
    if only_day.any() or only_month.any():
        day_first = bool(only_day.any())
    elif request.like and request.like.day_first is not None:
        day_first = request.like.day_first
    elif re.match(r"\d+\.", texts[example]):
        day_first = True  # Nobody who writes dots puts the month first.
    elif is_ordered(by_day) != is_ordered(by_month):
        day_first = is_ordered(by_day)
    elif np.array_equal(np.argsort(by_day, stable=True), np.argsort(by_month, stable=True)):
        return Timing(name, by_day)  # Only the order of the rows matters.
    else:
        raise DataError(
            f"{table.place(example, name)}: {texts[example]!r} could have the day or the month "
            "first. Write the dates as 2024-01-31, or give --time none."
        )
    return Timing(name, by_day if day_first else by_month, day_first)


def _agreement(first: Floats, second: Floats) -> float:
    """The correlation of two columns' ranks, over the rows that have both."""
    both = ~np.isnan(first + second)
    ranks = [np.searchsorted(np.sort(times[both]), times[both]) for times in (first, second)]
    return (
        float(np.corrcoef(ranks[0], ranks[1]).min()) if all(rank.any() for rank in ranks) else 0.0
    )
