"""The words and cells that rows are made of: their names, their features, and rows without them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from calibrant.arrays import Ints
from calibrant.labels.features.columns import Columns, holds_strings
from calibrant.labels.features.preparer import Preparer
from calibrant.labels.features.text import TextFeatures, word_spans

_SAYS_NOTHING = frozenset(".,;:()[]'\"-/")


class _Piece(NamedTuple):
    name: str
    column: str | int  # A number's place among the numbers, or another column's name.
    word: str | None = None  # In lower case.


class Pieces:
    """Row i has the pieces from `offsets[i]` to `offsets[i + 1]`: distinct words, and other cells.

    `column_names` are those of a matrix.
    """

    def __init__(self, X: Any, preparer: Preparer, column_names: Sequence[str]) -> None:
        self.preparer, self.parts = preparer, preparer.parts(X)
        self.X = preparer.matched(X) if preparer.columns else self.parts.numbers
        self._words = {
            column: [[text[start:stop] for start, stop in word_spans(text)] for text in texts]
            for column, texts in self.parts.texts.items()
        }
        self._number_names = preparer.numbers or column_names
        by_row = [list(self._of_row(row)) for row in range(X.shape[0])]
        self._pieces = [piece for pieces in by_row for piece in pieces]
        self.names = [piece.name for piece in self._pieces]
        self.offsets = np.cumsum([0, *map(len, by_row)])
        self.rows = np.repeat(np.arange(len(by_row)), np.diff(self.offsets))

    def features(self, prepared: Any) -> sparse.csr_array:
        """Return (pieces, features). A feature is split among the pieces that it comes from."""
        prepared, preparer = sparse.csr_array(prepared), self.preparer
        shape = len(self._pieces), prepared.shape[1]
        scaler, starts = preparer.scaler, preparer.starts(shape[1])
        places = {
            column: dict(zip(known, count(starts[column])))
            for column, known in preparer.categories.items()
        }
        cells = np.full(shape[0], -1)
        for at, (_, place, _) in enumerate(self._pieces):
            if isinstance(place, int):
                cells[at] = scaler.targets[place] if scaler else place
            elif place in places:
                cells[at] = places[place].get(self.parts.categories[place][self.rows[at]], -1)
        sources: list[tuple[Ints, Ints]] = [(np.flatnonzero(cells >= 0), cells[cells >= 0])]
        for column, text in preparer.texts.items():
            pieces, found = self._terms(column, text)
            sources.append((pieces, found + starts[column]))
        for column, photos in preparer.photos.items():
            pieces = np.flatnonzero([piece.column == column for piece in self._pieces])
            own = starts[column] + np.arange(len(photos.spreads))
            sources.append((pieces.repeat(len(own)), np.tile(own, len(pieces))))
        pieces, found = map(np.concatenate, zip(*sources, strict=True))
        if not len(pieces):
            return sparse.csr_array(shape)
        rows = self.rows[pieces]
        sharing = sparse.csr_array((np.ones(len(rows)), (rows, found)), shape=prepared.shape)
        values = prepared[rows, found] / sharing[rows, found]
        return sparse.csr_array((values, (pieces, found)), shape=shape)

    def without(self, pieces: Ints) -> Any:
        """Return each piece's row, with that word deleted or that cell made empty."""
        chosen, X = [self._pieces[at] for at in pieces], self.X[self.rows[pieces]]
        # What is missing counts as average, where the model can take that.
        empty = np.nan if self.preparer.scaler else 0
        if not isinstance(X, Columns):
            X = X.astype(float)
            X[np.arange(len(chosen)), [piece.column for piece in chosen]] = empty
            return X
        for at, (name, column, word) in enumerate(chosen):
            cells = X.values[name if isinstance(column, int) else column]
            if not holds_strings(cells):
                cells[at] = empty
            else:
                # A `Photo` must stay one.
                cells[at] = type(cells[at])("") if word is None else _deleted(word, cells[at])
        return X

    def _of_row(self, row: int) -> Iterator[_Piece]:
        numbers, names = self.parts.numbers, self._number_names
        if sparse.issparse(numbers):
            filled = numbers.indices[numbers.indptr[row] : numbers.indptr[row + 1]].tolist()
        else:
            filled = [] if numbers is None else np.flatnonzero(~np.isnan(numbers[row])).tolist()
        yield from (_Piece(names[at], at) for at in filled)
        yield from (_Piece(name, name) for name in (*self.parts.categories, *self.preparer.photos))
        for column, words in self._words.items():
            spelled = {word.casefold(): word for word in reversed(words[row])}
            for word, name in spelled.items():
                if word not in _SAYS_NOTHING:
                    yield _Piece(name, column, word)

    def _terms(self, column: str, text: TextFeatures) -> tuple[Ints, Ints]:
        """Return pairs of a piece and a term that it makes, alone or with a neighbour."""
        words: dict[str, int] = defaultdict(count().__next__)
        pairs: dict[tuple[str, str], int] = defaultdict(count().__next__)
        alone, paired = [], []
        for row, (first, last) in enumerate(pairwise(self.offsets.tolist())):
            own = enumerate(self._pieces[first:last], first)
            places = {piece.word or "": at for at, piece in own if piece.column == column}
            alone += [(at, words[word]) for word, at in places.items()]
            for pair in set(pairwise(map(str.casefold, self._words[column][row]))):
                paired += [(places[word], pairs[pair]) for word in pair if word in places]
        halves = np.array([[words[word] for word in pair] for pair in pairs], int).reshape(-1, 2)
        of_words, of_pairs = text(list(words)) != 0, text(list(map(" ".join, pairs))) != 0
        only_together = of_pairs > of_words[halves[:, 0]] + of_words[halves[:, 1]]
        terms = self._having(alone, len(words)) @ of_words
        pieces, found = (terms + self._having(paired, len(pairs)) @ only_together).nonzero()
        return pieces, found

    def _having(self, entries: list[tuple[int, int]], width: int) -> sparse.csr_array:
        places = np.array(entries, int).reshape(-1, 2).T
        return sparse.csr_array((np.ones(len(entries), bool), places), (len(self._pieces), width))


def _deleted(word: str, text: str) -> str:
    spans = [span for span in word_spans(text) if text[slice(*span)].casefold() == word]
    ends = [0, *(end for span in spans for end in span), len(text)]
    return " ".join(text[start:stop] for start, stop in zip(ends[::2], ends[1::2], strict=True))
