"""VG150: `VG-SGG.h5`, with its dictionaries and `image_data.json` beside it."""

from pathlib import Path

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError, located, warn
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.dataset import GraphDataset, Vocabulary
from calibrant.graphs.formats.hdf5 import open_hdf5, read_array
from calibrant.graphs.formats.records import pick
from calibrant.graphs.formats.visual_genome import ImageData, read_image_data
from calibrant.graphs.formats.vocabularies import VG_NAMES, read_names

_FRAME = 1024
_CORRUPT_IMAGES = (1592, 1722, 4616, 4617)
_VALIDATION_IMAGES = 5000
_PER_IMAGE = ("split", "img_to_first_box", "img_to_last_box", "img_to_first_rel", "img_to_last_rel")
# Arrays whose rows run in step, with their numbers of columns.
_TABLES = (
    dict.fromkeys(_PER_IMAGE, 1),
    {"boxes_1024": 4, "labels": 1},
    {"relationships": 2, "predicates": 1},
)


def read(path: Path) -> GraphDataset:
    with open_hdf5(path) as file, located(path):
        images, objects, relations = (
            _joined({name: read_array(file, name) for name in table}, table) for table in _TABLES
        )
    names = read_names(path, [f"{path.stem.removesuffix('-with-attri')}-dicts*.json", VG_NAMES])
    classes, predicates = (Vocabulary(own[1:]) for own in names)
    for table, own, vocabulary, what in zip(
        (objects, relations), names, (classes, predicates), ("class", "predicate"), strict=True
    ):
        if len(wrong := np.flatnonzero((table[:, -1] < 1) | (table[:, -1] >= len(own)))):
            with located(f"{path}, {what} row {wrong[0]}"):
                pick(own, int(table[wrong[0], -1]), what, first=1)
        table[:, -1] = vocabulary.ids(own[1:])[table[:, -1] - 1]

    graphs = []
    for number, (row, info) in enumerate(zip(images, _infos(path, len(images)), strict=True), 1):
        with located(f"{path}, image {f'{info.image_id}.jpg' if info else f'number {number}'}"):
            own_objects, own_relations = _rows(objects, *row[1:3]), _rows(relations, *row[3:5])
            graphs.append(_graph(own_objects, own_relations - [row[1], row[1], 0], info))
    splits = _splits(images[:, 0], graphs)
    return GraphDataset(graphs, classes.names, predicates.names, path, path.parent, splits)


def _joined(arrays: dict[str, Array], widths: dict[str, int]) -> Array:
    rows = len(next(iter(arrays.values())))
    for name, array in arrays.items():
        if array.dtype.kind not in "iu" or (len(array), array.size) != (rows, rows * widths[name]):
            raise DataError(f"{name} must hold {rows:,} by {widths[name]} whole numbers.")
    columns = [array.reshape(rows, widths[name]) for name, array in arrays.items()]
    return np.hstack(columns, dtype=np.int64, casting="unsafe")


def _rows(table: Array, first: int, last: int) -> Array:
    """The range is inclusive, and any negative start means none."""
    if first < 0:
        return table[:0]
    if not first - 1 <= last < len(table):
        raise DataError(f"its rows {first} to {last} are not among the file's {len(table):,}.")
    return table[first : last + 1]


def _infos(path: Path, images: int) -> list[ImageData] | list[None]:
    infos = read_image_data(path)
    if not infos:
        warn(
            f"{path}: there is no image_data.json beside it, so the images have no names, "
            f"and each gets a frame of {_FRAME} by {_FRAME}."
        )
        return [None] * images
    if len(infos) != images:
        infos = [info for info in infos if info.image_id not in _CORRUPT_IMAGES]
    if len(infos) != images:
        raise DataError(
            f"{path}: it has {images:,} images, but the image_data.json beside it has "
            f"{len(infos):,}. They align by position, so use the two that belong together."
        )
    return infos


def _graph(objects: Array, relations: Array, info: ImageData | None) -> SceneGraph:
    centre, extent = objects[:, :2], objects[:, 2:4]
    corner = np.trunc(centre - extent / 2)
    boxes = np.hstack([corner, corner + extent])
    if info is None:
        return SceneGraph(boxes, objects[:, 4], relations, (_FRAME, _FRAME))
    size = np.array([info.width, info.height])
    boxes = (boxes * size.max() / _FRAME).clip(0, np.tile(size - 1, 2))
    return SceneGraph(boxes, objects[:, 4], relations, tuple(size), f"{info.image_id}.jpg")


def _splits(flags: Array, graphs: list[SceneGraph]) -> dict[str, list[int]]:
    usable = np.array([len(graph.relations) > 0 for graph in graphs], bool)
    train, val, test = (np.flatnonzero(usable & (flags == flag)).tolist() for flag in range(3))
    if not val and len(train) > _VALIDATION_IMAGES:
        val, train = train[:_VALIDATION_IMAGES], train[_VALIDATION_IMAGES:]
    return {name: rows for name, rows in (("train", train), ("val", val), ("test", test)) if rows}
