"""Photos as a data set to predict for, without those that cannot be read."""

from pathlib import Path

import numpy as np

from calibrant.errors import DataError
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.dataset import GraphDataset, is_file
from calibrant.graphs.vision.photos import SUFFIXES, check_frame, check_photo


def is_album(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def read_album(path: Path, ignored: Path | None = None) -> tuple[GraphDataset, list[str]]:
    """Return a photo, or those in and below a folder, as empty graphs; and what was unreadable.

    Hidden files, and the folder `ignored`, are passed over.
    """
    folder = path if path.is_dir() else path.parent
    inside = ignored and folder.resolve() in ignored.resolve().parents
    photos = [
        photo
        for photo in sorted(folder.rglob("*") if path.is_dir() else ())
        if photo.suffix.lower() in SUFFIXES
        and not photo.is_dir()
        and not any(part.startswith(".") for part in photo.relative_to(folder).parts)
        and not (ignored and inside and ignored.resolve() in photo.resolve().parents)
    ]
    if path.is_dir() and not photos:
        raise DataError(f"{path}: there is no photo in it. Give a folder of JPEG or PNG files.")
    graphs, faults = [], []
    for photo in photos or [path]:
        try:
            name, none = photo.relative_to(folder).as_posix(), np.empty(0, np.int64)
            if name.encode(errors="replace").decode() != name:
                raise DataError(f"the name {name!a} is not plain text. Rename the photo.")
            graphs.append(SceneGraph(np.empty((0, 4)), none, none, check_photo(photo), name))
        except DataError as error:
            faults.append(str(error))
    return GraphDataset(graphs, [], [], path, folder), faults


def with_readable_photos(data: GraphDataset, needed: bool) -> tuple[GraphDataset, list[str]]:
    """Drop images whose photo is bad, and say why. A missing one is bad only if `needed`."""
    kept, faults = [], []
    for index, graph in enumerate(data):
        photo = data.image_path(graph)
        try:
            if photo is None and needed:
                raise DataError('it names no photo. Add its "image".')
            if photo and (needed or is_file(photo)):
                check_photo(photo)
                check_frame(photo, graph.size)
            kept.append(index)
        except DataError as error:
            faults.append(f"{data.place(index)}: {error}")
    return data.take(kept), faults
