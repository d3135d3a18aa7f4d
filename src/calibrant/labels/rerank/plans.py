"""Which kind of first stage the shape of the data calls for, and what all its fits share."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from calibrant.arrays import Ints
from calibrant.labels.features import Preparer
from calibrant.labels.folds import FOLDS
from calibrant.labels.rerank.expansion import landmark_count
from calibrant.labels.rerank.tuning import LinearChoice
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.scorers.shortlist.prototypes import prototype_room
from calibrant.labels.sets import Sets, label_counts

_FEW_LABELS, _MANY_LABELS = 400, 2000
_MOST_WEIGHTS = 10_000_000
_LISTED_PER_TRUE_LABEL = 10
_SHORTEST, _LONGEST = 24, 256
_FEWEST_JUDGED_ROWS, _CELLS_OF_ALL_FOLDS = 4000, 6_000_000


class EveryLabel(NamedTuple):
    linear: LinearChoice
    slots: Ints
    whole_sets: int
    with_neighbours: bool = True


class Shortlisted(NamedTuple):
    names: sparse.csr_array
    slots: Ints
    length: int


type Plan = EveryLabel | Shortlisted


def needs_shortlist(features: int, labels: int) -> bool:
    return labels > _MANY_LABELS or (labels > _FEW_LABELS and features * labels > _MOST_WEIGHTS)


def shortlist_length(Y: Sets) -> int:
    """Rows with more labels need longer lists, and so do more labels to choose from."""
    rows, labels = Y.shape
    wanted = _LISTED_PER_TRUE_LABEL * max(Y.nnz / rows, 2) * max(np.log10(labels) - 2.25, 1)
    return int(np.clip(wanted, _SHORTEST, _LONGEST))


def rows_to_judge(given: Any) -> int:
    """Return how many held-out rows a shortlist learns from: more, where a fold costs little."""
    folds = _CELLS_OF_ALL_FOLDS // max(given.size, 1)
    return int(max(_FEWEST_JUDGED_ROWS, folds * given.shape[0] // FOLDS))


def memory_needed(cells: int, width: int, Y: Sets) -> float:
    """Return about the bytes that training takes, beside the features' own `cells`."""
    rows, labels = Y.shape
    # Each fold has its own copies of the rows, and the second stage a few dozen sets for each.
    needed = 24.0 * cells + 10_000 * min(rows, 30_000)
    if not needs_shortlist(width, labels):
        if cells > rows * width / 2:  # The kernel's features.
            needed += 16 * rows * landmark_count(rows)
        return float(needed + 500 * (rows + width) + labels * (10 * width + 12 * min(rows, 30_000)))
    counts = label_counts(Y)
    entries = np.minimum(counts * (cells / rows), prototype_room(counts) + cells / rows).sum()
    return float(needed + 32 * entries + 24 * rows * shortlist_length(Y))


def name_features(names: Sequence[Any], preparer: Preparer, width: int) -> sparse.csr_array:
    """Return (labels, features): each label's name, as if it stood in every text column."""
    spaced = [re.sub(r"[\W_]+", " ", name) if isinstance(name, str) else "" for name in names]
    found = sparse.csr_array((len(names), width), dtype=np.float32)
    for column, text in preparer.texts.items():
        terms, start = text(spaced), preparer.starts(width)[column]
        found += sparse.csr_array((terms.data, terms.indices + start, terms.indptr), found.shape)
    return as_rows(found)
