"""A table in memory, whose columns are read as text, numbers or flags on request."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from calibrant.arrays import Bools, Floats
from calibrant.errors import DataError
from calibrant.tables.cells import (
    CURRENCY,
    FLAGS,
    MAYBE_THOUSANDS,
    MISSING,
    NUMBER_LIKE,
    as_number,
    as_text,
    bare,
)
from calibrant.tables.dates import holds_dates

_NUMERIC_SHARE = 0.95
_SHOWN = 12


def loose(name: str) -> str:
    """Return what is left of a column's name when letter case and spacing do not count."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass
class Table:
    """Columns of cells, as the file gave them: text, numbers, booleans, lists or None.

    A column is asked for by name, in any letter case and spacing. `positions` has the `unit`
    (line, row or record) of the file at which each row starts. `decimal_comma` says that 1,234
    is known to be a fraction.
    """

    path: str
    data: dict[str, list[Any]]
    positions: Sequence[int]
    unit: str = "line"
    decimal_comma: bool = False

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def columns(self) -> list[str]:
        return list(self.data)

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
            raise DataError(f"{self.path}: {name!r} could be {_listed(found)}. Spell it exactly.")
        return found[0] if found else None

    def require(self, name: str, option: str | None = None) -> str:
        """Like `find`, but refuse a missing column. `option` is how users can name another."""
        found = self.find(name)
        if found is None:
            close = difflib.get_close_matches(name, self.columns, 1)
            raise DataError(
                f"{self.path}: there is no column {name!r}. It has {_listed(self.columns)}. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + (f"Name the right one with {option}." if option else "Add or rename a column.")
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
        numeric = sum(len(text) < 50 and bool(NUMBER_LIKE.fullmatch(bare(text))) for text in filled)
        return numeric >= _NUMERIC_SHARE * len(filled) > 0 and not self.holds_lists(name)

    def holds_dates(self, name: str) -> bool:
        return holds_dates(self.cells(name))

    def numbers(self, name: str) -> Floats:
        """Return a column as float64, with NaN for missing cells. Decimal commas are read."""
        if (plain := self._plain_numbers(name)) is not None:
            return plain
        written = self.texts(name)
        if len(signs := set(CURRENCY.findall("".join(written)))) > 1:
            raise DataError(
                f"{self.path}, column {name!r}: it mixes {_listed(sorted(signs))}. "
                "Convert the amounts to one currency."
            )
        texts = list(map(bare, written))
        numbers = np.empty(len(texts))
        for row, text in enumerate(texts):
            try:
                numbers[row] = as_number(text)
            except ValueError:
                raise DataError(
                    f"{self.place(row, name)}: {written[row][:40]!r} is not a plain, finite "
                    "number. Remove any words, units and thousands separators."
                ) from None
        self._check_commas(name, texts)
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
        cells = self.cells(name)
        with suppress(TypeError, ValueError, OverflowError):
            numbers = np.fromiter(map(float, cells), float, len(cells))
            # Python reads 1_0 as ten; in a table it is a code.
            coded = isinstance(cells[0], str) and "_" in "".join(map(str, cells))
            if not coded and not np.isinf(numbers).any():
                return numbers
        return None

    def _check_commas(self, name: str, texts: list[str]) -> None:
        with_comma = [row for row, text in enumerate(texts) if "," in text]
        if not with_comma:
            return
        unclear = not self.decimal_comma and all(
            MAYBE_THOUSANDS.fullmatch(texts[row]) for row in with_comma
        )
        if unclear or any("." in text for text in texts):
            raise DataError(
                f"{self.place(with_comma[0], name)}: the comma in {texts[with_comma[0]]!r} could "
                "mark decimals or thousands. Write the column with decimal points and no "
                "thousands separators."
            )

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.data:
            spellings.setdefault(loose(name), []).append(name)
        return spellings


def _listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    more = f" and {len(shown) - _SHOWN:,} more" if len(shown) > _SHOWN else ""
    return ", ".join(shown[:_SHOWN]) + more
