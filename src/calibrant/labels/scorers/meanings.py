"""What a frozen encoder knows of a label with few rows: from its name, and from single words."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Floats
from calibrant.labels.features import Preparer
from calibrant.labels.scorers.embedded import EmbeddedScorer, joined_texts, reading_order
from calibrant.labels.scorers.experts import Lesson, Trained
from calibrant.labels.scorers.linear import LinearScorer
from calibrant.labels.sets import Sets
from calibrant.pretrained.encoder import Encoder
from calibrant.store import fields, storable

_MOST_ROWS_FOR_WORDS = 3000  # With more, the word models have met the words that matter.
_MOST_CELLS = 200_000_000
_WORD = re.compile(r"[^\W\d_]{3,30}")
_JOINTS = re.compile(r"[-_]+|(?<=[a-z])(?=[A-Z])")


@storable("word-matcher")
@dataclass
class WordMatcher(EmbeddedScorer):
    """Scores a label by the text's words that point most nearly its way, seen in training or not.

    In the embedding of a whole text, the one word that tells is drowned by the others. Here the
    `head` has each label's direction, and words are embedded alone and taken from their `centre`.
    """

    stored = fields.declare(
        head=fields.nested(LinearScorer, "labels", "features"),
        centre=fields.array("float32", "features"),
        slope=float,
        sharpness=fields.integer(1, 16),
        most_words=fields.integer(1),
    )

    centre: Floats
    slope: float = 1.0
    sharpness: int = 8
    most_words: int = 200

    def __call__(self, X: Any, preparer: Preparer) -> Floats:
        present, words = _words(self.texts(X, preparer), self.most_words)
        return self.scores(present, self.embed(words))

    def scores(self, present: sparse.csr_array, words: Floats) -> Floats:
        """Take a soft maximum of the cosines of each row's words."""
        cosines = _unit(words - self.centre) @ self.head.weights
        total = present @ np.maximum(cosines, 0) ** self.sharpness
        return np.asarray(self.slope * np.log(total + np.float32(1e-6)) + self.head.intercepts)


def train_meanings(encoder: Encoder, lesson: Lesson) -> list[Trained]:
    """Return the experts that suit so many rows. They score every row out of fold."""
    Y, columns = lesson.Y, reading_order(lesson.X, lesson.preparer)
    if Y.shape[0] * Y.shape[1] > _MOST_CELLS:
        return []
    texts = joined_texts(lesson.X, lesson.preparer, columns)
    rows = encoder.embed(texts)
    names = encoder.embed([_JOINTS.sub(" ", str(name)) for name in lesson.label_names])
    folds = [lesson.folds == fold for fold in np.unique(lesson.folds)]
    trained = [_by_names(encoder, columns, rows, names, Y, folds)]
    if len(texts) < _MOST_ROWS_FOR_WORDS:
        present, words = _words(texts, WordMatcher.most_words)
        if words:
            found = present, encoder.embed(words)
            trained.append(_by_words(encoder, columns, rows, names, Y, folds, *found))
    return trained


def _by_names(
    encoder: Encoder, columns: list[str], rows: Floats, names: Floats, Y: Sets, folds: list[Any]
) -> Trained:
    """A label's log-odds rise by one for each usual deviation of the cosine with its name."""
    cosines = rows @ names.T
    usual = cosines.mean(axis=0)
    slope = 1 / max(float((cosines - usual).std()), 1e-3)
    log_odds = slope * (cosines - usual)
    for held_out in folds:
        log_odds[held_out] += _base_rates(Y[~held_out])
    head = LinearScorer(np.ascontiguousarray(slope * names.T), _base_rates(Y) - slope * usual)
    return Trained(EmbeddedScorer(encoder, columns, head), log_odds)


def _by_words(
    encoder: Encoder,
    columns: list[str],
    rows: Floats,
    names: Floats,
    Y: Sets,
    folds: list[Any],
    present: sparse.csr_array,
    words: Floats,
) -> Trained:
    def fit(fitted: Any) -> WordMatcher:
        # A name counts as one more row. Codes are all alike, so centring leaves little of them.
        sums = Y[fitted].T @ (rows[fitted] - rows[fitted].mean(axis=0)) + names - names.mean(axis=0)
        head = LinearScorer(np.ascontiguousarray(_unit(sums).T), np.zeros(len(names), np.float32))
        matcher = WordMatcher(encoder, columns, head, words.mean(axis=0))
        scores = matcher.scores(present[fitted], words)
        usual = scores.mean(axis=0)
        matcher.slope = 1 / max(float((scores - usual).std()), 1e-3)
        head.intercepts = _base_rates(Y[fitted]) - matcher.slope * usual
        return matcher

    log_odds = np.empty(Y.shape, np.float32)
    for held_out in folds:
        log_odds[held_out] = fit(~held_out).scores(present[held_out], words)
    return Trained(fit(slice(None)), log_odds)


def _words(texts: list[str], most: int) -> tuple[sparse.csr_array, list[str]]:
    """Return which of the words each text has, and the words."""
    places: dict[str, int] = {}
    ends, found = [0], []
    for text in texts:
        own = dict.fromkeys(word[0].lower() for word in islice(_WORD.finditer(text), most))
        found += [places.setdefault(word, len(places)) for word in own]
        ends.append(len(found))
    entries = np.ones(len(found), np.float32), np.array(found, int), ends
    return sparse.csr_array(entries, shape=(len(texts), len(places))), list(places)


def _base_rates(Y: Sets) -> Floats:
    return np.asarray(logit((Y.sum(axis=0, dtype=int) + 0.5) / (Y.shape[0] + 1)), np.float32)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6), "f")
