"""VG150: `VG-SGG.h5`, with its dictionaries and `image_data.json` beside it, and its like."""

from pathlib import Path
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError, located, warn
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.dataset import GraphDataset, Vocabulary
from calibrant.graphs.formats.hdf5 import open_hdf5, read_array
from calibrant.graphs.formats.records import pick
from calibrant.graphs.formats.visual_genome import ImageData, read_image_data
from calibrant.graphs.formats.vocabularies import VG_NAMES, read_names

_CORRUPT_IMAGES = (1592, 1722, 4616, 4617)
_VISUAL_GENOME_IMAGES = 108_073
_VALIDATION_IMAGES = 5000  # of Visual Genome's training images
_PER_IMAGE = ("split", "img_to_first_box", "img_to_last_box", "img_to_first_rel", "img_to_last_rel")


def read(path: Path) -> GraphDataset:
    with open_hdf5(path) as file, located(path):
        frame = 512 if "boxes_512" in file and "boxes_1024" not in file else 1024
        images = _joined(file, dict.fromkeys(_PER_IMAGE, 1))
        objects = _joined(file, {"labels": 1})
        relations = _joined(file, {"relationships": 2, "predicates": 1})
        boxes = read_array(file, f"boxes_{frame}")
        if boxes.dtype.kind not in "iuf" or boxes.size != 4 * len(objects):
            raise DataError(f"boxes_{frame} must hold {len(objects):,} by 4 numbers.")
        boxes = boxes.reshape(-1, 4)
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
    infos = _infos(path, len(images), frame)
    for number, (row, info) in enumerate(zip(images, infos, strict=True), 1):
        with located(f"{path}, image {info.name if info else f'number {number}'}"):
            graphs.append(
                SceneGraph(
                    _corners(_rows(boxes, *row[1:3]), frame, info),
                    _rows(objects, *row[1:3])[:, 0],
                    _rows(relations, *row[3:5]) - [row[1], row[1], 0],
                    (info.width, info.height) if info else (frame, frame),  # type: ignore[arg-type]
                    info.name if info else None,
                )
            )
    if left := max(len(relations) - sum(len(graph.relations) for graph in graphs), 0):
        warn(f"{path}: {left:,} relations belong to no image, and are left out.")
    splits = _splits(images[:, 0], graphs)
    return GraphDataset(graphs, classes.names, predicates.names, path, path.parent, splits)


def _joined(file: Any, widths: dict[str, int]) -> Array:
    """Read arrays of ids whose rows run in step, given their numbers of columns."""
    arrays = {name: read_array(file, name) for name in widths}
    rows = len(next(iter(arrays.values())))
    for name, array in arrays.items():
        kind = array.dtype.kind
        whole = kind in "iu" or (
            kind == "f" and (array.clip(-(2**31), 2**31).round() == array).all()
        )
        if not whole or (len(array), array.size) != (rows, rows * widths[name]):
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


def _infos(path: Path, images: int, frame: int) -> list[ImageData] | list[None]:
    infos = read_image_data(path)
    if not infos:
        warn(
            f"{path}: there is no image_data.json beside it, so the images have no names, "
            f"and each gets a frame of {frame} by {frame}."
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


def _corners(rows: Array, frame: int, info: ImageData | None) -> Array:
    """Whole numbers are cut and clipped as the standard toolkit does. Others stay as they are."""
    whole = rows.dtype.kind != "f"
    with np.errstate(all="ignore"):  # What is not finite is refused later.
        centre, extent = np.hsplit(rows.astype(np.float64), 2)
        corner = np.trunc(centre - extent / 2) if whole else centre - extent / 2
        boxes = np.hstack([corner, corner + extent])
        if info is None:
            return boxes
        size = np.array([info.width, info.height])
        boxes = boxes * size.max() / frame
    return np.asarray(boxes.clip(0, np.tile(size - 1, 2)) if whole else boxes)


def _splits(flags: Array, graphs: list[SceneGraph]) -> dict[str, list[int]]:
    usable = np.array([len(graph.relations) > 0 for graph in graphs], bool)
    train, val, test = (np.flatnonzero(usable & (flags == flag)).tolist() for flag in range(3))
    if len(graphs) == _VISUAL_GENOME_IMAGES and not val and len(train) > _VALIDATION_IMAGES:
        val, train = train[:_VALIDATION_IMAGES], train[_VALIDATION_IMAGES:]
    return {name: rows for name, rows in (("train", train), ("val", val), ("test", test)) if rows}
