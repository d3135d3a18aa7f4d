"""Decide what each column is, and join the features of all columns."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats
from calibrant.errors import DataError, SettingError
from calibrant.labels.features.columns import Columns, holds_strings
from calibrant.labels.features.photo_cells import holds_photos, photo_column, unreadable
from calibrant.labels.features.photos import PhotoBackbone, PhotoFeatures
from calibrant.labels.features.roles import non_features
from calibrant.labels.features.scaling import Scaler
from calibrant.labels.features.text import TextFeatures
from calibrant.pretrained.encoder import Encoder
from calibrant.store import fields, storable
from calibrant.tables.cells import clean_name

_MAX_CATEGORY_LENGTH = 60


class Parts(NamedTuple):
    numbers: Any
    categories: dict[str, Array]
    texts: dict[str, list[str]]


@storable("preparer")
@dataclass
class Preparer:
    """Gives float32 CSR rows of about unit length. Columns are found by name, in any order."""

    stored = fields.declare(
        numbers=fields.list_of(str),
        categories=fields.dict_of(fields.list_of(str)),
        texts=fields.dict_of(TextFeatures),
        encoder=Encoder | None,
        scaler=Scaler | None,
        category_weight=fields.number(0, 1),
        photos=fields.dict_of(PhotoFeatures),
    )

    numbers: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    texts: dict[str, TextFeatures] = field(default_factory=dict)
    encoder: Encoder | None = None
    scaler: Scaler | None = None
    category_weight: float = 0.4
    photos: dict[str, PhotoFeatures] = field(default_factory=dict)

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(len(set(self.columns)) == len(self.columns), "its columns repeat")
        if self.scaler and self.columns:
            fits = len(self.scaler.targets) == len(self.numbers)
            fields.require(fits, "its scaler is for other columns")
        # An encoder's width is known only once it is loaded, and a bare matrix's not here.
        if not self.encoder and (self.scaler or self.columns):
            sizes.match("features", sum(self._widths().values(), self._number_width))

    @classmethod
    def fit(
        cls,
        X: Any,
        scale: bool = True,
        encoder: str | None = None,
        label_names: Collection[object] = (),
        backbone: str | None = None,
        words: bool = True,
    ) -> Self:
        """Learn from a matrix or `Columns`.

        Without `scale`, numbers stay as they are. Without `words`, texts get no features.
        """
        self = cls()
        if isinstance(X, Columns):
            left_out = non_features(X, label_names)
            for name, column in X.without(left_out).values.items():
                match kind_of(column, name in X.texts):
                    case "photos":
                        network = PhotoBackbone.named(backbone or X.backbone)
                        self.photos[name] = PhotoFeatures.fit(column, network)
                    case "numbers":
                        self.numbers.append(name)
                    case "categories":
                        self.categories[name] = _categories(column)
                    case _:
                        self.texts[name] = TextFeatures.fit(_as_text(column) if words else [])
            if not self.columns:
                found = "; ".join(f"{name!r} is {role}" for name, role in left_out.items())
                raise DataError(f"There is nothing to learn from: {found}.")
            X = self._numbers(X) if self.numbers else None
        if encoder and not self.texts:
            raise SettingError("An encoder needs a text column, and there is none. Leave it out.")
        if backbone and not self.photos:
            raise SettingError("A backbone needs a column of photos, and there is none.")
        self.encoder = Encoder.named(encoder) if encoder else None
        if scale and X is not None:
            self.scaler = Scaler.fit(X)
        return self

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *self.categories, *self.texts, *self.photos]

    @property
    def backbone(self) -> PhotoBackbone | None:
        """All columns of photos have the same."""
        return next((photos.backbone for photos in self.photos.values()), None)

    def starts(self, width: int) -> dict[str, int]:
        """Return where the features of each column that is no number start, of `width` in all."""
        widths = self._widths()
        # An encoder's embedding follows each text's terms.
        embedded = (width - sum(widths.values(), self._number_width)) // max(len(self.texts), 1)
        steps = (size + embedded * (name in self.texts) for name, size in widths.items())
        return dict(zip(widths, accumulate(steps, initial=self._number_width), strict=False))

    def fingerprints(self) -> dict[str, str]:
        """Return a digest of each pretrained network as it is now, for a promise to depend on."""
        networks = {"the encoder's weights": self.encoder, "the backbone's weights": self.backbone}
        return {name: n.current_fingerprint() for name, n in networks.items() if n}

    def matched(self, X: Any) -> Any:
        """Return X with the columns that are learned from, and with photos in place of paths."""
        if not isinstance(X, Columns):
            if self.categories or self.texts or self.photos:
                raise DataError(f"X is a matrix, but the model needs the columns {self.columns}.")
            return X
        if len(self.columns) == len(X.values) == 1 and X.values.keys() & {"text", "image"}:
            (column,) = X.values.values()  # A plain list has no name of its own.
            if self.photos or "text" in X.values:
                X = Columns({self.columns[0]: column})
        if absent := [name for name in self.columns if name not in X.values]:
            raise DataError(f"X lacks the columns {absent}, which the model was trained with.")
        paths = [name for name in self.photos if not holds_photos(X.values[name])]
        return replace(X, values=X.values | {name: photo_column(X.values[name]) for name in paths})

    def photos_in(self, X: Any) -> dict[str, Array]:
        """Return the columns of photos that are learned from."""
        X = self.matched(X)
        return {name: X.values[name] for name in self.photos}

    def unreadable(self, X: Any) -> Bools:
        """Return which rows name a photo that is absent or damaged."""
        found = np.zeros(X.shape[0], bool)
        for column in self.photos_in(X).values():
            found |= unreadable(column)
        return found

    def parts(self, X: Any) -> Parts:
        """Return the other columns that are learned from, by kind. A matrix is all numbers."""
        if not isinstance(X := self.matched(X), Columns):
            return Parts(X, {}, {})
        if not self.columns:
            return Parts(np.column_stack(list(X.values.values())).astype(float), {}, {})
        return Parts(
            self._numbers(X) if self.numbers else None,
            {name: _as_categories(X.values[name]) for name in self.categories},
            {name: _as_text(X.values[name]) for name in self.texts},
        )

    def __call__(self, X: Any) -> Any:
        parts = self.parts(X)
        blocks = [] if parts.numbers is None else [self._scaled(parts.numbers)]
        blocks += [
            _one_hot(parts.categories[name], known, self.category_weight)
            for name, known in self.categories.items()
        ]
        for name, features in self.texts.items():
            texts = parts.texts[name]
            blocks.append(features(texts))
            if self.encoder:
                blocks.append(self.encoder.embed(texts))
        for name, column in self.photos_in(X).items():
            blocks.append(sparse.csr_array(self.photos[name](column)))
        if len(blocks) == 1:
            return blocks[0]
        return sparse.hstack([sparse.csr_array(b) for b in blocks], format="csr", dtype=np.float32)

    @property
    def _number_width(self) -> int:
        scaler = self.scaler
        return len(scaler.units) + len(scaler.means) if scaler else len(self.numbers)

    def _widths(self) -> dict[str, int]:
        return (
            {name: len(known) for name, known in self.categories.items()}
            | {name: len(text.terms) for name, text in self.texts.items()}
            | {name: len(photos.spreads) for name, photos in self.photos.items()}
        )

    def _numbers(self, X: Columns) -> Floats:
        matrix = np.empty((len(X), len(self.numbers)))
        for position, name in enumerate(self.numbers):
            try:
                matrix[:, position] = (
                    [v or np.nan for v in c] if holds_strings(c := X.values[name]) else c
                )
            except ValueError as error:
                raise DataError(f"Column {name!r} held numbers in training: {error}.") from error
            if np.isinf(matrix[:, position]).any():
                raise DataError(f"Column {name!r} holds infinity. Leave such cells empty.")
        return matrix

    def _scaled(self, X: Any) -> Any:
        return X if self.scaler is None else self.scaler(X)


def kind_of(column: Array, is_text: bool) -> str:
    """Say what `fit` will take a column for."""
    if holds_photos(column):
        return "photos"
    if not is_text and not holds_strings(column):
        return "numbers"
    return "categories" if not is_text and _categories(column) else "text"


def _categories(column: Array) -> list[str]:
    """Return the values that recur, if the column is made of a few short ones."""
    if max(map(len, column), default=0) > _MAX_CATEGORY_LENGTH:
        return []
    values, counts = np.unique(_as_categories(column), return_counts=True)
    recurring: list[str] = values[counts > 1].tolist()
    return recurring if counts[counts > 1].sum() > 0.8 * len(column) else []


def _as_text(column: Array) -> list[str]:
    """A batch of a text column may happen to hold only numbers, or nothing."""
    values: list[Any] = column.tolist()
    return values if holds_strings(column) else ["" if v != v else f"{v:.15g}" for v in values]


def _as_categories(column: Array) -> Array:
    values = _as_text(column)
    cleaned = {value: clean_name(value).casefold() for value in set(values)}
    return np.array([cleaned[value] for value in values], object)


def _one_hot(column: Array, known: list[str], weight: float) -> sparse.csr_array:
    position = {value: index for index, value in enumerate(known)}
    found = np.array([position.get(value, -1) for value in column], int)
    rows = np.flatnonzero(found >= 0)
    weights = np.full(len(rows), weight, np.float32)
    return sparse.csr_array((weights, (rows, found[rows])), shape=(len(column), len(known)))
