"""Give each row the reason, if any, why a person should see it whatever its confidence."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Ints
from calibrant.labels.familiarity.looks import Looks
from calibrant.labels.familiarity.ranges import Ranges
from calibrant.labels.familiarity.wording import Wording
from calibrant.labels.features import Preparer
from calibrant.labels.features.photo_cells import shows_something, unreadable
from calibrant.labels.features.preparer import Parts
from calibrant.labels.folds import assign_folds
from calibrant.store import fields, storable
from calibrant.tables.cells import MISSING

BLANK, UNFAMILIAR = "blank", "unfamiliar"

_MOST_ROWS = 50_000
_FOLDS = 10
_FEWEST_ROWS = 40  # With fewer, nothing is known to be rare.
_ENOUGH_GROUPS = 100
# The shares of ordinary rows that each kind of rule may cost.
_LOST_TO_WORDING, _LOST_TO_NEW_WORDS, _LOST_TO_GAPS, _LOST_TO_CATEGORIES = 0.03, 0.05, 0.005, 0.005
_LEAST_ODDNESS = 2.5


@storable("familiarity")
@dataclass
class Familiarity:
    """What the training rows were like. A row's reason does not depend on the other rows.

    `required` columns were all but always filled. `closed` ones all but always held a known
    category, or a known word.
    """

    stored = fields.declare(
        required=fields.list_of(str),
        closed=fields.list_of(str),
        wordings=fields.dict_of(Wording),
        most_odd=fields.number(0),
        ranges=Ranges | None,
        zeros_are_blank=bool,
        looks=fields.dict_of(Looks),
    )

    required: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    wordings: dict[str, Wording] = field(default_factory=dict)
    most_odd: float = np.inf
    ranges: Ranges | None = None
    zeros_are_blank: bool = False
    looks: dict[str, Looks] = field(default_factory=dict)

    @classmethod
    def fit(cls, X: Any, preparer: Preparer, groups: Ints | None = None) -> Self:
        """Learn from a matrix or `Columns`. No row is judged by its own group, or its copies."""
        self, groups = cls(), np.arange(X.shape[0]) if groups is None else groups
        if X.shape[0] > _MOST_ROWS:
            rows = np.random.default_rng(0).permutation(X.shape[0])[:_MOST_ROWS]
            X, groups = X[rows], groups[rows]
        parts, photos = preparer.parts(X), preparer.photos_in(X)
        gaps = _gaps(parts, photos, preparer)
        self.required = _rarely_true(gaps, _LOST_TO_GAPS)
        if not preparer.columns:
            self.zeros_are_blank = _counts_things(parts.numbers)
        if len(groups) < _FEWEST_ROWS:
            return self
        folds = assign_folds(groups, 0, _FOLDS)
        if parts.numbers is not None:
            self.ranges = Ranges.fit(parts.numbers, folds % 5)
        new = {name: _is_new(parts, preparer, name) for name in parts.categories}
        self.closed = _rarely_true(new, _LOST_TO_CATEGORIES)
        if preparer.texts:
            self._fit_wordings(parts.texts, gaps, groups, folds)
        firsts = np.unique(groups, return_index=True)[1]
        for name, column in photos.items():
            rows = firsts if len(firsts) >= _ENOUGH_GROUPS else np.arange(len(groups))
            if len(rows := rows[~gaps[name][rows]]) >= _FEWEST_ROWS:
                self.looks[name] = Looks.fit(column[rows], preparer.photos[name])
        return self

    def reasons(self, X: Any, preparer: Preparer) -> Array:
        """Return `blank`, `missing COLUMN`, `unreadable COLUMN`, `unfamiliar` or ""."""
        parts, photos = preparer.parts(X), preparer.photos_in(X)
        numbers, gaps = parts.numbers, _gaps(parts, photos, preparer)
        reasons = np.full(X.shape[0], "", object)
        if self.ranges and numbers is not None and numbers.shape[1] == self.ranges.width:
            reasons[self.ranges.far_out(numbers)] = UNFAMILIAR
        for name in preparer.categories.keys() & self.closed:
            reasons[_is_new(parts, preparer, name)] = UNFAMILIAR
        for name in preparer.texts.keys() & self.wordings:
            oddness, all_new = self.wordings[name].judge(parts.texts[name])
            odd = (oddness > self.most_odd) | (all_new & (name in self.closed))
            reasons[odd & ~gaps[name]] = UNFAMILIAR
        for name in photos.keys() & self.looks:
            odd = self.looks[name].unlike(photos[name], preparer.photos[name])
            reasons[odd & ~gaps[name]] = UNFAMILIAR
        required = set(self.required)
        for name in reversed([name for name in gaps if name in required]):
            reasons[gaps[name]] = f"missing {name}"
        if len(gaps) == (len(preparer.columns) or X.shape[1]):
            reasons[np.all(list(gaps.values()), axis=0)] = BLANK
        if self.zeros_are_blank and numbers is not None:
            reasons[_filled(numbers) == 0] = BLANK
        for name, column in photos.items():
            reasons[unreadable(column)] = f"unreadable {name}"
        return reasons

    def _fit_wordings(
        self, columns: dict[str, list[str]], gaps: dict[str, Bools], groups: Ints, folds: Ints
    ) -> None:
        # A template that fills half of the file is one kind of row, and says once what is usual.
        firsts = np.unique(groups, return_index=True)[1]
        typical = np.full(len(groups), len(firsts) < _ENOUGH_GROUPS)
        typical[firsts] = True
        oddness, all_new = np.zeros(len(groups)), {}
        for name, column in columns.items():
            self.wordings[name], odd, new = Wording.fit(column, folds, typical)
            oddness, all_new[name] = np.maximum(oddness, odd), (new & ~gaps[name])[typical]
        self.closed += _rarely_true(all_new, _LOST_TO_NEW_WORDS / len(columns) ** 2)
        cut = np.quantile(oddness[typical], 1 - _LOST_TO_WORDING, method="higher")
        self.most_odd = max(_LEAST_ODDNESS, float(cut))


def _gaps(parts: Parts, photos: dict[str, Array], preparer: Preparer) -> dict[str, Bools]:
    """Return where each column is empty. A sparse matrix leaves out zeros, and has no gaps."""
    gaps = {name: ~shows_something(column) for name, column in photos.items()}
    numbers = parts.numbers
    if numbers is not None and not sparse.issparse(numbers):
        names = preparer.numbers or [f"column {at + 1}" for at in range(numbers.shape[1])]
        gaps.update(zip(names, np.isnan(numbers).T, strict=True))
    gaps.update({name: column == "" for name, column in parts.categories.items()})
    for name, texts in parts.texts.items():
        gaps[name] = np.array([text.strip()[:5].lower() in MISSING for text in texts], bool)
    return gaps


def _is_new(parts: Parts, preparer: Preparer, name: str) -> Bools:
    known = {"", *preparer.categories[name]}
    return np.array([value not in known for value in parts.categories[name]], bool)


def _rarely_true(rules: dict[str, Bools], share: float) -> list[str]:
    """Choose rules, the rarest first, while together they hit at most `share` of the rows."""
    chosen: list[str] = []
    hit: Any = False
    for name in sorted(rules, key=lambda name: np.count_nonzero(rules[name])):
        if np.mean(hit := hit | rules[name]) > share:
            break
        chosen.append(name)
    return chosen


def _filled(matrix: Any) -> Ints:
    return np.asarray((matrix != 0).sum(axis=1)).ravel()


def _counts_things(matrix: Any) -> bool:
    """Whether rows are bags of words or the like: mostly zeros, but hardly ever only zeros."""
    filled = _filled(matrix)
    return bool(filled.mean() < matrix.shape[1] / 4 and np.mean(filled == 0) <= _LOST_TO_NEW_WORDS)
