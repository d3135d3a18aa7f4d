"""Read dates and timestamps, as seconds since 1970. A time without a zone counts as UTC."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.tables.cells import MISSING, as_text

_STRAY_SHARE = 0.1
_SAMPLE = 50
_SHORTEST, _LONGEST = 6, 64
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905

_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(
    r"(?:T|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?(?: ?([AaPp])\.?[Mm]\.?)?"
    r"(?: ?(?:Z|[A-Z]{2,4}))?(?: ?([-+])(\d\d):?(\d\d)?)?(?: \(.*\))?"
)
_YEAR_FIRST = re.compile(r"((?:19|20)\d\d)[-/.年] ?(\d\d?)(?:[-/.月] ?(\d\d?)[日.]?|月)?")
_DECIMAL = re.compile(r"\d+\.\d+")
_YEAR_LAST = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)")
_MONTH_AND_YEAR = re.compile(r"(\d\d?)[-/](\d{4})")
_MONTH_NAME = re.compile(
    r"\b(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\b"
)
_DECORATION = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?\b|(?<=\d)[a-z]{2}\b"
)
_DAY_AND_YEAR = re.compile(r"\W*(?:(\d\d?)\W+)?(\d{4}|(?(1)\d\d|(?!)))\W*")


def holds_dates(cells: Sequence[Any]) -> bool:
    """Say whether a column is meant as dates. A few stray words do not change that."""
    filled = (text for cell in cells if (text := as_text(cell).strip()).lower() not in MISSING)
    sample, strays = list(islice(filled, _SAMPLE)), 0
    for text in sample:
        strays += all(map(math.isnan, _readings(text)))
        if strays > _STRAY_SHARE * len(sample):
            return False
    return bool(sample)


def read_dates(texts: Sequence[str]) -> tuple[Floats, Floats]:
    """Return seconds if 01/02/2024 has the day first, and if the month. What is no date is NaN."""
    hours, seconds = _to_the_hour(texts)
    places = {text: at for at, text in enumerate(dict.fromkeys(hours))}
    readings = np.array(list(map(_readings, places))).reshape(-1, 2)
    by_day, by_month = readings[np.fromiter(map(places.__getitem__, hours), int)].T + seconds
    return by_day, by_month


def _to_the_hour(texts: Sequence[str]) -> tuple[list[str], Ints]:
    """Take the minutes and seconds out of timestamps, which leaves few that differ."""
    width = min(max(map(len, texts), default=0), _LONGEST + 1) + len(":00:00")
    cut = np.array(texts, f"U{width}")
    letters = cut.view(np.uint32).reshape(-1, width)
    rows = np.flatnonzero((colons := letters[:, :-6] == ord(":")).any(axis=1))
    at, seconds = colons[rows].argmax(axis=1) if len(rows) else rows, np.zeros(len(cut), int)
    for unit in (60, 1):
        mark, tens, ones = (letters[rows, at + step] - ord("0") for step in range(3))
        found = (mark == ord(":") - ord("0")) & (tens < 6) & (ones < 10)
        rows, at = rows[found], at[found]
        seconds[rows] += unit * (10 * tens + ones)[found]
        letters[rows, at + 1] = letters[rows, at + 2] = ord("0")
        at = at + 3
    return cut.tolist(), seconds


def _readings(text: str) -> tuple[float, float]:
    if not _SHORTEST <= len(text) <= _LONGEST:
        return math.nan, math.nan
    if _ISO.match(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            return seconds, seconds
    text, seconds = " ".join(text.split()), 0
    if clock := _CLOCK.search(text):
        text, seconds = text[: clock.start()] + text[clock.end() :], _since_midnight(clock)
    return _midnight(text, True) + seconds, _midnight(text, False) + seconds


def _since_midnight(clock: re.Match[str]) -> float:
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = clock.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "Pp")
    zone = (60 * int(zone_hours) + int(zone_minutes)) * (-1 if sign == "-" else 1)
    return 60 * (60 * hour + int(minutes) - zone) + float(seconds)


@lru_cache(1 << 14)
def _midnight(text: str, day_first: bool) -> float:
    if _DECIMAL.fullmatch(text):
        return math.nan
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = found.groups("1")
    elif found := _YEAR_LAST.fullmatch(text):
        month, mark, day, year = found.groups()
        if "." in mark and len(text) < len("01.02.24"):
            return math.nan  # A version, such as 1.2.10.
        if day_first:
            month, day = day, month
    elif found := _MONTH_AND_YEAR.fullmatch(text):
        (month, year), day = found.groups(), "1"
    elif name := _MONTH_NAME.search(text := _DECORATION.sub("", text.lower())):
        if not (found := _DAY_AND_YEAR.fullmatch(text.replace(name[0], " ", 1))):
            return math.nan
        (day, year), month = found.groups("1"), str(_MONTHS.index(name[0][:3]) + 1)
    else:
        return math.nan
    century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000  # POSIX's rule.
    try:
        return datetime(century + int(year), int(month), int(day), tzinfo=UTC).timestamp()
    except ValueError:
        return math.nan
