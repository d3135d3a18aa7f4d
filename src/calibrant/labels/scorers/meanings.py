"""What a frozen encoder knows of a label with few rows: from its name, its words and its rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Bools, Floats, Ints
from calibrant.labels.features import Preparer
from calibrant.labels.scorers.embedded import EmbeddedScorer, joined_texts, reading_order
from calibrant.labels.scorers.experts import Expert, Lesson, Trained
from calibrant.labels.scorers.linear import LinearScorer
from calibrant.labels.sets import Sets, label_shares
from calibrant.labels.threads import single_threaded_blas
from calibrant.pretrained.encoder import Encoder
from calibrant.store import fields, storable

_FEW_ROWS = 3000  # With more, the word models have met the words that matter.
_MOST_CELLS, _MOST_KERNEL_WEIGHTS = 200_000_000, 2_000_000
_SHRINKAGE = 6  # times the mean variance is added to the rows' covariance
_KERNEL_PENALTY = 0.5
_WORD = re.compile(r"[^\W\d_]{3,30}")
_JOINTS = re.compile(r"[-_]+|(?<=[a-z])(?=[A-Z])")

# From the rows to learn from: an expert, and its log-odds for any of the lesson's rows.
type _Fit = Callable[[Bools], tuple[Expert, Callable[[Bools], Floats]]]


@storable("word-matcher")
@dataclass
class WordMatcher(EmbeddedScorer):
    """Scores a label by the text's words that point most nearly its way, seen in training or not.

    In the embedding of a whole text, the one word that tells is drowned by the others. Here the
    `head` has each label's direction, and words are embedded alone and taken from their `centre`.
    `damping` shrinks the directions in which all words vary most.

    Only the opening words are read. Later ones gained nothing, and each new word costs time.
    """

    stored = fields.declare(
        head=fields.nested(LinearScorer, "labels", features="width"),
        centre=fields.array("float32", "width"),
        damping=fields.array("float32", "width", "width"),
        slope=float,
        sharpness=fields.integer(1, 16),
        most_words=fields.integer(1),
        half_weight_at=fields.integer(1),
    )

    centre: Floats
    damping: Floats
    slope: float = 1.0
    sharpness: int = 8
    most_words: int = 40
    half_weight_at: int = 10

    def __call__(self, X: Any, preparer: Preparer) -> Floats:
        weights, words = _words(self.texts(X, preparer), self.most_words, self.half_weight_at)
        return self.scores(weights, self.directions(self.embed(words)))

    def of_words(self, words: list[str], labels: Ints) -> Floats:
        directions = self.directions(self.embed([word.lower() for word in words]))
        return np.asarray(self.head.weights[:, labels].T @ directions.T)

    def directions(self, words: Floats) -> Floats:
        return _unit((words - self.centre) @ self.damping)

    def scores(self, weights: sparse.csr_array, directions: Floats) -> Floats:
        """Take a soft maximum of the cosines of each row's words."""
        total = weights @ np.maximum(directions @ self.head.weights, 0) ** self.sharpness
        return np.asarray(self.slope * np.log(total + np.float32(1e-7)) + self.head.intercepts)


@storable("row-matcher")
@dataclass
class RowMatcher(EmbeddedScorer):
    """Kernel ridge regression: the `head` weighs a text's likeness to each training row."""

    stored = fields.declare(
        head=fields.nested(LinearScorer, "labels", features="known"),
        centre=fields.array("float32", "width"),
        known=fields.array("float32", "known", "width"),
        sharpness=fields.number(0, 16),
    )

    centre: Floats
    known: Floats
    sharpness: float = 2.0

    def __call__(self, X: Any, preparer: Preparer) -> Floats:
        return self.head(self.likeness(self.embed(self.texts(X, preparer))))

    def likeness(self, rows: Floats) -> Floats:
        return np.asarray(np.exp(self.sharpness * (_unit(rows - self.centre) @ self.known.T - 1)))

    @property
    def width(self) -> int:
        return len(self.centre)


class _Embedded(NamedTuple):
    """A lesson as the encoder sees it."""

    encoder: Encoder
    columns: list[str]
    rows: Floats
    names: Floats
    Y: Sets


def train_meanings(encoder: Encoder, lesson: Lesson) -> list[Trained]:
    """Return the experts that suit so many rows. They score every row out of fold."""
    Y, columns = lesson.Y, reading_order(lesson.X, lesson.preparer)
    if (cells := Y.shape[0] * Y.shape[1]) > _MOST_CELLS:
        return []
    texts = joined_texts(lesson.X, lesson.preparer, columns)
    names = [_JOINTS.sub(" ", str(name)) for name in lesson.label_names]
    seen = _Embedded(encoder, columns, encoder.embed(texts), encoder.embed(names), Y)
    fits = [_by_names(seen)]
    if len(texts) < _FEW_ROWS:
        weights, words = _words(texts, WordMatcher.most_words, WordMatcher.half_weight_at)
        if words:
            fits.append(_by_words(seen, weights, encoder.embed(words)))
        if cells <= _MOST_KERNEL_WEIGHTS:
            fits.append(_by_rows(seen))
    with single_threaded_blas():
        return [_out_of_fold(fit, lesson.folds, Y.shape[1]) for fit in fits]


def _out_of_fold(fit: _Fit, folds: Ints, labels: int) -> Trained:
    log_odds = np.empty((len(folds), labels), np.float32)
    for fold in np.unique(folds):
        _, score = fit(folds != fold)
        log_odds[folds == fold] = score(folds == fold)
    return Trained(fit(np.ones(len(folds), bool))[0], log_odds)


def _by_names(seen: _Embedded) -> _Fit:
    slope, shifts = _standardising(seen.rows @ seen.names.T)
    weights = np.ascontiguousarray(slope * seen.names.T)

    def fit(fitted: Bools) -> tuple[Expert, Callable[[Bools], Floats]]:
        head = LinearScorer(weights, logit(_shares(seen.Y[fitted])) + shifts)
        return EmbeddedScorer(seen.encoder, seen.columns, head), lambda at: head(seen.rows[at])

    return fit


def _by_words(seen: _Embedded, weights: sparse.csr_array, words: Floats) -> _Fit:
    centre = words.mean(axis=0)
    with single_threaded_blas():
        centred = _unit(words - centre)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        damping = axes / np.sqrt(variances + variances.mean() + np.float32(1e-6))
        directions = _unit(centred @ damping)

    def fit(fitted: Bools) -> tuple[Expert, Callable[[Bools], Floats]]:
        rows, Y = seen.rows[fitted] - seen.rows[fitted].mean(axis=0), seen.Y[fitted]
        # A name counts as one more row. Codes are all alike, so centring leaves little of them.
        sums, scatter = Y.T @ rows + seen.names - seen.names.mean(axis=0), rows.T @ rows
        scatter[np.diag_indices_from(scatter)] += _SHRINKAGE * scatter.diagonal().mean() + 1e-6
        labels = _unit(sums @ np.linalg.solve(scatter, damping))
        head = LinearScorer(np.ascontiguousarray(labels.T), np.zeros(len(labels), np.float32))
        matcher = WordMatcher(seen.encoder, seen.columns, head, centre, damping)
        matcher.slope, shifts = _standardising(matcher.scores(weights[fitted], directions))
        head.intercepts = logit(_shares(Y)) + shifts
        return matcher, lambda at: matcher.scores(weights[at], directions)

    return fit


def _by_rows(seen: _Embedded) -> _Fit:
    def fit(fitted: Bools) -> tuple[Expert, Callable[[Bools], Floats]]:
        rows, Y = seen.rows[fitted], seen.Y[fitted].toarray().astype(np.float32)
        centre, shares = rows.mean(axis=0), _shares(seen.Y[fitted])
        head = LinearScorer(np.zeros_like(Y), logit(shares))
        matcher = RowMatcher(seen.encoder, seen.columns, head, centre, _unit(rows - centre))
        kernel = matcher.likeness(rows) + _KERNEL_PENALTY * np.eye(len(rows), dtype=np.float32)
        # A third of a label's own deviation is worth about one in log-odds.
        targets = 3 * (Y - Y.mean(axis=0)) / np.sqrt(shares * (1 - shares))
        head.weights = np.linalg.solve(kernel, targets)
        return matcher, lambda at: head(matcher.likeness(seen.rows[at]))

    return fit


def _words(texts: list[str], most: int, half_weight_at: int) -> tuple[sparse.csr_array, list[str]]:
    """Return each word's weight in each text, which falls with its place, and the words."""
    columns: dict[str, int] = {}
    ends, found = [0], []
    for text in texts:
        own = dict.fromkeys(word[0].lower() for word in islice(_WORD.finditer(text), most))
        found += [columns.setdefault(word, len(columns)) for word in own]
        ends.append(len(found))
    places = np.arange(len(found)) - np.repeat(ends[:-1], np.diff(ends))
    weights = (half_weight_at / (half_weight_at + places)).astype(np.float32)
    entries = weights, np.array(found, int), ends
    return sparse.csr_array(entries, shape=(len(texts), len(columns))), list(columns)


def _standardising(scores: Floats) -> tuple[float, Floats]:
    """Return the slope and the labels' shifts that give scores a mean of 0 and a deviation of 1."""
    usual = scores.mean(axis=0)
    slope = 1 / max(float((scores - usual).std()), 1e-3)
    return slope, -slope * usual


def _shares(Y: Sets) -> Floats:
    return label_shares(Y).astype(np.float32)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6), "f")
