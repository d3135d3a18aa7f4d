"""Say what was read from a file, so that a misreading is seen before anything is trained."""

import numpy as np

from calibrant.labels.dataset import Dataset
from calibrant.labels.features import Columns
from calibrant.labels.features.preparer import kind_of
from calibrant.labels.sets import label_counts, sizes
from calibrant.tables.table import listed

_LABELS_SHOWN = 8


def describe(data: Dataset) -> str:
    """Give the rows, the commonest labels with their counts, and what each column was taken for."""
    counts, names = label_counts(data.Y), data.label_names
    order = np.argsort(-counts, stable=True)[:_LABELS_SHOWN]
    commonest = ", ".join(f"{names[label][:40]!r} {counts[label]:,}" for label in order)
    more = f", and {len(names) - len(order):,} more" if len(names) > len(order) else ""
    empty = int(np.sum(sizes(data.Y) == 0))
    lines = [
        f"Read {_count(len(data), 'row')} with {_count(len(names), 'label')}: "
        f"{data.Y.nnz / len(data):.1f} a row"
        + (f", and none in {_count(empty, 'row')}." if empty else "."),
        f"Commonest: {commonest}{more}.",
        f"Columns: {_columns(data)}.",
        data.layout.summary(),
    ]
    return "\n  ".join(filter(None, lines))


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _columns(data: Dataset) -> str:
    layout, X = data.layout, data.X
    kinds = {"labels": layout.label_columns, "ids": [layout.id_column] if layout.id_column else []}
    if isinstance(X, Columns):
        for name, column in X.values.items():
            kinds.setdefault(kind_of(column, name in X.texts), []).append(name)
    found = [f"{listed(names)} as {kind}" for kind, names in kinds.items() if names]
    return "; ".join(found if isinstance(X, Columns) else [*found, _count(X.shape[1], "feature")])
