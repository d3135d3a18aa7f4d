"""The cells of a column of photos: how such a column is known, and which of them can be read."""

import io
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from calibrant.arrays import Array, Bools
from calibrant.errors import CalibrantWarning, DataError, warn
from calibrant.pretrained.batching import prefetched
from calibrant.pretrained.photos import SUFFIXES, load_photo, quiet_pillow
from calibrant.tables.cells import MISSING

_SAMPLE = 200
_NAMED_SHARE = 0.8
_THUMBNAIL = 160
_GLANCE = 64  # pixels a side, which is enough to see that a photo shows something
_FLAT = 6  # levels of 255 between the darkest and the lightest pixel


class UnreadablePhotoWarning(CalibrantWarning):
    """A row is predicted without its photo."""


class Photo(str):
    """As text it is what the user wrote, so whatever shows a column of strings shows this one.

    `source` is None for an empty cell. The other attributes are found out once, when needed.
    """

    source: Path | Image.Image | bytes | None
    checked = False
    fault: str | None = None
    blank = False
    regions: dict[str, Callable[[], Array]]  # by the cache's section

    def __new__(cls, name: str, source: Path | Image.Image | bytes | None = None) -> Self:
        self = super().__new__(cls, name)
        self.source, self.regions = source, {}
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"regions": {}}  # They hold locks on the cache.

    def thumbnail(self) -> bytes | None:
        """Return a small JPEG, if the photo can be read."""
        try:
            small = self._scaled(_THUMBNAIL)
        except DataError:
            return None
        small.save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    def _check(self) -> None:
        try:
            pixels = np.asarray(self._scaled(_GLANCE))
            self.blank = bool(np.ptp(pixels, axis=(0, 1)).max() <= _FLAT)
        except DataError as error:
            self.fault = str(error)
        self.checked = True

    def _scaled(self, side: int) -> Image.Image:
        if self.source is None or (isinstance(self.source, Path) and not self.source.is_file()):
            raise DataError(f"there is no photo {self.source}. Check the path.")
        photo = load_photo(self.source, side)
        shrink = min(side / max(photo.size), 1)
        size = max(round(photo.width * shrink), 1), max(round(photo.height * shrink), 1)
        return photo.resize(size, Image.Resampling.BOX)


def photo_column(photos: Iterable[Any], folder: Path = Path()) -> Array:
    """Return a column for paths, PIL images or the bytes of files. None is an empty cell.

    Paths are relative to `folder`. Nothing is read yet.
    """
    return np.array([_cell(photo, folder, row) for row, photo in enumerate(photos)], object)


def holds_photos(column: Array) -> bool:
    return len(column) > 0 and isinstance(column[0], Photo)


def names_photos(name: str, texts: Sequence[str], folder: Path = Path()) -> bool:
    """Whether a column of strings holds the paths of photos, of which some are there."""
    filled = list(filter(None, texts))
    some = map(str.strip, filled[:: len(filled) // _SAMPLE + 1])
    sample = [text for text in some if text[:5].lower() not in MISSING]
    paths = [text for text in sample if text.lower().endswith(SUFFIXES) and "://" not in text]
    if not paths or len(paths) < _NAMED_SHARE * len(sample):
        return False
    if not (found := any(_path(text, folder).is_file() for text in paths)):
        warn(
            f"Column {name!r} names photos, but there is no {_path(paths[0], folder)}, so none is "
            "looked at. Mend the paths, or leave the column out."
        )
    return found


def check_photos(column: Array, most_unreadable: float = 1.0) -> Bools:
    """Return which photos can be read, and report the others once. Refuse over a share of them."""
    new = [photo for photo in column if photo.source is not None and not photo.checked]
    with quiet_pillow():
        list(prefetched(Photo._check, new, ahead=8))
    faults = [photo.fault for photo in column if photo.fault]
    readable = np.array([photo.source is not None and not photo.fault for photo in column], bool)
    if len(faults) > most_unreadable * (named := len(faults) + readable.sum()):
        raise DataError(f"{len(faults):,} of {named:,} photos cannot be read. First, {faults[0]}")
    for fault in dict.fromkeys(photo.fault for photo in new if photo.fault):
        warn(f"A row goes without its photo: {fault}", UnreadablePhotoWarning)
    return readable


def unreadable(column: Array) -> Bools:
    """Return which cells name a photo that is absent or damaged."""
    check_photos(column)
    return np.array([photo.fault is not None for photo in column], bool)


def shows_something(column: Array) -> Bools:
    """Return which photos can be read, and are not of one colour."""
    return np.asarray(check_photos(column) & ~np.array([photo.blank for photo in column], bool))


def _cell(value: Any, folder: Path, row: int) -> Photo:
    if isinstance(value, Photo):
        return value
    if isinstance(value, Image.Image | bytes):
        return Photo(f"photo {row + 1}", value)
    if not isinstance(value, str | os.PathLike):
        if np.ndim(value):
            raise DataError(f"Photo {row + 1} is an array. Give it as Image.fromarray(array).")
        return Photo("")  # None or NaN
    text = os.fspath(value)
    return Photo("") if text.strip().lower() in MISSING else Photo(text, _path(text, folder))


def _path(text: str, folder: Path) -> Path:
    """A table that was made on Windows has backslashes."""
    path = folder / text.strip()
    return folder / text.strip().replace("\\", "/") if "\\" in text and not path.is_file() else path
