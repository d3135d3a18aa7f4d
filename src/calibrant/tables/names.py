"""Read columns whose cells name labels: as sequences, mappings, 0/1 vectors or joined names."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from calibrant.arrays import Bools, Ints
from calibrant.errors import DataError, note
from calibrant.tables.cells import FLAGS, MISSING, as_text, clean_name, folded
from calibrant.tables.grammar import NUMBER, Cell, pairs_in, parse, split
from calibrant.tables.separators import (
    Unclear,
    check_brackets,
    check_unjoined,
    further_separator,
    main_separator,
)
from calibrant.tables.table import Table, listed

CUT = 0.5

_BITS = re.compile(r"[01]{3,}")


@dataclass
class Names:
    """`sets` has the names of each distinct cell, and `codes` says which each cell is.

    The cells of several columns follow one another. A cell is `null`, or `blank` if it is empty or
    a `placeholder` such as N/A, or `partial` if it leaves a label open. `offered` has the names of
    mappings and vectors, which may apply to no row.
    """

    sets: list[list[str]]
    codes: Ints
    null: Bools
    blank: Bools
    partial: Bools
    separator: str | None = None
    offered: set[str] = field(default_factory=set)
    placeholder: str | None = None

    @property
    def rows(self) -> list[list[str]]:
        return [self.sets[code] for code in self.codes.tolist()]


def read_names(
    table: Table,
    columns: Sequence[str],
    known: Collection[str] = (),
    separator: str | None = None,
    usual: str | None = None,
    ask: bool = True,
) -> Names:
    """Read `columns` as one. `known` names are never split, and others take their spelling.

    `separator` is the user's word, and `usual` that of the training file. Without `ask`, what is
    unclear is read in the likeliest way: enough to tell whether two cells agree.
    """
    column = _Column(table, columns, set(known))
    try:
        return column.read(separator, usual, ask)
    except Unclear as error:
        at = next((at for at, cell in enumerate(column.raw) if error.text in as_text(cell)), 0)
        raise column.error(at, error) from None


def note_cut(path: str, shares: Iterable[float]) -> None:
    if any(0 < share < 1 for share in shares):
        note(f"{path}: the labels are shares. One of {CUT} or more counts as yes.")


def _are_bits(words: set[str]) -> bool:
    """Whether words such as 0110 are vectors. Codes that only look so have other digits too."""
    alike = len(set(map(len, words))) == 1 and all(map(_BITS.fullmatch, words))
    return alike and len(words) > 2 and any(word[0] == "0" for word in words)


class _Column:
    """Each step works on the distinct cells, which are far fewer than the rows."""

    def __init__(self, table: Table, columns: Sequence[str], known: set[str]) -> None:
        self.table, self.columns, self.known = table, columns, known
        cells = list(chain.from_iterable(map(table.cells, columns)))
        keys = cells if set(map(type, cells)) == {str} else list(map(repr, cells))
        distinct = dict(zip(keys, cells, strict=True))
        code = {key: at for at, key in enumerate(distinct)}
        self.raw: list[Any] = list(distinct.values())
        self.codes = np.fromiter(map(code.__getitem__, keys), int, len(keys))
        self.counts: list[int] = np.bincount(self.codes).tolist()

    def error(self, cell: int, problem: object) -> DataError:
        column, row = divmod(int(np.argmax(self.codes == cell)), len(self.table))
        return DataError(f"{self.table.place(row, self.columns[column])}: {problem}")

    def read(self, given: str | None, usual: str | None, ask: bool) -> Names:
        cells = [self._parsed(at, given) for at in range(len(self.raw))]
        texts: Counter[str] = Counter()
        for cell, count in zip(cells, self.counts, strict=True):
            if cell and isinstance(cell, str):
                texts[cell] += count
        unknown = {text: count for text, count in texts.items() if text not in self.known}
        unclear = {text: count for text, count in unknown.items() if text.lower() not in MISSING}
        separator = given or main_separator(unclear, self.known, usual, ask)
        parts = {text: split(text, separator) for text in unclear}
        items = [
            parts.get(cell, [cell]) if cell and isinstance(cell, str) else cell for cell in cells
        ]

        # NA is a label only where something shows it to be one.
        lone = unknown.keys() - unclear.keys()
        placeholders = lone.difference(
            *(found for cell, found in zip(cells, items, strict=True) if found and found != [cell])
        )
        blank = [isinstance(cell, str) and (not cell or cell in placeholders) for cell in cells]
        values = self._as_mappings([None if b else i for b, i in zip(blank, items, strict=True)])
        sets = [self._applying(at, value) for at, value in enumerate(values)]
        mappings = [value for value in values if isinstance(value, dict)]
        shares = {share for mapping in mappings for share in mapping.values()}
        note_cut(self.table.path, filter(None, shares))
        offered = set(map(clean_name, set().union(*mappings)))
        if not given and not mappings:
            sets, separator = self._unjoined(sets, separator, usual, ask)
        spelling = self._spellings(sets, offered)
        # Where no mapping says no, leaving a label out is how one says it.
        partial = [0 in shares and isinstance(v, dict) and None in v.values() for v in values]
        return Names(
            [list(dict.fromkeys(map(spelling.__getitem__, names))) for names in sets],
            self.codes,
            np.array([cell is None for cell in cells])[self.codes],
            np.array(blank)[self.codes],
            np.array(partial)[self.codes],
            separator,
            {spelling[name] for name in offered},
            next((text for text in texts if text in placeholders), None),
        )

    def _parsed(self, at: int, separator: str | None) -> Cell:
        cell = self.raw[at]
        if isinstance(cell, str) and cell.strip() in self.known:
            return cell.strip()
        try:
            return parse(cell, separator)
        except DataError as error:
            raise self.error(at, error) from None

    def _as_mappings(self, values: list[Cell]) -> list[Cell]:
        """Read lists as vectors, [0, 1, 0], or as pairs, a:1|b:0, if the whole column is such."""
        lists = {at: value for at, value in enumerate(values) if value and isinstance(value, list)}
        if len(lists) < sum(map(bool, values)):
            return values
        mappings = self._by_position(lists) or self._by_pairs(lists)
        return [mappings.get(at, value) for at, value in enumerate(values)]

    def _by_position(self, vectors: dict[int, list[str]]) -> dict[int, Cell]:
        words = set().union(*vectors.values())
        if _are_bits(words - self.known) and all(len(v) == 1 for v in vectors.values()):
            vectors, words = {at: list(bits) for at, (bits,) in vectors.items()}, {"0", "1"}
        if not all(NUMBER.fullmatch(word) or word.lower() in FLAGS for word in words):
            return {}
        shares = {word: float(FLAGS.get(word.lower(), word)) for word in words}
        if set(shares.values()) == {-1, 1}:
            shares = {word: max(share, 0) for word, share in shares.items()}
        lengths = Counter(map(len, vectors.values()))
        even = len(lengths) == 1 and 1 not in lengths
        repeats = sum(len(set(vector)) < len(vector) for vector in vectors.values())
        if all(0 <= share <= 1 for share in shares.values()):
            meant = even or repeats
        else:  # Counts of votes, say, which must not pass for the labels 0 and 3.
            meant = even and repeats > len(vectors) / 2
        if not meant:
            return {}
        ((length, _),) = lengths.most_common(1)
        for at, vector in vectors.items():
            if len(vector) != length:
                problem = f"it has {len(vector)} values, but others have {length}."
                raise self.error(at, f"{problem} Give one for each label.")
        return {
            at: {str(place): shares[word] for place, word in enumerate(vector)}
            for at, vector in vectors.items()
        }

    def _by_pairs(self, lists: dict[int, list[str]]) -> dict[int, Cell]:
        """Names such as `tier:1` stay, unless cells list several pairs and some say less than 1."""
        mappings: dict[int, Cell] = {}
        shares: set[float | None] = set()
        for at, items in lists.items():
            if not self.known.isdisjoint(items) or not (pairs := pairs_in(items)):
                return {}
            mappings[at] = pairs
            shares.update(pairs.values())
        several = any(len(items) > 1 for items in lists.values())
        return (
            mappings
            if several and shares != {1} and all(0 <= (s or 0) <= 1 for s in shares)
            else {}
        )

    def _applying(self, at: int, value: Cell) -> list[str]:
        if not isinstance(value, dict):
            return list(value or ())
        for name, share in value.items():
            if share and not 0 <= share <= 1:
                raise self.error(at, f"{name!r} is {share:g}. Write 1 or 0, or a share between.")
        return [name for name, share in value.items() if share and share >= CUT]

    def _unjoined(
        self, sets: list[list[str]], separator: str | None, usual: str | None, ask: bool
    ) -> tuple[list[list[str]], str | None]:
        # The items of a real list are names as they stand.
        written = [isinstance(cell, str) for cell in self.raw]
        while True:
            names = set().union(*(s for s, text in zip(sets, written, strict=True) if text))
            names -= self.known
            if not (mark := further_separator(names, self.known | set().union(*sets))):
                break
            parts = {name: split(name, mark) for name in names if len(split(name, mark)) > 1}
            sets = [[part for name in found for part in parts.get(name, [name])] for found in sets]
            separator = separator or mark
        if ask:
            quoted = any(isinstance(c, str) and c.startswith(("['", '["')) for c in self.raw)
            if not (separator or usual or quoted):
                check_unjoined(names, self.known, len(self.codes))
            check_brackets(names)
        return sets, separator

    def _spellings(self, sets: list[list[str]], offered: set[str]) -> dict[str, str]:
        """Names that differ only in case or in their typing are one, unless a row has both."""
        cleaned = {name: clean_name(name) for name in offered.union(*sets)}
        twins = defaultdict(set)
        for name in {*cleaned.values(), *self.known}:
            twins[folded(name)].add(name)
        groups = [group for group in twins.values() if len(group) > 1 and group - self.known]
        if not groups:
            return cleaned
        counts: Counter[str] = Counter()
        apart: set[str] = set()
        for names, count in zip(sets, self.counts, strict=True):
            counts.update(dict.fromkeys(row := {cleaned[name] for name in names}, count))
            apart.update(key for key, n in Counter(map(folded, row)).items() if n > 1)
        merged: dict[str, str] = {}
        for group in groups:
            best = max(group, key=lambda name: (name in self.known, counts[name], -len(name), name))
            if folded(best) not in apart:
                merged |= dict.fromkeys(group - self.known - {best}, best)
        if merged:
            note(
                f"{self.table.path}: {listed(sorted(merged))} differ from other labels only in "
                "case or form, and count as those."
            )
        return {name: merged.get(clean, clean) for name, clean in cleaned.items()}
