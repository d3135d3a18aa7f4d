"""Photos as rows: a table's columns of paths, and a folder of photos to predict."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibrant.errors import DataError, SettingError, located
from calibrant.labels.dataset import Dataset
from calibrant.labels.features import Columns, photo_column
from calibrant.labels.features.columns import holds_strings
from calibrant.labels.features.photo_cells import names_photos
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.selection import select_columns
from calibrant.labels.targets import encode_names
from calibrant.pretrained.photos import SUFFIXES, find_photos
from calibrant.tables import Table


def with_photos(request: DatasetRequest, table: Table, X: Columns, folder: Path | None) -> Columns:
    """Put photos in place of paths that are relative to `folder`.

    Rows that come from no file, such as a request's, have no folder, and must not be able to have
    a file read. Their photos are left empty, for the caller to fill in.
    """
    if request.like:
        names, backbone = request.like.photos, request.like.backbone
    else:
        names, backbone = _photo_columns(request, table, X, folder), request.backbone
    photos = {
        name: photo_column(table.texts(name), folder) if folder else photo_column([None] * len(X))
        for name in names
    }
    return replace(X, values=X.values | photos, backbone=backbone)


def _photo_columns(
    request: DatasetRequest, table: Table, X: Columns, folder: Path | None
) -> list[str]:
    if request.image:
        return select_columns(request.image, table.columns, table.path)
    names = [
        name
        for name, column in X.values.items()
        if folder and name not in X.texts and holds_strings(column)
        if names_photos(name, column.tolist(), folder)
    ]
    if request.backbone and not names:
        raise SettingError(
            f"{table.path}: --backbone needs a column of photos, and none was found. Name it with "
            "--image."
        )
    return names


def is_photo_or_folder(request: DatasetRequest) -> bool:
    """Only a model of photos takes a folder."""
    path = Path(request.path)
    wanted = request.like and request.like.photos
    return bool(path.suffix.lower() in SUFFIXES or (wanted and path.is_dir()))


def read(request: DatasetRequest) -> Iterator[Dataset]:
    """Read a photo, or those in and below a folder. A row's id is its path in the folder."""
    path, like = Path(request.path), request.like
    with located(path):
        if request.labelled or not like:
            raise DataError("photos alone have no labels. Give a table of their paths and labels.")
        if like.features != like.photos or len(like.photos) != 1:
            raise DataError(f"the model needs the columns {like.features}. Give a table of them.")
    folder = path if path.is_dir() else path.parent
    photos = find_photos(path) if path.is_dir() else [path]
    for _, batch in request.batches(photo.relative_to(folder) for photo in photos):
        # A file's name may hold bytes that no text file can.
        ids = [photo.as_posix().encode(errors="backslashreplace").decode() for photo in batch]
        X = Columns({like.photos[0]: photo_column(batch, folder)}, backbone=like.backbone)
        Y, _ = encode_names([()] * len(batch), like.label_names)
        yield Dataset(X, Y, np.array(ids, object), like, request.path)
