"""Each label's own figures, worst first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints
from calibrant.files import StrPath
from calibrant.labels.dataset import Dataset
from calibrant.labels.metrics import Evaluation, as_wide_as
from calibrant.labels.sets import Sets, label_counts
from calibrant.tables import write_table

_CONFUSIONS = 3


def label_figures(data: Dataset, result: Evaluation) -> dict[str, list[Any]]:
    """Return columns with a value for each label that is true or predicted, lowest F1 first.

    `support` counts the rows that truly have the label. `accepted` counts the accepted rows that
    have it or were given it, and `accepted_accuracy` is the share of those that is exactly right.
    A share of nothing is None.
    """
    truth, found = data.Y, result.decisions
    names = data.label_names or list(map(str, range(truth.shape[1])))
    predicted = as_wide_as(result.sets, truth)
    both = truth.multiply(predicted).tocsr()
    support, given, hits = map(label_counts, (truth, predicted, both))
    f1 = _share(2 * hits, support + given)
    columns: dict[str, Any] = {
        "label": np.array(names, object),
        "support": support,
        "predicted": given,
        "precision": _share(hits, given),
        "recall": _share(hits, support),
        "f1": f1,
    }
    if found and found.accepted is not None:
        either = (truth + predicted - both).tocsr()
        accepted = columns["accepted"] = label_counts(either[found.accepted])
        right = label_counts(either[found.accepted & result.correct])
        columns["accepted_accuracy"] = _share(right, accepted)
    for kind, tags in (("sure", found.sure), ("possible", found.possible)) if found else ():
        if tags is not None:
            listed = as_wide_as(tags, truth)
            true = label_counts(listed.multiply(truth))
            columns[kind] = label_counts(listed)
            if kind == "sure":
                columns["sure_precision"] = _share(true, columns[kind])
            columns[f"{kind}_recall"] = _share(true, support)
    order = np.lexsort((-support - given, f1))[: np.count_nonzero(support + given)]
    figures = {
        name: [None if value != value else value for value in column[order].tolist()]
        for name, column in columns.items()
    }
    return figures | {"confused_with": _confusions(truth - both, predicted - both, names, order)}


def write_label_figures(path: StrPath, data: Dataset, result: Evaluation) -> None:
    figures = label_figures(data, result)
    with write_table(path, list(figures)) as write:
        write(figures)


def _confusions(missed: Sets, extra: Sets, names: Sequence[str], labels: Ints) -> list[list[str]]:
    """Name what was most often given in each label's place, or was true in its place."""
    instead = missed.T.astype(np.int64) @ extra.astype(np.int64)
    mixed, found = sparse.csr_array(instead + instead.T).sorted_indices(), []
    for label in labels.tolist():
        own = slice(mixed.indptr[label], mixed.indptr[label + 1])
        often = np.argsort(-mixed.data[own], kind="stable")[:_CONFUSIONS]
        found.append([names[other] for other in mixed.indices[own][often]])
    return found


def _share(part: Ints, whole: Ints) -> Floats:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)
