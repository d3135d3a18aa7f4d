"""Find and read the labels of a table: a column of flags for each, or columns that name them."""

import re
import shlex
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import DataError
from calibrant.labels.formats.blanks import Gaps
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.selection import select_columns
from calibrant.labels.sets import Sets, as_sets
from calibrant.labels.targets import encode_names, rename_columns
from calibrant.tables import Table
from calibrant.tables.cells import MARKS, MISSING, as_number, clean_name
from calibrant.tables.names import CUT, note_cut, read_names
from calibrant.tables.table import loose

USUAL_NAMES = ("labels", "label", "tags", "tag", "cats")

_SLOT = re.compile(r"(labels?|tags?)[./[]?\d+]?")
_FLAG_SHARE = 0.8
_FEW_VALUES = 25


class Labels(NamedTuple):
    sets: Sets
    names: list[str]
    separator: str | None
    gaps: Gaps


def find_label_columns(request: DatasetRequest, table: Table) -> list[str]:
    if request.labels:
        return select_columns(request.labels, table.columns, table.path)
    like = request.like
    if like and like.label_columns and all(map(table.find, like.label_columns)):
        return [table.require(name) for name in like.label_columns]
    free = [name for name in table.columns if not (like and name in (like.features or ()))]
    for name in USUAL_NAMES:
        if table.find(name) in free:
            return _with_further_slots(table, table.require(name), free)
    if like and like.label_names and all(map(table.find, like.label_names)):
        return [table.require(name) for name in like.label_names]
    if len(slots := [name for name in free if _SLOT.fullmatch(loose(name))]) > 1:
        return slots
    return [table.require("labels", fix=_how_to_name(table))]


def _with_further_slots(table: Table, first: str, free: list[str]) -> list[str]:
    """pandas reads a repeated `tag` as `tag.1`. But `predict`'s `labels_2` is another answer."""
    slots = [n for n in free if (slot := _SLOT.fullmatch(loose(n))) and slot[1] == loose(first)]
    if slots and not table.find("confidence") and _name_labels(table, slots):
        return [first, *slots]
    return [first]


def _how_to_name(table: Table) -> str:
    others = [name for name in table.columns if loose(name) not in ("text", "id")]
    flags = [name for name in others if _holds_flags(Counter(table.texts(name)))]
    if len(flags) > 1:
        first, last = map(table.columns.index, (flags[0], flags[-1]))
        run = last - first + 1 == len(flags)
        option = f"{flags[0]}..{flags[-1]}" if run else ",".join(flags)
        return f"If each label has a column, give --labels {option!r}."
    if any(len(name.split()) > 3 for name in table.columns):
        return header_hint(table, "labels")
    return "Name the right one with --labels; if it has no header, name all with --columns."


def header_hint(table: Table, *wanted: str, text: str = "text") -> str:
    """Advice for a table whose header looks like a row. The longest cell is taken for the text."""
    longest, others = max(table.columns, key=len), iter(wanted)
    names = [
        text if name == longest else next(others, f"column{at}")
        for at, name in enumerate(table.columns, 1)
    ]
    return f"If it has no header, name its columns, as in --columns {shlex.quote(','.join(names))}."


def _holds_flags(counts: Counter[str]) -> bool:
    """A few strays do not change what a column is meant as. Reading it will point at them."""
    filled = {text: count for text, count in counts.items() if text.lower() not in MISSING}
    if len(filled) > _FEW_VALUES:
        return False
    flags = sum(count for text, count in filled.items() if _how_far_yes(text) is not None)
    return flags >= _FLAG_SHARE * sum(filled.values()) > 0


def read_labels(request: DatasetRequest, table: Table, columns: list[str]) -> Labels:
    """Return the sets over the known labels and then the new ones, and the rows that have none."""
    if len(columns) > 1 and not _name_labels(table, columns):
        return _from_flags(request, table, columns)
    known = request.known_labels
    if not (known and all(map(str.isdecimal, known))):
        table = _with_class_names(table, columns)
    usual = request.like.separator if request.like else None
    found = read_names(table, columns, known, request.separator, usual)
    distinct, names = encode_names([*found.sets, found.offered], known)
    codes, null, blank, partial = (
        cells.reshape(len(columns), -1)
        for cells in (found.codes, found.null, found.blank, found.partial)
    )
    sets = distinct[codes[0]]
    for further in codes[1:]:
        sets = sets.maximum(distinct[further])
    unknown = np.asarray(null.all(axis=0))
    gaps = Gaps(unknown, (null | blank).all(axis=0) & ~unknown)
    if partial.any():
        gaps = Gaps(unknown, gaps.blank | partial.any(axis=0), "skip", "blank or incomplete")
    elif word := found.placeholder:
        advice = f" If {word!r} is a label, write it as [{word}]."
        gaps = replace(gaps, state=f"blank or {word!r}", advice=advice)
    return Labels(as_sets(sets), names, found.separator, gaps)


def _name_labels(table: Table, columns: list[str]) -> bool:
    """Whether columns are slots for names or codes, as `tag_1` and `tag_2` may be."""
    counts: Counter[str] = Counter()
    for name in columns:
        counts.update(table.texts(name)[:1000])
    filled = Counter({text: n for text, n in counts.items() if text.lower() not in MISSING})
    others = [text for text in filled if _how_far_yes(text) is None]
    numbered = len({name.rstrip("0123456789") for name in columns}) == 1
    named = [text for text in others if numbered or not text.lstrip("-").isdecimal()]
    return sum(map(filled.__getitem__, named)) > filled.total() / 2


def _with_class_names(table: Table, columns: list[str]) -> Table:
    """Hugging Face's datasets numbers the classes, with -1 for a row that is not labelled."""
    data = dict(table.data)
    for column in table.classes.keys() & columns:
        names = {-1: None, **dict(enumerate(table.classes[column]))}
        data[column] = [
            [names.get(item, item) for item in cell]
            if isinstance(cell, list)
            else (name := names.get(cell, cell)) and [name]
            for cell in data[column]
        ]
    return replace(table, data=data)


def _from_flags(request: DatasetRequest, table: Table, columns: list[str]) -> Labels:
    shares = np.array([_shares(table, name) for name in columns])
    note_cut(table.path, shares[(shares > 0) & (shares < 1)][:1])
    spelled = {table.find(name): name for name in request.known_labels}
    names = [spelled.get(name, clean_name(name)) for name in columns]
    sets, names = rename_columns(as_sets((shares >= CUT).T), names, request.known_labels)
    empty = np.isnan(shares)
    null = np.zeros_like(empty)
    for at in np.flatnonzero(empty.any(axis=1)):
        null[at] = empty[at] & [not isinstance(cell, str) for cell in table.cells(columns[at])]
    # Where "no" is written out, a gap is something else. Elsewhere it is how one says no.
    if (says_no := (shares == 0).any(axis=1)).any():
        unknown = null[says_no].any(axis=0)
        gaps = Gaps(unknown, empty[says_no].any(axis=0) & ~unknown, unasked="skip")
    else:
        gaps = Gaps(null.all(axis=0), empty.all(axis=0) & ~null.all(axis=0))
    return Labels(sets, names, None, gaps)


def _shares(table: Table, name: str) -> Floats:
    texts = table.texts(name)
    meaning = {text: _how_far_yes(text) for text in set(texts)}
    if None in meaning.values():
        row = next(row for row, text in enumerate(texts) if meaning[text] is None)
        raise DataError(
            f"{table.place(row, name)}: found {texts[row][:40]!r}. Write 1 or 0, yes or no, or a "
            "share between 0 and 1."
        )
    return np.fromiter(map(meaning.__getitem__, texts), float, len(texts))


def _how_far_yes(text: str) -> float | None:
    """Return how far a cell says yes: NaN if it is missing, and None if it is something else."""
    if (mark := MARKS.get(text.lower())) is not None:
        return float(mark)
    try:
        share = as_number(text)
    except ValueError:
        return None
    return None if share < 0 or share > 1 else share
