"""Every pair's probabilities, for evaluation: the arrays of all images, end to end, in HDF5."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError, located
from calibrant.graphs.data.containers import MAX_OBJECTS, TASKS, GraphPrediction, Triplets
from calibrant.graphs.formats.hdf5 import create_hdf5, open_hdf5, read_array
from calibrant.graphs.formats.prediction_file import FORMAT, Predictions, confidence_names

_MARK = "calibrant_predictions"
_PER_OBJECT = ("boxes", "labels", "label_scores")
_OPTIONAL = ("predicates", "scores", "confidence", "predicate_confidence", "accepted", "set_sizes")
_PER_PAIR = ("pairs", "predicate_probs", *_OPTIONAL)
_LISTED = tuple(f"triplets/{name}" for name in Triplets._fields)
_GROUPS = _PER_OBJECT, _PER_PAIR, _LISTED  # each with its own number of rows for an image
_BLOCK_PAIRS = 20_000  # One read or write costs more than evaluating a small image.


def holds_predictions(path: Path) -> bool:
    with open_hdf5(path) as file:
        return _MARK in file.attrs


def write(path: Path, predictions: Predictions) -> None:
    import h5py

    text = h5py.string_dtype()
    with create_hdf5(path) as (file, check_writes):
        file.attrs.update({_MARK: FORMAT, "task": predictions.task or ""})
        file["class_names"] = np.array(predictions.classes, text)
        file["predicate_names"] = np.array(predictions.predicates, text)
        images: list[str] = []
        extents: list[tuple[int, ...]] = []
        listed: list[int] = []
        for block in _blocks(predictions):
            check_writes()
            if any(item.predicate_probs is None for item in block):
                raise DataError(
                    f"{path}: short lists lack the probabilities. Write .jsonl instead."
                )
            images += [(item.image or "").replace("\0", "") for item in block]
            extents += [(len(p.boxes), len(p.pairs), *(p.size or (0, 0))) for p in block]
            listed += [len(item.triplets.pairs) if item.triplets else 0 for item in block]
            for name in chain(*_GROUPS):
                parts = [_column(item, name) for item in block]
                if parts := [part for part in parts if part is not None and len(part)]:
                    _append(file, name, np.concatenate(parts))
        file["images"] = np.array(images, text)
        file["extents"] = np.array(extents, np.int64).reshape(-1, 4)
        file["triplet_counts"] = np.array(listed, np.int64)
        if any(len(file[name]) != len(file["pairs"]) for name in _OPTIONAL if name in file):
            raise DataError(f"{path}: give {', '.join(_OPTIONAL)} for all images, or for none.")


def read(path: Path) -> Predictions:
    with open_hdf5(path) as file, located(path):
        if _MARK not in file.attrs:
            raise DataError("it holds no predictions. Give a file that `graphs predict` wrote.")
        renamed = confidence_names(file.attrs[_MARK])
        task = str(file.attrs.get("task"))
        classes, predicates, images = (
            [bytes.decode(name) for name in read_array(file, key)]
            for key in ("class_names", "predicate_names", "images")
        )
        extents = read_array(file, "extents").astype(np.int64)
        most = (MAX_OBJECTS, MAX_OBJECTS**2, np.inf, np.inf)
        listed = np.zeros(len(images), np.int64)
        if "triplet_counts" in file:
            listed = read_array(file, "triplet_counts").astype(np.int64)
        fitting = extents.shape == (len(images), 4) and listed.shape == (len(images),)
        if not fitting or ((extents < 0) | (extents > most)).any() or (listed < 0).any():
            raise DataError("its table of images is damaged. Write the file again.")

    def predictions() -> Iterator[GraphPrediction]:
        for index, arrays in enumerate(_split(path, np.c_[extents[:, :2], listed], renamed)):
            with located(f"{path}, image {images[index] or f'number {index + 1}'}"):
                size = tuple(extents[index, 2:]) if extents[index, 2] else None
                rows: list[Any] = [arrays.pop(name, None) for name in _LISTED]
                arrays["triplets"] = Triplets(*rows) if listed[index] else None
                prediction = GraphPrediction(**arrays, image=images[index] or None, size=size)
                width = np.shape(arrays["predicate_probs"])[-1]
                unnamed = len(prediction.pairs) and width != len(predicates)
                if unnamed or prediction.labels.max(initial=-1) >= len(classes):
                    raise DataError("its ids do not fit the file's names. Write the file again.")
            yield prediction

    task_if_known = task if task in TASKS else None
    return Predictions(predictions, classes, predicates, path, path.parent, task_if_known)


def _column(prediction: GraphPrediction, name: str) -> Any:
    owner = prediction.triplets if name in _LISTED else prediction
    return getattr(owner, name.removeprefix("triplets/"), None)


def _blocks(predictions: Iterable[GraphPrediction]) -> Iterator[list[GraphPrediction]]:
    block, pairs = [], 0
    for prediction in predictions:
        block.append(prediction)
        if (pairs := pairs + len(prediction.pairs) + 1) >= _BLOCK_PAIRS:
            yield block
            block, pairs = [], 0
    yield block


def _append(file: Any, name: str, rows: Array) -> None:
    rest = rows.shape[1:]
    if name not in file:
        dtype = np.int32 if rows.dtype.kind == "i" else rows.dtype
        file.create_dataset(name, (0, *rest), dtype, maxshape=(None, *rest), chunks=(2048, *rest))
    file[name].resize(len(file[name]) + len(rows), axis=0)
    file[name][-len(rows) :] = rows


def _split(path: Path, extents: Array, renamed: dict[str, str]) -> Iterator[dict[str, Any]]:
    """Yield each image's arrays, of which some may be `renamed` in the file."""
    starts = np.vstack([(0, 0, 0), extents.cumsum(axis=0)])
    blocks = (starts[:-1, 1] + np.arange(len(extents))) // _BLOCK_PAIRS
    for block in np.unique(blocks):
        first, end = np.searchsorted(blocks, [block, block + 1])
        columns: dict[str, Any] = {}
        with open_hdf5(path) as file, located(path):
            for name in chain(*_GROUPS):
                cuts = starts[first : end + 1, [name in group for group in _GROUPS].index(True)]
                if (key := renamed.get(name, name)) not in file and name in _OPTIONAL + _LISTED:
                    continue
                empty = cuts[0] == cuts[-1]
                rows = np.empty(0) if empty else read_array(file, key, cuts[0], cuts[-1])
                columns[name] = np.split(rows, cuts[1:-1] - cuts[0])
        for parts in zip(*columns.values(), strict=True):
            yield dict(zip(columns, parts, strict=True))
