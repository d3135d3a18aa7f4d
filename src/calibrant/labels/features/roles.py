"""Tell the columns that say nothing about a new row: ids, dates, and Calibrant's own output."""

import re
from collections.abc import Collection

import numpy as np

from calibrant.arrays import Array, Floats
from calibrant.labels.features.columns import Columns, holds_strings
from calibrant.labels.features.photo_cells import holds_photos
from calibrant.tables.dates import holds_dates
from calibrant.tables.table import loose

ID, DATE, OUTPUT = "an id or row number", "a date", "Calibrant's own output"

_ID_WORDS = {"id", "index", "idx", "key", "uuid"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "row", "seq", "serial", "ref", "#", "№"}
_MEASURE_WORDS = re.compile(
    r"amount|price|cost|total|salary|income|revenue|value|balance|size|bytes|length|weight|height"
    r"|area|distance|mileage|duration|count|score|views|population|age|cents|usd|eur|kg|km|ms"
)
_TIME_WORDS = re.compile(
    r"date|datum|fecha|datetime|time|timestamp|ts|epoch|utc|at|created|received|sent|submitted"
    r"|opened|posted|published|updated|modified|closed"
)
_YEAR_WORDS = {"year", "yr", "jahr", "année", "annee", "año", "ano", "anno"}
_PERIOD_WORDS = {"day", "week", "month", "quarter", "period"}
_NUMBERED = re.compile(r"(\D{0,16})(\d{1,15})")
# Joining two tables adds a suffix to the names that both have.
_OUTPUT_NAME = re.compile(r"(confidence|decision|reason|labels|explanation)(\.?\d+|[xy])?")
_FEWEST_ROWS = 10
_TELLING_TIES = 6  # A measurement that should have this many ties has none once in 400 times.


def non_features(X: Columns, label_names: Collection[object] = ()) -> dict[str, str]:
    """Return what each column is that must not be learned from."""
    outputs = output_columns(X, label_names)
    found = {}
    for name, column in X.values.items():
        if name in X.texts or name in X.trusted or holds_photos(column):
            continue
        if name in outputs:
            found[name] = OUTPUT
        elif is_date(name, column):
            found[name] = DATE
        elif is_id(name, column):
            found[name] = ID
    return found


def words_of(name: str) -> list[str]:
    """Split `ticketId`, `ticket_id` and `Ticket ID` alike."""
    return re.findall(r"[^\W\d_]+|[#№]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def output_columns(X: Columns, label_names: Collection[object]) -> set[str]:
    """Find what `predict` wrote. A user's own `reason` or `p_value` differs in what it holds."""
    kinds = {name: found[1] for name in X.values if (found := _OUTPUT_NAME.fullmatch(loose(name)))}
    confidences = {n for n in kinds if kinds[n] == "confidence" and _holds_chances(X.values[n])}
    scores = {loose(f"p{label}") for label in label_names}

    def is_output(name: str, column: Array) -> bool:
        match kinds.get(name):
            case "decision":
                return bool(confidences) or _holds_only(column, "accept|review")
            case "reason":
                return _holds_only(column, "unfamiliar|blank|(missing|unreadable) .*")
            case "labels" | "explanation":
                return bool(confidences)
        if name.lower().startswith("p_") and (confidences or loose(name) in scores):
            return _holds_chances(column)
        return loose(name) in ("surelabels", "possiblelabels")

    return confidences | {name for name, column in X.values.items() if is_output(name, column)}


def _holds_chances(column: Array) -> bool:
    return _holds_only(column, "") if holds_strings(column) else not np.any(abs(column - 0.5) > 0.5)


def _holds_only(column: Array, pattern: str) -> bool:
    if not holds_strings(column):
        return bool(np.isnan(column).all())
    return all(not value or re.fullmatch(pattern, value.lower()) for value in set(column))


def is_date(name: str, column: Array) -> bool:
    """Whether a column holds dates: written out, or as numbers under a name that says so."""
    if holds_strings(column):
        return holds_dates(column.tolist())
    values, words = column[np.isfinite(column)], words_of(name)
    if not len(values):
        return False
    low, high = values.min(), values.max()
    if low >= 1900_01_01 and high <= 2100_12_31 and np.all(values % 1 == 0):
        month, day = values // 100 % 100, values % 100
        if np.all((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)):
            return True
    if not any(map(_TIME_WORDS.fullmatch, words)):
        return False
    unix = any(low >= 3e8 * unit and high <= 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return unix or bool(low >= 30_000 and high <= 55_000)  # Excel counts days from 1900.


def is_period(name: str, column: Array) -> bool:
    """Whether numbers are the rows' own years, unlike `year_built`, or count days or weeks on."""
    words = {word for word in words_of(name) if not _TIME_WORDS.fullmatch(word)}
    if holds_strings(column) or not words_of(name):
        return False
    if words <= _YEAR_WORDS and np.mean((abs(column - 2000) <= 100) & (column % 1 == 0)) > 0.9:
        return True
    return words <= _PERIOD_WORDS and is_ordered(column)


def is_ordered(values: Floats) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def is_id(name: str, column: Array) -> bool:
    """Whether a column only tells rows apart, by its name or by how its values look."""
    if name.strip().casefold() == "id":
        return True
    if not holds_strings(column):
        return _is_row_number(name, column[~np.isnan(column)])
    values = column.tolist()
    if len(set(values)) == len(values) and all(v.isascii() and " " not in v for v in values):
        return True
    prefixes, numbers = set(), []
    for value in filter(None, values):
        if not (found := _NUMBERED.fullmatch(value)):
            return False
        prefixes.add(found[1])
        numbers.append(float(found[2]))
    return len(prefixes) == 1 and _is_row_number(name, np.array(numbers))


def _is_row_number(name: str, values: Floats) -> bool:
    if not len(values) or not np.all(values == np.round(values)):
        return False
    words, rows = words_of(name) or [""], len(values)
    distinct, steps = np.unique(values), np.diff(values)
    ordered = is_ordered(values)
    named = words[-1] in _ID_WORDS or words[0] in ("id", "unnamed")
    if named and len(distinct) > rows / 2:
        return True
    if len(distinct) < _FEWEST_ROWS:
        return False
    if (named or words[-1] in _NUMBER_WORDS) and (ordered or len(distinct) > 0.9 * rows):
        return True
    if max(np.mean(steps == 1), np.mean(steps == -1)) > 0.8:
        return True  # It counts, though it may start again where files were joined.
    if rows > 1.04 * len(distinct) or any(map(_MEASURE_WORDS.fullmatch, words)):
        return False
    # Measurements that lie this close together would often be equal. Numbers handed out never are.
    expected_ties = len(distinct) / (3 * np.median(np.diff(distinct)))
    if expected_ties >= _TELLING_TIES and rows - len(distinct) <= expected_ties / 10:
        return True
    # A counter rises at a steady pace, while sorted measurements thin out towards their ends.
    tenths = np.diff(np.quantile(distinct, np.linspace(0, 1, 11)))
    steady = max(tenths[0], tenths[-1]) < 2 * np.median(tenths)
    return ordered and len(distinct) > 0.98 * rows and bool(steady)
