"""A table in memory, whose columns are read as text, numbers or flags on request."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from calibrant.arrays import Bools, Floats
from calibrant.errors import DataError
from calibrant.tables.cells import (
    CURRENCY,
    FLAGS,
    MISSING,
    as_number,
    as_text,
    bare,
)
from calibrant.tables.dates import holds_dates
from calibrant.tables.numbers import (
    NUMBER_LIKE,
    VERSION,
    unclear_comma,
    unclear_point,
    without_thousands,
)

_NUMERIC_SHARE = 0.95
_SHOWN = 12


@lru_cache(1 << 12)
def loose(name: str) -> str:
    """Return what is left of a column's name when letter case and spacing do not count."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass
class Table:
    """Columns of cells, as the file gave them: text, numbers, booleans, lists or None.

    A column is asked for by name, in any letter case and spacing. `positions` has the `unit`
    (line, row or record) of the file at which each row starts. `decimal_comma` says that 1,234
    is known to be a fraction. `classes` has the names for which a column's numbers stand.
    """

    path: str
    data: dict[str, list[Any]]
    positions: Sequence[int | str]
    unit: str = "line"
    decimal_comma: bool = False
    classes: dict[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def columns(self) -> list[str]:
        return list(self.data)

    def take(self, rows: Sequence[int]) -> Table:
        data = {name: [cells[row] for row in rows] for name, cells in self.data.items()}
        return replace(self, data=data, positions=[self.positions[row] for row in rows])

    def batches(self, rows: int) -> Iterator[Table]:
        for start in range(0, len(self), rows):
            yield self if rows >= len(self) else self.take(range(len(self))[start : start + rows])

    def place(self, row: int, column: str | None = None) -> str:
        """Name a row or a cell for an error message: `a.csv, line 7, column 'x'`."""
        place = f"{self.path}, {self.unit} {self.positions[row]}"
        return place if column is None else f"{place}, column {self.require(column)!r}"

    def find(self, name: str) -> str | None:
        """Return the file's spelling of a column, or None if it has no such column."""
        if name in self.data:
            return name
        found = self._spellings.get(loose(name), [])
        if len(found) > 1:
            raise DataError(f"{self.path}: {name!r} could be {listed(found)}. Spell it exactly.")
        return found[0] if found else None

    def require(self, name: str, option: str | None = None, fix: str | None = None) -> str:
        """Like `find`, but refuse a missing column. `option` is how users can name another."""
        found = self.find(name)
        if found is None:
            close = difflib.get_close_matches(name, self.columns, 1)
            usual = f"Name the right one with {option}." if option else "Add or rename a column."
            raise DataError(
                f"{self.path}: there is no column {name!r}. It has {listed(self.columns)}. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + (fix or usual)
            )
        return found

    def cells(self, name: str) -> list[Any]:
        return self.data[self.require(name)]

    def texts(self, name: str) -> list[str]:
        """Return a column as text without surrounding space. `007` and `NA` stay as they are."""
        cells = self.cells(name)
        try:
            return list(map(str.strip, cells))
        except TypeError:
            return [as_text(cell).strip() for cell in cells]

    def holds_lists(self, name: str) -> bool:
        return list in set(map(type, self.cells(name)))

    def holds_numbers(self, name: str) -> bool:
        """Say whether a column is meant as numbers.

        A few stray words do not turn it into text: `numbers` refuses them by their place.
        """
        if self._plain_numbers(name) is not None:
            return True
        filled = [text for text in self.texts(name) if text.lower() not in MISSING]
        strays = (t for t in filled if len(t) >= 50 or not NUMBER_LIKE.fullmatch(bare(t)))
        for count, text in enumerate(strays, 1):
            if len(filled) - count < _NUMERIC_SHARE * len(filled) or VERSION.fullmatch(text):
                return False
        return bool(filled) and not self.holds_lists(name)

    def holds_dates(self, name: str) -> bool:
        return holds_dates(self.cells(name))

    def numbers(self, name: str) -> Floats:
        """Return a column as float64, with NaN for missing cells. Decimal commas are read."""
        if (plain := self._plain_numbers(name)) is not None:
            return plain
        written = self.texts(name)
        if len(signs := set(CURRENCY.findall("".join(written)))) > 1:
            raise DataError(
                f"{self.path}, column {name!r}: it mixes {listed(sorted(signs))}. "
                "Convert the amounts to one currency."
            )
        texts = without_thousands(list(map(bare, written)))
        numbers = np.empty(len(texts))
        for row, text in enumerate(texts):
            try:
                numbers[row] = as_number(text)
            except ValueError:
                raise DataError(
                    f"{self.place(row, name)}: {written[row][:40]!r} is not a plain, finite "
                    "number. Remove any words and units, or leave the cell empty."
                ) from None
        self._check_marks(name, texts)
        return numbers

    def flags(self, name: str, blank: bool | None = None) -> Bools:
        """Return a column of 1/0, true/false or yes/no as booleans. `blank` is for empty cells."""
        texts = self.texts(name)
        meaning = {text: FLAGS.get(text.lower()) if text else blank for text in set(texts)}
        if None in meaning.values():
            row = next(row for row, text in enumerate(texts) if meaning[text] is None)
            found = repr(texts[row][:40]) if texts[row] else "an empty cell"
            raise DataError(
                f"{self.place(row, name)}: found {found}. Write 1 or 0, true or false, yes or no."
            )
        return np.fromiter(map(meaning.__getitem__, texts), bool, len(texts))

    def _plain_numbers(self, name: str) -> Floats | None:
        """The usual case, at the speed of C."""
        if name not in self._parsed:
            self._parsed[name] = _plain(self.cells(name), self.decimal_comma)
        return self._parsed[name]

    def _check_marks(self, name: str, texts: list[str]) -> None:
        for mark, find in {"comma": unclear_comma, "point": unclear_point}.items():
            if (row := find(texts, self.decimal_comma)) is not None:
                raise DataError(
                    f"{self.place(row, name)}: the {mark} in {texts[row]!r} could mark decimals "
                    "or thousands. Write the column without thousands separators, as 1067, or "
                    "with decimal points and a fourth digit, as 1.0670."
                )

    @cached_property
    def _parsed(self) -> dict[str, Floats | None]:
        return {}

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.data:
            spellings.setdefault(loose(name), []).append(name)
        return spellings


def _plain(cells: list[Any], decimal_comma: bool) -> Floats | None:
    with suppress(TypeError, ValueError, OverflowError):
        numbers = np.fromiter(map(float, cells), float, len(cells))
        if isinstance(cells[0], str):
            written = "".join(cells)
            unclear = "." in written and unclear_point(cells, decimal_comma) is not None
            if unclear or "_" in written:  # Python reads 1_0 as ten; in a table it is a code.
                return None
        return None if np.isinf(numbers).any() else numbers
    return None


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    more = f" and {len(shown) - _SHOWN:,} more" if len(shown) > _SHOWN else ""
    return ", ".join(shown[:_SHOWN]) + more
