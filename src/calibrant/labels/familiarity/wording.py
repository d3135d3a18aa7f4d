"""How surprising a text's words are, and their order, for a text of its length.

Counts are kept by hash, in tables of fixed size, so the model holds no text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.labels.features.text import words as list_words
from calibrant.store import fields, storable

_LEAD_CHARACTERS = 1500
_CHUNK = 2000
_MOST_WORD_SLOTS, _MOST_PAIR_SLOTS = 1 << 20, 1 << 21
_LEVELS_PER_NAT = 12  # A count is kept as its logarithm, in one byte.
_COUNTS = np.expm1(np.arange(256) / _LEVELS_PER_NAT).astype(np.float32)
# Where texts follow templates, surprise hardly varies. One new name must not look far out.
_LEAST_SPREAD = 1.2
# Order tells more, except where there were too few training rows to learn it.
_WEIGHTS = np.array([0.8, 1.0])


@dataclass
class Words:
    """The hashed words of many texts in a row. `numbers` includes punctuation."""

    hashes: Array
    numbers: Bools
    starts: Ints
    lengths: Ints

    @classmethod
    def of(cls, texts: Sequence[str], characters: int) -> Self:
        bounds, hashes, numbers = list_words([text[:characters] for text in texts], marks=True)
        return cls(hashes, numbers, bounds[:-1], np.diff(bounds))

    def sum_by_text(self, values: Array) -> Floats:
        sums, filled = np.zeros(len(self.lengths)), self.lengths > 0
        sums[filled] = np.add.reduceat(values, self.starts[filled], dtype=float)
        return sums


@storable("wording")
@dataclass
class Wording:
    """Two measures of surprise: at each word alone, and at each word after the one before it.

    Rare words show another subject. Common words in a new order show another kind of text.
    `usual` and `spread` give each measure's mean and deviation as a polynomial in the logarithm
    of the length, which is held between `shortest` and `longest`.
    """

    stored = fields.declare(
        words=fields.array("uint8", "word_slots"),
        pairs=fields.array("uint8", "pair_slots"),
        total=fields.number(1),
        usual=fields.array("float64", 3, 2),
        spread=fields.array("float64", 2, 2),
        weights=fields.array("float64", 2, low=0),
        shortest=fields.number(0, 20),
        longest=fields.number(0, 20),
        characters=fields.integer(1),
        least_spread=fields.number(1e-3, 100),
    )

    words: Array
    pairs: Array
    total: float
    usual: Floats
    spread: Floats
    weights: Floats
    shortest: float
    longest: float
    characters: int = _LEAD_CHARACTERS
    least_spread: float = _LEAST_SPREAD

    def check_stored(self, sizes: fields.Sizes) -> None:
        slots = len(self.words), len(self.pairs)
        fields.require(all(count.bit_count() == 1 for count in slots), "its tables are cut")

    @classmethod
    def fit(cls, texts: Sequence[str], folds: Ints, typical: Bools) -> tuple[Self, Floats, Bools]:
        """Return the model, and what `judge` says of each text without the counts of its fold.

        Only `typical` rows tell what is usual.
        """
        found = Words.of(texts, _LEAD_CHARACTERS)
        fold = np.repeat(folds, found.lengths)
        words, word_counts = _count(found.hashes, fold, 32, _MOST_WORD_SLOTS)
        pairs, pair_counts = _count(_pairs(found), fold, 4, _MOST_PAIR_SLOTS)
        totals = np.maximum(len(fold) - np.bincount(fold)[fold], 1)
        surprise = _surprise(found, word_counts, pair_counts, totals)

        typical = typical & (found.lengths > 0)
        sizes = np.log(found.lengths[typical]) if typical.any() else np.zeros(1)
        sample = surprise[typical] if typical.any() else np.zeros((1, 2))
        shortest, longest = np.quantile(sizes, [0.01, 0.99]).tolist()
        powers = np.vander(sizes.clip(shortest, longest), 3)
        usual = np.linalg.lstsq(powers, sample)[0]
        spread = np.linalg.lstsq(powers[:, 1:], np.abs(sample - powers @ usual))[0]
        self = cls(words, pairs, max(len(fold), 1), usual, spread, _WEIGHTS, shortest, longest)
        return self, self._oddness(surprise, found.lengths), _all_new(found, word_counts)

    def judge(self, texts: Sequence[str]) -> tuple[Floats, Bools]:
        """Return how odd each text is, in deviations, and whether none of its words is known."""
        oddness, all_new = np.zeros(len(texts)), np.zeros(len(texts), bool)
        for start in range(0, len(texts), _CHUNK):
            rows = slice(start, start + _CHUNK)
            found = Words.of(texts[rows], self.characters)
            words = _COUNTS[self.words[_slots(found.hashes, len(self.words))]]
            pairs = _COUNTS[self.pairs[_slots(_pairs(found), len(self.pairs))]]
            surprise = _surprise(found, words, pairs, self.total)
            oddness[rows] = self._oddness(surprise, found.lengths)
            all_new[rows] = _all_new(found, words)
        return oddness, all_new

    def _oddness(self, surprise: Floats, lengths: Ints) -> Floats:
        words = np.maximum(lengths, 1)
        powers = np.vander(np.log(words).clip(self.shortest, self.longest), 3)
        least = self.least_spread / np.sqrt(words[:, None])
        # Written out, since a product of matrices rounds differently for each size of batch.
        usual = (powers[:, :, None] * self.usual).sum(axis=1)
        spread = np.maximum((powers[:, 1:, None] * self.spread).sum(axis=1), least)
        return np.where(lengths > 0, ((surprise - usual) / spread * self.weights).max(axis=1), 0)


def _pairs(found: Words) -> Array:
    return _before(found, found.hashes, 0) * np.uint64(0x9E3779B97F4A7C15) + found.hashes


def _before(found: Words, values: Array, first: float) -> Array:
    """Give each word the value of the word before it in its text."""
    shifted = np.roll(values, 1)
    shifted[found.starts[found.lengths > 0]] = first
    return shifted


def _slots(hashes: Array, size: int) -> Ints:
    return np.asarray((hashes >> np.uint64(16)).view(np.int64) & (size - 1))


def _count(hashes: Array, fold: Ints, room: int, most: int) -> tuple[Array, Floats]:
    """Return a table with `room` slots a term, and each entry's count in the other folds."""
    taken = np.zeros(most, bool)
    taken[_slots(hashes, most)] = True
    size = min(most, 1 << (room * int(taken.sum()) + 4096).bit_length())
    slots = _slots(hashes, size)
    counts = np.bincount(slots, minlength=size)
    others = counts[slots].astype(np.float32)
    for part in range(fold.max(initial=0) + 1):
        own = np.flatnonzero(fold == part)
        others[own] -= np.bincount(slots[own], minlength=size)[slots[own]]
    levels = np.log1p(counts, dtype=np.float32) * _LEVELS_PER_NAT
    return levels.round().clip(0, 255).astype(np.uint8), others


def _surprise(found: Words, words: Floats, pairs: Floats, total: float | Ints) -> Floats:
    """Return the mean negative log chance of each text's words: alone, and as a smoothed bigram."""
    alone = (words + 0.3) / np.float32(total)
    before = _before(found, words, 0)
    # Every text has a start, so a first word is judged alone.
    seen = np.maximum(np.minimum(pairs, before) - 0.75, 0)
    in_order = (seen + (0.3 * before + 10) * alone) / (1.3 * before + 10)
    sums = [found.sum_by_text(-np.log(chance)) for chance in (alone, in_order)]
    return np.asarray(np.column_stack(sums) / np.maximum(found.lengths, 1)[:, None])


def _all_new(found: Words, counts: Floats) -> Bools:
    """A number or a mark says nothing, even one that was seen before."""
    return np.asarray(found.sum_by_text((counts > 0) & ~found.numbers) == 0)
