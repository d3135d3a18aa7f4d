"""Which words or columns of a row weigh most for a label.

The words come from the row itself, so the model needs no text. A linear first stage is asked for
its weights. Any other model is asked again with each word or column left out, which takes longer.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Floats, Ints
from calibrant.labels.base import SetClassifier
from calibrant.labels.features.pieces import Pieces
from calibrant.labels.relevance import BinaryRelevance
from calibrant.labels.rerank import BRRerank
from calibrant.labels.sets import Sets
from calibrant.pretrained.encoder import leaving_no_trace

_BATCH_ROWS = 512
_ASKED_AT_ONCE = 4096
_SHORTLIST = 8
_LEAST_SHARE = 0.2  # Of the weightiest piece. Below it come words such as "the".

Weights = Callable[[Ints, Ints], Floats]  # Of pairs of a feature and a label.


class Explanation(dict[Any, list[str]]):
    """Each label's words or columns, weightiest first. As text, it fits one cell of a table."""

    def __str__(self) -> str:
        return "|".join(f"{label}: {', '.join(pieces)}" for label, pieces in self.items())


def explain(
    model: SetClassifier, X: Any, sets: Sets | None = None, count: int = 3
) -> list[Explanation]:
    """Return for each row up to `count` words or columns that speak for each of its labels.

    Those are the predicted labels, unless `sets` has others. Words are spelled as in the row.
    """
    X, names = model._checked(X, reset=False), model.classes_.tolist()
    sets = model.predict_sets(X)[0] if sets is None else sets
    first, explained = model.layout.first_index or 0, []
    columns = model.layout.features or [str(first + at) for at in range(model.n_features_in_)]
    for start in range(0, X.shape[0], _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        pieces = Pieces(X[rows], model.preparer_, columns)
        labels = np.split(sets[rows].indices, sets[rows].indptr[1:-1])
        for row, weighed in enumerate(_weigh(model, pieces, labels)):
            own = pieces.names[pieces.offsets[row] : pieces.offsets[row + 1]]
            explained.append(
                Explanation(
                    (names[label], [own[at] for at in _weightiest(weight, count)])
                    for label, weight in zip(labels[row].tolist(), weighed, strict=True)
                )
            )
    return explained


def _weigh(model: SetClassifier, pieces: Pieces, labels: list[Ints]) -> list[Floats]:
    """Return for each row what its pieces add to its labels' log-odds, as (labels, pieces)."""
    weights = _weights_of(model)
    if weights is None:
        tried = [
            np.arange(size * (len(own) > 0))
            for size, own in zip(np.diff(pieces.offsets), labels, strict=True)
        ]
        return _by_leaving_out(model, pieces, labels, tried)
    weighed = _by_weights(weights, pieces.features(model.prepare(pieces.X)), pieces.offsets, labels)
    if (panel := getattr(model, "panel_", None)) is None:
        return weighed
    # A pretrained network has a say too, and is too slow to be asked about every word.
    tried = []
    for row, own in enumerate(weighed):
        names = pieces.names[pieces.offsets[row] : pieces.offsets[row + 1]]
        views = [own, *(expert.of_words(names, labels[row]) for expert in panel.experts)]
        known = [view for view in views if view is not None]
        tried.append(np.unique([np.argsort(-v)[:, : _SHORTLIST // len(known)] for v in known]))
    return _by_leaving_out(model, pieces, labels, tried)


def _weights_of(model: SetClassifier) -> Weights | None:
    if isinstance(model, BinaryRelevance):
        return lambda features, labels: model.coef_[labels, features]
    if isinstance(model, BRRerank) and model.expansion_ is None:
        return getattr(model.scorer_, "weights_at", None)
    return None


def _by_weights(
    weights: Weights, features: sparse.csr_array, offsets: Ints, labels: list[Ints]
) -> list[Floats]:
    weighed = []
    owners = np.repeat(np.arange(features.shape[0]), np.diff(features.indptr))
    for (first, last), own in zip(pairwise(offsets.tolist()), labels, strict=True):
        entries = slice(features.indptr[first], features.indptr[last])
        found, columns = np.zeros((len(own), last - first)), features.indices[entries]
        for at, label in enumerate(own.tolist()):
            added = features.data[entries] * weights(columns, np.full(len(columns), label))
            found[at] = np.bincount(owners[entries] - first, added, last - first)
        weighed.append(found)
    return weighed


def _by_leaving_out(
    model: SetClassifier, pieces: Pieces, labels: list[Ints], tried: list[Ints]
) -> list[Floats]:
    sizes = np.diff(pieces.offsets)
    weighed = [np.zeros((len(own), size)) for own, size in zip(labels, sizes, strict=True)]
    asked = np.concatenate([own + at for own, at in zip(tried, pieces.offsets, strict=False)])
    whole = model.label_chances(pieces.X)
    for start in range(0, len(asked), _ASKED_AT_ONCE):
        batch = asked[start : start + _ASKED_AT_ONCE]
        with leaving_no_trace():  # These texts will not come again.
            without, rows = model.label_chances(pieces.without(batch)), pieces.rows[batch]
        for row in np.unique(rows).tolist():
            own = np.flatnonzero(rows == row)
            lost = _log_odds(whole[[row]], labels[row]) - _log_odds(without[own], labels[row])
            weighed[row][:, batch[own] - pieces.offsets[row]] = lost.T
    return weighed


def _log_odds(chances: sparse.csr_array, labels: Ints) -> Floats:
    return np.asarray(logit(chances[:, labels].toarray().clip(1e-7)))


def _weightiest(weights: Floats, count: int) -> list[int]:
    best = np.argsort(-weights, kind="stable")[:count]
    return list(best[weights[best] > _LEAST_SHARE * weights.max(initial=0)])
