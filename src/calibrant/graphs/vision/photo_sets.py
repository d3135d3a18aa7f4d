"""Photos as a data set, and a data set's photos: which can be read, and what networks see."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from calibrant.arrays import Array
from calibrant.errors import DataError, located
from calibrant.files import StrPath
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.pretrained.batching import CachedArrays, PhotoNetwork, run_in_memory, run_on_photos
from calibrant.pretrained.photos import SUFFIXES, PhotoSource, check_photo, find_photos, stored_size
from calibrant.progress import Progress

type GivenPhoto = StrPath | bytes | Image.Image
type Outputs = CachedArrays | list[Array]


@dataclass(eq=False)
class PhotosAtHand(GraphDataset):
    """Empty graphs that hold their photos. What networks make of these is never cached."""

    photos: Sequence[PhotoSource] = field(default=(), repr=False)

    @classmethod
    def of(cls, named: Sequence[tuple[GivenPhoto, str | None]], before: int) -> Self:
        photos, graphs = [], []
        for number, (given, name) in enumerate(named, before + 1):
            with located(f"image {name or f'number {number}'}"):
                if isinstance(given, bytes | Image.Image):
                    photo: PhotoSource = given
                else:
                    photo, name = Path(given), name or str(given)
                graphs.append(_empty_graph(photo, name))
            photos.append(photo)
        return cls(graphs, [], [], photos=photos)


def is_photo_or_folder(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def read_photos(path: Path, ignored: Path | None = None) -> tuple[GraphDataset, list[str]]:
    """Return a photo, or those in and below a folder, as empty graphs; and what was unreadable.

    Hidden files, and the folder `ignored`, are passed over.
    """
    folder = path if path.is_dir() else path.parent
    graphs, faults = [], []
    for photo in find_photos(path, ignored) if path.is_dir() else [path]:
        try:
            name = photo.relative_to(folder).as_posix()
            if name.encode(errors="replace").decode() != name:
                raise DataError(f"the name {name!a} is not plain text. Rename the photo.")
            graphs.append(_empty_graph(photo, name))
        except DataError as error:
            faults.append(str(error))
    return GraphDataset(graphs, [], [], path, folder), faults


def _empty_graph(photo: PhotoSource, name: str | None) -> SceneGraph:
    none = np.empty(0, np.int64)
    return SceneGraph(np.empty((0, 4)), none, none, check_photo(photo), name)


def with_readable_photos(data: GraphDataset, needed: bool) -> tuple[GraphDataset, list[str]]:
    """Drop images whose photo is bad, and say why. A missing one is bad only if `needed`."""
    kept, faults = [], []
    for index, graph in enumerate(data):
        try:
            photo = _named_photo(data, graph) if needed else data.image_path(graph)
            if photo and (needed or photo.is_file()):
                check_photo(photo)
                check_frame(photo, graph.size)
            kept.append(index)
        except DataError as error:
            faults.append(f"{data.place(index)}: {error}")
    return data.take(kept), faults


def network_outputs(
    network: PhotoNetwork, data: GraphDataset, cache: StrPath | None, progress: Progress | None
) -> Outputs:
    """Check every image's photo, and then run the network on those that the cache lacks."""
    if isinstance(data, PhotosAtHand):
        return run_in_memory(network, data.photos, data.place)
    photos = []
    for index, graph in enumerate(data):
        with located(data.place(index)):
            check_frame(photo := _named_photo(data, graph), graph.size)
        photos.append(photo)
    return run_on_photos(network, photos, data.place, cache, progress)


def _named_photo(data: GraphDataset, graph: SceneGraph) -> Path:
    if (photo := data.image_path(graph)) is None:
        raise DataError('it names no photo. Add its "image".')
    return photo


def check_frame(path: Path, size: tuple[int, int]) -> None:
    """Refuse a photo whose annotations lie on their side. A resized photo is fine."""
    (width, height), turned = stored_size(path)
    if turned and width != height and size == (width, height):
        raise DataError(
            f"{path} is {height} by {width} once its EXIF data turns it upright, but the file says "
            f"{width} by {height}. Give its boxes in the upright frame, or remove the rotation."
        )
