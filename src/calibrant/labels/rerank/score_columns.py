"""Match a table's columns of probabilities with labels."""

import re
from collections.abc import Sequence

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.labels.features import Columns
from calibrant.labels.features.columns import holds_strings
from calibrant.tables.cells import clean_name
from calibrant.tables.table import loose

_AFFIX = r"(p|prob|proba|probability|score|pred|true|label|y)"
_AFFIXES = re.compile(rf"^{_AFFIX}[\W_]+|[\W_]+{_AFFIX}$", re.IGNORECASE)
_NO_LABEL = re.compile(rf"{_AFFIX}|confidence", re.IGNORECASE)
_HIGHEST_MEAN = 1 / 3


def column_of(label: str, X: Columns) -> str:
    if label in X.values:
        return label
    for wanted in (label, _bare(label)):
        for spell in (str, _bare):
            found = [name for name in X.values if loose(spell(name)) == loose(wanted)]
            if len(found) == 1:
                return found[0]
    raise DataError(
        f"No single column has the probabilities of the label {label!r}. "
        f"Name one {label!r} or {'p_' + label!r}."
    )


def further_labels(labels: Sequence[str], X: Columns) -> list[str]:
    """Return the labels of the other columns that are named and filled like those of `labels`."""
    matched = {column_of(label, X): label for label in labels}
    styles = {"" if name == label else _affix(name) for name, label in matched.items()}
    known = {loose(_bare(label)) for label in labels}
    found = {}
    for name, column in X.values.items():
        label, style = clean_name(_bare(name)), _affix(name)
        if name in matched or loose(label) in known or style not in styles:
            continue
        if _holds_chances(column) and (style or _could_score_an_absent_label(name, column)):
            found[loose(label)] = label
    return list(found.values())


def _bare(name: str) -> str:
    return _AFFIXES.sub("", name, 1)


def _affix(name: str) -> str:
    found = _AFFIXES.search(name)
    return found[0].casefold() if found else ""


def _holds_chances(column: Array) -> bool:
    return not holds_strings(column) and bool(np.all((column >= 0) & (column <= 1)))


def _could_score_an_absent_label(name: str, column: Array) -> bool:
    """Without a prefix, only its low values tell such a column from a weight or a flag."""
    is_flag = column.max() == 1 and np.all(column % 1 == 0)
    return bool(column.mean() < _HIGHEST_MEAN and not is_flag and not _NO_LABEL.fullmatch(name))
