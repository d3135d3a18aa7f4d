"""The words and cells that rows are made of: their names, their features, and rows without them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Ints
from calibrant.labels.features.columns import Columns, holds_strings
from calibrant.labels.features.preparer import Preparer
from calibrant.labels.features.text import TextFeatures, word_spans

_SAYS_NOTHING = frozenset(".,;:()[]'\"-/")


class _Words(NamedTuple):
    """The words of a column's texts, in a row. Each is known by its place in `distinct`."""

    distinct: list[str]  # In lower case.
    rows: Ints
    numbers: Ints
    pieces: Ints  # Counted within the column, or -1 for a word that says nothing.
    piece_rows: Ints
    piece_names: Array

    @classmethod
    def of(cls, texts: Sequence[str]) -> _Words:
        by_row = [[text[start:stop] for start, stop in word_spans(text)] for text in texts]
        spelled = np.array(list(chain.from_iterable(by_row)), object)
        rows = np.arange(len(texts)).repeat(list(map(len, by_row)))
        distinct, numbers = _numbered(map(str.casefold, spelled))
        telling = np.array([word not in _SAYS_NOTHING for word in distinct], bool)[numbers]
        keys, pieces = (rows * len(distinct) + numbers)[telling], np.full(len(rows), -1)
        _, first, pieces[telling] = np.unique(keys, return_index=True, return_inverse=True)
        return cls(distinct, rows, numbers, pieces, rows[telling][first], spelled[telling][first])

    def terms(self, text: TextFeatures) -> tuple[Ints, Ints]:
        """Return pairs of a piece and a term that it makes, alone or with a neighbour."""
        words, left = self.distinct, np.flatnonzero(self.rows[1:] == self.rows[:-1])
        keys = self.numbers[left] * len(words) + self.numbers[left + 1]
        keys, pairs = np.unique(keys, return_inverse=True)
        firsts, seconds = np.divmod(keys, max(len(words), 1))
        joined = [f"{words[a]} {words[b]}" for a, b in np.column_stack([firsts, seconds]).tolist()]
        of_words = text(words) != 0
        only_together = (text(joined) != 0) > of_words[firsts] + of_words[seconds]
        alone = self._having(self.pieces, self.numbers, len(words))
        paired = self._having(self.pieces[np.r_[left, left + 1]], np.tile(pairs, 2), len(keys))
        pieces, found = (alone @ of_words + paired @ only_together).nonzero()
        return pieces, found

    def _having(self, pieces: Ints, things: Ints, width: int) -> sparse.csr_array:
        places = pieces[pieces >= 0], things[pieces >= 0]
        shape = len(self.piece_rows), width
        return sparse.csr_array((np.ones(len(places[0]), bool), places), shape)


class Pieces:
    """Row i has the pieces from `offsets[i]` to `offsets[i + 1]`: distinct words, and other cells.

    `column_names` are those of a matrix.
    """

    def __init__(self, X: Any, preparer: Preparer, column_names: Sequence[str]) -> None:
        self.preparer, self.parts = preparer, preparer.parts(X)
        self.X = preparer.matched(X) if preparer.columns else self.parts.numbers
        self._words = {column: _Words.of(texts) for column, texts in self.parts.texts.items()}
        numbers = [] if self.parts.numbers is None else preparer.numbers or list(column_names)
        whole = [*self.parts.categories, *preparer.photos]
        self._column_names, self._numbers = [*numbers, *whole, *self._words], len(numbers)
        rows, columns = _filled(self.parts.numbers)
        rows = np.r_[rows, np.tile(np.arange(X.shape[0]), len(whole))]
        columns = np.r_[columns, len(numbers) + np.arange(len(whole)).repeat(X.shape[0])]
        names = np.array(self._column_names, object)[columns]
        for column, words in enumerate(self._words.values(), len(numbers) + len(whole)):
            rows, names = np.r_[rows, words.piece_rows], np.r_[names, words.piece_names]
            columns = np.r_[columns, np.full(len(words.piece_rows), column)]
        order = np.argsort(rows, kind="stable")
        self.rows, self._columns, self.names = rows[order], columns[order], names[order].tolist()
        self.offsets = np.searchsorted(self.rows, np.arange(X.shape[0] + 1))

    def features(self, prepared: Any) -> sparse.csr_array:
        """Return (pieces, features). A feature is split among the pieces that it comes from."""
        prepared, preparer = sparse.csr_array(prepared), self.preparer
        shape, starts = (len(self.rows), prepared.shape[1]), preparer.starts(prepared.shape[1])
        pieces: Ints = np.flatnonzero(self._columns < self._numbers)
        places = self._columns[pieces]
        sources = [(pieces, preparer.scaler.targets[places] if preparer.scaler else places)]
        for column, known in preparer.categories.items():
            place = dict(zip(known, count(starts[column])))
            cells = self.parts.categories[column]
            sources.append((self._in(column), np.array([place.get(cell, -1) for cell in cells])))
        for column, text in preparer.texts.items():
            pieces, found = self._words[column].terms(text)
            sources.append((self._in(column)[pieces], found + starts[column]))
        for column, photos in preparer.photos.items():
            pieces, own = self._in(column), starts[column] + np.arange(len(photos.spreads))
            sources.append((pieces.repeat(len(own)), np.tile(own, len(pieces))))
        pieces, found = map(np.concatenate, zip(*sources, strict=True))
        pieces, found = pieces[found >= 0], found[found >= 0]
        if not len(pieces):
            return sparse.csr_array(shape)
        rows = self.rows[pieces]
        sharing = sparse.csr_array((np.ones(len(rows)), (rows, found)), shape=prepared.shape)
        values = prepared[rows, found] / sharing[rows, found]
        return sparse.csr_array((values, (pieces, found)), shape=shape)

    def without(self, pieces: Ints) -> Any:
        """Return each piece's row, with that word deleted or that cell made empty."""
        X = self.X[self.rows[pieces]]
        # What is missing counts as average, where the model can take that.
        empty = np.nan if self.preparer.scaler else 0
        if not isinstance(X, Columns):
            X = X.astype(float)
            X[np.arange(len(pieces)), self._columns[pieces]] = empty
            return X
        for at, piece in enumerate(pieces.tolist()):
            cells = X.values[column := self._column_names[self._columns[piece]]]
            if not holds_strings(cells):
                cells[at] = empty
            elif column in self._words:
                cells[at] = _deleted(self.names[piece].casefold(), cells[at])
            else:
                cells[at] = type(cells[at])("")  # A `Photo` must stay one.
        return X

    def _in(self, column: str) -> Ints:
        """Return the column's pieces, in the order of their rows."""
        return np.flatnonzero(self._columns == self._column_names.index(column))


def _numbered(words: Iterable[str]) -> tuple[list[str], Ints]:
    """Return the distinct words, and each word's place among them."""
    places: dict[str, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(places.__getitem__, words), np.int64)
    return list(places), numbers


def _filled(numbers: Any) -> tuple[Ints, Ints]:
    """Return the rows and columns of the cells that hold something."""
    if sparse.issparse(numbers):
        rows, columns = numbers.tocoo().coords
    else:
        rows, columns = np.nonzero(~np.isnan(np.zeros((0, 0)) if numbers is None else numbers))
    return rows, columns


def _deleted(word: str, text: str) -> str:
    spans = [span for span in word_spans(text) if text[slice(*span)].casefold() == word]
    ends = [0, *(end for span in spans for end in span), len(text)]
    return " ".join(text[start:stop] for start, stop in zip(ends[::2], ends[1::2], strict=True))
