"""Tf-idf features of text in any script. Terms are 64-bit hashes, so a model holds no text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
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
        found = [self._terms(texts[at : at + _CHUNK])[1] for at in range(0, len(texts), _CHUNK)]
        terms, counts = np.unique(np.concatenate(found), return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_TERMS, np.sum(counts > 1))])
        self.terms, self.idf = terms[kept], inverse_frequency(counts[kept], len(texts))
        return self

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return rows of length at most 1."""
        chunks = [
            self._weigh(texts[at : at + _CHUNK]) for at in range(0, max(len(texts), 1), _CHUNK)
        ]
        return chunks[0] if len(chunks) == 1 else sparse.vstack(chunks, format="csr")

    def _weigh(self, texts: Sequence[str]) -> sparse.csr_array:
        bounds, found, counts = self._terms(texts)
        columns = np.searchsorted(self.terms, found)
        known = np.flatnonzero(columns < len(self.terms))
        known = known[self.terms[columns[known]] == found[known]]
        offsets, columns = np.searchsorted(known, bounds), columns[known]
        values = (1 + np.log(counts[known])) * self.idf[columns]
        kinds = (found[known] >> np.uint64(61)).astype(int)
        vectors = (
            np.repeat(np.arange(len(texts)), np.diff(offsets)) * len(self.kind_weights) + kinds
        )
        values *= self.kind_weights[kinds] / np.sqrt(np.bincount(vectors, values**2)[vectors])
        parts = values.astype(np.float32), columns.astype(np.int32), offsets.astype(np.int32)
        return sparse.csr_array(parts, shape=(len(texts), len(self.terms)))

    def _terms(self, texts: Sequence[str]) -> tuple[Ints, Array, Ints]:
        """Return where each text's terms start, its distinct terms in order, and their counts."""
        limits = (self.stem_letters, self.lead_words, self.spelled_words)
        bounds, found = _list_terms(*_characters(texts), limits)
        for start, stop in pairwise(bounds.tolist()):
            found[start:stop].sort()
        is_first = np.ones(len(found) + 1, bool)
        is_first[1:-1] = found[1:] != found[:-1]
        is_first[bounds] = True
        firsts = np.flatnonzero(is_first)
        return np.searchsorted(firsts, bounds), found[firsts[:-1]], np.diff(firsts)


def inverse_frequency(counts: Ints, rows: int) -> Floats:
    return np.asarray(1 + np.log((1 + rows) / (1 + counts)), np.float32)


def words(texts: Sequence[str], marks: bool = False) -> tuple[Ints, Array, Bools]:
    """Return where each text's words start, their hashes in order, and which are numbers.

    With `marks`, ASCII punctuation is kept, and counts among the numbers.
    """
    return _list_words(*_characters(texts), marks)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return where each word of a text starts and stops. Punctuation counts as words."""
    return [found.span() for found in _ONE_WORD.finditer("".join(map(_role_digit, text)))]


@cache
def _role_digit(character: str) -> str:
    return str(_role(character))


def _characters(texts: Sequence[str]) -> tuple[Array, Array, Ints]:
    """Return all texts' characters in a row, each character's role, and where each text starts."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    codes = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), np.uint32)
    for code in np.unique(codes[_roles[codes] == _UNKNOWN]):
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
def _list_terms(
    codes: Array, roles: Array, bounds: Ints, limits: tuple[int, int, int]
) -> tuple[Ints, Array]:
    offsets, terms = np.zeros(len(bounds), np.int64), [np.uint64(0) for _ in range(0)]
    for text in range(len(bounds) - 1):
        _add_terms(terms, codes[bounds[text] : bounds[text + 1]], roles, limits)
        offsets[text + 1] = len(terms)
    return offsets, np.array(terms)


@kernel
def _add_terms(
    terms: list[np.uint64], codes: Array, roles: Array, limits: tuple[int, int, int]
) -> None:
    stem_letters, lead_words, spelled_words = limits
    previous, words, stop = np.uint64(0), 0, 0
    while stop < len(codes):
        start, role = stop, roles[codes[stop]]
        stop += 1
        if role == _SPACE:
            continue
        while role == _IN_WORD and stop < len(codes) and roles[codes[stop]] == _IN_WORD:
            stop += 1
        letters = codes[start:stop]
        word, stem = _hash(letters), _hash(letters[:stem_letters])
        terms.append(_term(_WORD, word))
        if len(letters) >= stem_letters - 1:
            terms.append(_term(_STEM, stem))
        if words:
            terms.append(_term(_PAIR, scramble(previous) + word))
        if words < lead_words:
            terms.append(_term(_LEAD, stem))
        if words < spelled_words and len(letters) > 2:
            # The runs at both ends hang over by one, so they are marked by being shorter.
            for at in range(-1, len(letters) - 2):
                run = _hash(letters[max(at, 0) : at + 4]) + np.uint64(at < 0)
                terms.append(_term(_LETTERS, run))
        previous, words = word, words + 1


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
def _hash(letters: Array) -> np.uint64:
    value = np.uint64(0)
    for code in letters:
        value = scramble(value + code)
    return value


@kernel
def _term(kind: int, value: np.uint64) -> np.uint64:
    return np.uint64(kind) << np.uint64(61) | scramble(value) >> np.uint64(3)
