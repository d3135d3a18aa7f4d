"""Arrays that a network made from photos, kept on disk so that it sees each photo once.

An entry is one `.npy` file, named by a digest of the photo's bytes, in a folder named by a digest
of the network's weights. So an entry is never stale, and it is whole or absent.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from calibrant.arrays import Array
from calibrant.errors import DataError, OutputError, located
from calibrant.files import StrPath, open_bytes, replacing
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.vision.photos import check_frame, load_photo

Progress: TypeAlias = Callable[[int, int], None]


def default_cache() -> Path:
    import pooch

    return Path(os.environ.get("CALIBRANT_CACHE") or pooch.os_cache("calibrant"))


def fill_cache(
    data: GraphDataset,
    compute: Callable[[Image.Image], Array],
    fingerprint: str,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Return the entry of each image, after computing those that are missing or damaged."""
    folder = Path(cache or default_cache()) / fingerprint
    photos = [_checked_photo(data, index) for index in range(len(data))]
    entries = [_entry(folder, photo) for photo in photos]
    missing = {entry: index for index, entry in enumerate(entries) if not _is_whole(entry)}
    for done, (entry, index) in enumerate(missing.items()):
        with located(data.place(index)):
            photo = load_photo(photos[index])
        array = compute(photo)
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(
                f"{folder}: cannot write the cache: {error.strerror}. "
                "Set CALIBRANT_CACHE to another folder."
            ) from error
        if not done and (needed := array.nbytes * len(missing)) > shutil.disk_usage(folder).free:
            raise OutputError(
                f"{folder}: the cache needs {needed / 1e9:.1f} GB, and the disk has less free. "
                "Set CALIBRANT_CACHE to a folder on a larger disk."
            )
        with replacing(entry) as partial, partial.open("wb") as file:
            np.save(file, array)
        if progress:
            progress(done + 1, len(missing))
    return entries


def _checked_photo(data: GraphDataset, index: int) -> Path:
    with located(data.place(index)):
        if (photo := data.image_path(data[index])) is None:
            raise DataError('it names no photo. Add its "image".')
        check_frame(photo, data[index].size)
    return photo


def _entry(folder: Path, photo: Path) -> Path:
    with open_bytes(photo) as file:
        digest = hashlib.sha256(file.read()).hexdigest()
    return folder / digest[:2] / f"{digest[2:32]}.npy"


def _is_whole(entry: Path) -> bool:
    try:
        np.load(entry, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return True
