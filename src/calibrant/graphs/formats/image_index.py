"""Tell which image of one file is which of another."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath, PureWindowsPath

from calibrant.errors import DataError
from calibrant.graphs.data.dataset import GraphDataset


class ImageIndex:
    """Finds a data set's images by path, since files name them from different folders.

    Failing the same path, the longest common ending wins: `b/a.png` finds `photos/b/a.jpg`.
    """

    def __init__(self, data: GraphDataset) -> None:
        self._data = data
        self._by_stem: defaultdict[str, list[int]] = defaultdict(list)
        for index, graph in enumerate(data):
            if graph.image is not None:
                self._by_stem[_stem(graph.image)].append(index)

    def find(self, image: str | None, folder: Path | None, position: int) -> int | None:
        """Return the image's position. Where names are missing, that is its own `position`."""
        if image is None or not self._by_stem:
            return position if position < len(self._data) else None
        candidates = self._by_stem.get(_stem(image), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        likeness = [self._likeness(image, folder, index) for index in candidates]
        best = [at for at, like in zip(candidates, likeness, strict=True) if like == max(likeness)]
        if len(best) > 1 and position not in best:
            raise DataError(
                f"{self._data.path or 'The data'} has {len(best)} images that could be {image}. "
                "Give each a name of its own."
            )
        return position if position in best else best[0]

    def _likeness(self, image: str, folder: Path | None, index: int) -> tuple[bool, int]:
        other = str(self._data[index].image)
        paths = [Path(folder or "", image), Path(self._data.image_folder or "", other)]
        endings = [PureWindowsPath(name).parts[::-1] for name in (image, other)]
        same_file = len({os.path.abspath(path) for path in paths}) == 1  # noqa: PTH100
        return same_file, len(os.path.commonprefix(endings))  # noqa: RUF071


def image_ids(data: GraphDataset) -> Sequence[int | str]:
    """Number the images for COCO and its kin, in a way that does not depend on their order.

    Ids that the file gave stay. A photo named by a number keeps it, and others get a digest.
    """
    own = [graph.image_id for graph in data if graph.image_id is not None]
    if len(set(own)) == len(data):
        return own
    names = [graph.image or str(index + 1) for index, graph in enumerate(data)]
    for ids in (_numbers(map(_stem, names)), _numbers(names)):
        if len(set(ids)) == len(ids):
            return ids
    return list(range(1, len(names) + 1))


def relative_name(image: str | None, folder: Path | None, output: Path) -> str | None:
    """Name a photo as seen from a file to be written. One that is not on disk keeps its name."""
    if image is None or not (photo := Path(folder or "", image)).is_file():
        return image
    photo = photo.parent.resolve() / photo.name
    try:
        return PurePath(os.path.relpath(photo, output.parent.resolve())).as_posix()
    except ValueError:  # No relative path leads to another of Windows' drives.
        return photo.as_posix()


def _numbers(names: Iterable[str]) -> list[int]:
    return [
        int(name)
        if name.isdecimal() and len(name) < 16
        else int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])
        for name in names
    ]


def _stem(image: str) -> str:
    return PureWindowsPath(image).stem  # which splits at both kinds of slash
