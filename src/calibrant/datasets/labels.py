"""Synthetic tagged documents, whose true probabilities are known.

A document draws its label set from a long-tailed list, then each word either from a common
background or from one of its labels. Bayes' rule over that list gives the exact chance of any set.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import softmax

from calibrant.arrays import Floats, Ints
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.features import Columns
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.sets import SetCounts, Sets, as_sets, keys, sizes

_TOPICS = (
    "billing delivery refund login damage warranty invoice praise privacy outage upgrade fraud"
)
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS_PER_LABEL = 30
_TOPICAL_SHARE = 0.3


@dataclass
class _World:
    sets: SetCounts
    background: Floats  # (words,)
    vocabularies: Ints  # (labels, _WORDS_PER_LABEL)


def make_documents(
    rows: int,
    seed: int = 0,
    *,
    labels: int = 12,
    words: int = 600,
    length: int = 30,
    text: bool = True,
) -> Dataset:
    """Return documents of about `length` made-up words, as text or else as a matrix of counts.

    Every seed draws from the same world, so one serves for training and another for testing.
    """
    world, random = _world(labels, words), np.random.default_rng(seed)
    counts = world.sets.counts
    Y = world.sets.sets[random.choice(len(counts), rows, p=counts / counts.sum())]
    lengths = random.integers(length // 3, 2 * length - length // 3 + 1, rows)
    row = np.repeat(np.arange(rows), lengths)
    label = Y.indices[Y.indptr[row] + random.integers(sizes(Y)[row])]
    topical = world.vocabularies[label, random.integers(_WORDS_PER_LABEL, size=len(row))]
    common = random.choice(words, len(row), p=world.background)
    drawn = np.where(random.random(len(row)) < _TOPICAL_SHARE, topical, common)

    names = _TOPICS.split()[:labels]
    names += [f"topic{number}" for number in range(len(names), labels)]
    ids = np.arange(1, rows + 1)
    if not text:
        X = as_rows(sparse.csr_array((np.ones(len(row)), (row, drawn)), shape=(rows, words)))
        return Dataset(X, Y, ids, Layout(names, words))
    spelled = np.array([_spell(word) for word in range(words)])[drawn]
    texts = np.array([" ".join(part) for part in np.split(spelled, lengths.cumsum()[:-1])], object)
    return Dataset(Columns({"text": texts}), Y, ids, Layout(names, 1, ["text"], []))


def true_set_probabilities(counts: sparse.csr_array, sets: Sets) -> Floats:
    """Return the exact chance of each row's set, for the counts of `make_documents(text=False)`."""
    world = _world(sets.shape[1], counts.shape[1])
    topics = np.stack([np.bincount(own, minlength=counts.shape[1]) for own in world.vocabularies])
    known = world.sets.sets
    topical = known @ topics / (_WORDS_PER_LABEL * sizes(known)[:, None])
    word_chances = _TOPICAL_SHARE * topical + (1 - _TOPICAL_SHARE) * world.background
    chances = softmax(counts @ np.log(word_chances).T + np.log(world.sets.counts), axis=1)
    position = world.sets.find(keys(sets))
    return np.where(position >= 0, chances[np.arange(len(chances)), position], 0)


@cache
def _world(labels: int, words: int) -> _World:
    random, draws = np.random.default_rng([labels, words]), 25 * labels
    first = random.choice(labels, draws, p=_zipf(labels))
    friends = random.integers(labels, size=(labels, 2))
    indicators = np.zeros((draws, labels), bool)
    indicators[np.arange(draws), first] = True
    for friend, chance in zip(friends[first].T, (0.5, 0.15), strict=True):
        indicators[np.arange(draws), friend] |= random.random(draws) < chance
    vocabularies = random.integers(min(words, 25 * labels), size=(labels, _WORDS_PER_LABEL))
    return _World(SetCounts.of(as_sets(indicators)), _zipf(words), vocabularies)


def _zipf(count: int) -> Floats:
    weights = 1 / np.arange(3, count + 3)
    return weights / np.sum(weights)


def _spell(word: int) -> str:
    rest, last = divmod(word, len(_SYLLABLES))
    return (_spell(rest - 1) if rest else "") + _SYLLABLES[last]
