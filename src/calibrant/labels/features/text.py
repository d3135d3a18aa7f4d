"""Tf-idf features of text in any script. Terms are 64-bit hashes, so a model holds no text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.labels.prefetching import prefetch
from calibrant.labels.sets import scramble
from calibrant.store import fields, storable

MAX_TERMS = 1 << 18

# The kinds of term, kept in a hash's top three bits.
_WORD, _STEM, _PAIR, _LEAD, _LETTERS = range(5)

_UNKNOWN, _SPACE, _IN_WORD, _ALONE = range(4)
_ONE_WORD = re.compile(f"{_IN_WORD}+|{_ALONE}")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_roles = np.zeros(0x110000, np.uint8)
_CHUNK = 2000
_DIRECTORY_BITS = 19


@storable("text-features")
@dataclass
class TextFeatures:
    """Words, stems, word pairs, leading words and runs of letters that occur in two texts."""

    stored = fields.declare(
        terms=fields.array("uint64", "terms", ascending=True, high=(5 << 61) - 1),
        idf=fields.array("float32", "terms", low=1),
        kind_weights=fields.array("float64", 5, low=0),
        stem_letters=fields.integer(1, 1000),
        lead_words=fields.integer(0, 1_000_000),
        spelled_words=fields.integer(0, 1_000_000),
    )

    terms: Array
    idf: Floats
    # The length of each kind's vector.
    kind_weights: Floats = field(default_factory=lambda: np.sqrt([0.4, 0.2, 0.1, 0.1, 0.2]))
    stem_letters: int = 5
    lead_words: int = 16  # A title or a first sentence says more than the same words later on.
    spelled_words: int = 32  # Runs of four letters rescue short texts from typos.

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        self = cls(np.empty(0, np.uint64), np.empty(0, np.float32))
        found = [self._distinct(texts[at : at + _CHUNK]) for at in _chunk_starts(texts)]
        terms, counts = np.unique(np.concatenate(found), return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_TERMS, np.sum(counts > 1))])
        self.terms, self.idf = terms[kept], inverse_frequency(counts[kept], len(texts))
        return self

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return rows of length at most 1."""
        chunks = [self._weigh(texts[at : at + _CHUNK]) for at in _chunk_starts(texts)]
        return chunks[0] if len(chunks) == 1 else sparse.vstack(chunks, format="csr")

    def _weigh(self, texts: Sequence[str]) -> sparse.csr_array:
        cells = _look_up(*self._terms(texts), self.terms, self._directory)
        cells.sort()
        parts = _weigh(cells, len(texts), self._kinds, self.idf, self.kind_weights)
        return sparse.csr_array(parts, shape=(len(texts), len(self.terms)))

    def _terms(self, texts: Sequence[str]) -> tuple[Ints, Array]:
        """Return where each text's terms start, and the terms."""
        limits = (self.stem_letters, self.lead_words, self.spelled_words)
        return _list_terms(*_characters(texts), limits)

    def _distinct(self, texts: Sequence[str]) -> Array:
        """Return each term once for every text that has it."""
        bounds, found = self._terms(texts)
        for start, stop in pairwise(bounds.tolist()):
            found[start:stop].sort()
        is_first = np.ones(len(found) + 1, bool)
        is_first[1:-1] = found[1:] != found[:-1]
        is_first[bounds] = True
        return np.asarray(found[is_first[:-1]])

    @cached_property
    def _directory(self) -> Ints:
        """Where the terms with each value of the leading bits start. Hashes spread them evenly."""
        leading = (self.terms >> np.uint64(64 - _DIRECTORY_BITS)).view(np.int64)
        counts = np.bincount(leading + 1, minlength=(1 << _DIRECTORY_BITS) + 1)
        return counts.cumsum(dtype=np.uint32)

    @cached_property
    def _kinds(self) -> Ints:
        """Where the terms of each kind end."""
        return np.asarray(self._directory[np.arange(1, 6) << (_DIRECTORY_BITS - 3)])


def _chunk_starts(texts: Sequence[str]) -> range:
    return range(0, max(len(texts), 1), _CHUNK)


def inverse_frequency(counts: Ints, rows: int) -> Floats:
    return np.asarray(1 + np.log((1 + rows) / (1 + counts)), np.float32)


def words(texts: Sequence[str], marks: bool = False) -> tuple[Ints, Array, Bools]:
    """Return where each text's words start, their hashes in order, and which are numbers.

    With `marks`, ASCII punctuation is kept, and counts among the numbers.
    """
    return _list_words(*_characters(texts), marks)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return where each word of a text starts and stops. Punctuation counts as words."""
    return [found.span() for found in _ONE_WORD.finditer(text.translate(_role_digits))]


class _RoleDigits(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, str(_role(chr(code))))


_role_digits = _RoleDigits()


def _characters(texts: Sequence[str]) -> tuple[Array, Array, Ints]:
    """Return all texts' characters in a row, each character's role, and where each text starts."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    codes = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), np.uint32)
    for code in np.unique(_unknown(codes, _roles)):
        _roles[code] = _role(chr(code))
    return codes, _roles, np.cumsum([0, *map(len, folded)])


def _role(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return _SPACE
    if category[0] in "LMN" and not unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        return _IN_WORD
    return _ALONE  # Punctuation, emoji, and scripts that do not mark where words end.


@kernel
def _unknown(codes: Array, roles: Array) -> Array:
    return np.array([codes[at] for at in range(len(codes)) if roles[codes[at]] == _UNKNOWN])


@kernel
def _list_terms(
    codes: Array, roles: Array, bounds: Ints, limits: tuple[int, int, int]
) -> tuple[Ints, Array]:
    stem_letters, lead_words, spelled_words = limits
    # No character gives more than four terms, as when it is a word, stem, pair and leading word.
    offsets, terms = np.zeros(len(bounds), np.int64), np.empty(4 * len(codes), np.uint64)
    count = 0
    for text in range(len(bounds) - 1):
        previous, words, stop, end = np.uint64(0), 0, bounds[text], bounds[text + 1]
        while stop < end:
            start, role = stop, roles[codes[stop]]
            stop += 1
            if role == _SPACE:
                continue
            while role == _IN_WORD and stop < end and roles[codes[stop]] == _IN_WORD:
                stop += 1
            cut = min(start + stem_letters, stop)
            stem = _hash(np.uint64(0), codes, start, cut)
            word = _hash(stem, codes, cut, stop)
            count = _add(terms, count, _WORD, word)
            if stop - start >= stem_letters - 1:
                count = _add(terms, count, _STEM, stem)
            if words:
                count = _add(terms, count, _PAIR, scramble(previous) + word)
            if words < lead_words:
                count = _add(terms, count, _LEAD, stem)
            if words < spelled_words and stop - start > 2:
                # The runs at both ends hang over by one, so they are marked by being shorter.
                for at in range(start - 1, stop - 2):
                    run = _hash(np.uint64(0), codes, max(at, start), min(at + 4, stop))
                    count = _add(terms, count, _LETTERS, run + np.uint64(at < start))
            previous, words = word, words + 1
        offsets[text + 1] = count
    return offsets, terms[:count]


@kernel
def _look_up(bounds: Ints, found: Array, terms: Array, directory: Ints) -> Array:
    """Return each known term's text and column, in one number."""
    cells, count, shift = np.empty(len(found), np.uint64), 0, np.uint64(64 - _DIRECTORY_BITS)
    for text in range(len(bounds) - 1):
        for at in range(bounds[text], bounds[text + 1]):
            prefetch(directory, 4 * np.int64(found[min(at + 24, len(found) - 1)] >> shift))
            prefetch(terms, 8 * directory[found[min(at + 12, len(found) - 1)] >> shift])
            term = found[at]
            for column in range(directory[term >> shift], directory[np.int64(term >> shift) + 1]):
                if terms[column] == term:
                    cells[count] = text << 32 | column
                    count += 1
                    break
    return cells[:count]


@kernel
def _weigh(
    cells: Array, rows: int, kinds: Ints, idf: Floats, kind_weights: Floats
) -> tuple[Floats, Ints, Ints]:
    """Turn sorted cells, which repeat as their terms do, into the parts of a sparse matrix."""
    values, columns = np.empty(len(cells), np.float32), np.empty(len(cells), np.int32)
    offsets, at, count = np.zeros(rows + 1, np.int32), 0, 0
    for row in range(rows):
        for kind in range(len(kinds)):
            first, square, end = count, 0.0, np.uint64(row << 32 | kinds[kind])
            while at < len(cells) and cells[at] < end:
                cell, repeats = cells[at], 0
                while at < len(cells) and cells[at] == cell:
                    at, repeats = at + 1, repeats + 1
                column = np.uint32(cell)
                value = idf[column] * (1 + np.log(repeats) if repeats > 1 else 1.0)
                columns[count], values[count] = column, value
                count, square = count + 1, square + value * value
            scale = kind_weights[kind] / np.sqrt(square)
            for entry in range(first, count):
                values[entry] *= scale
        offsets[row + 1] = count
    return values[:count], columns[:count], offsets


@kernel
def _list_words(codes: Array, roles: Array, bounds: Ints, marks: bool) -> tuple[Ints, Array, Bools]:
    offsets, count = np.zeros(len(bounds), np.int64), 0
    hashes, numbers = np.empty(len(codes), np.uint64), np.empty(len(codes), np.bool_)
    for text in range(len(bounds) - 1):
        inside = False
        for code in codes[bounds[text] : bounds[text + 1]]:
            role = roles[code]
            if role == _IN_WORD or (role == _ALONE and (marks or code > 127)):
                if not (inside and role == _IN_WORD):
                    hashes[count], numbers[count] = 0, True
                    count += 1
                hashes[count - 1] = scramble(hashes[count - 1] + code)
                numbers[count - 1] &= ord("0") <= code <= ord("9") or (
                    role == _ALONE and code < 128
                )
            inside = role == _IN_WORD
        offsets[text + 1] = count
    return offsets, hashes[:count].copy(), numbers[:count].copy()


@kernel
def _hash(value: np.uint64, codes: Array, start: int, stop: int) -> np.uint64:
    for at in range(np.uint64(start), np.uint64(stop)):
        value = scramble(value + codes[at])
    return value


@kernel
def _add(terms: Array, count: int, kind: int, value: np.uint64) -> int:
    terms[count] = np.uint64(kind) << np.uint64(61) | scramble(value) >> np.uint64(3)
    return count + 1
