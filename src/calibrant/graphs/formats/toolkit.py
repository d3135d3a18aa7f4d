"""Dumps of Scene-Graph-Benchmark and SGG-Benchmark: torch's files, `custom_prediction.json`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError, located
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats import torch_pickle
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.records import Box, checked, find_companion, pick, read_companion
from calibrant.graphs.formats.vocabularies import GQA_NAMES, VG_NAMES, read_names
from calibrant.text_files import open_text

SUFFIXES = (".pytorch", ".pth", ".pt")

_CUSTOM_INFO = "custom_data_info.json"
_NAMES = (_CUSTOM_INFO, GQA_NAMES, VG_NAMES)
_MOST_UNNAMED_CLASSES = 2000


@dataclass
class _BoxList:
    bbox: Any
    size: tuple[float, float]
    mode: str
    extra_fields: dict[str, Any]

    def field(self, name: str, dimensions: int) -> Array:
        tensor = self.bbox if name == "bbox" else self.extra_fields.get(name)
        if not isinstance(tensor, torch_pickle.Tensor):
            raise DataError(f"it has no {name}. Give a dump of a relation model.")
        array = tensor.array()
        if array.ndim != dimensions and array.shape != (0,):  # as an empty image may have
            raise DataError(f"{name} has shape {array.shape}, not {dimensions} dimensions.")
        return array.astype(np.int64) if array.dtype.kind in "biu" else array


@dataclass
class _CustomImage:
    bbox: list[Box]
    bbox_labels: list[int]
    bbox_scores: list[float]
    rel_pairs: list[tuple[int, int]]
    rel_all_scores: list[list[float]]


@dataclass
class _CustomInfo:
    idx_to_files: list[str]


@dataclass
class _VisualInfo:
    img_file: str


class _Dump:
    def __init__(self, path: Path) -> None:
        self.path, content = path, torch_pickle.load(path)
        lists = content if isinstance(content, dict) else {"predictions": content}
        with located(path):
            self.truth = _box_lists(lists.get("groundtruths", []))
            self.predictions = _box_lists(lists.get("predictions"))
            if not self.predictions:
                raise DataError("it holds no predictions.")
            width = self.predictions[0].field("pred_rel_scores", 2).shape[-1]
        if self.truth and find_companion(path, _NAMES) is None:
            # With its own truth beside them, predictions can be judged without names.
            self.classes = [f"class {index}" for index in range(_MOST_UNNAMED_CLASSES)]
            self.predicates = [f"predicate {index}" for index in range(min(width, 1 << 16))]
        else:
            self.classes, self.predicates = read_names(path, _NAMES)
        own = enumerate(boxes.extra_fields.get("image_path") for boxes in self.predictions)
        self.images = {index: name for index, name in own if isinstance(name, str)}
        self.images |= _image_names(path, len(self.predictions))

    def place(self, index: int) -> str:
        return f"{self.path}, image {self.images.get(index, f'number {index + 1}')}"

    def read_predictions(self) -> Iterator[GraphPrediction]:
        for index, boxes in enumerate(self.predictions):
            with located(self.place(index)):
                prediction = GraphPrediction(
                    boxes.field("bbox", 2),
                    _ids(boxes.field("pred_labels", 1), self.classes, "class"),
                    boxes.field("pred_scores", 1),
                    boxes.field("rel_pair_idxs", 2),
                    _foreground(boxes.field("pred_rel_scores", 2), self.predicates),
                    image=self.images.get(index),
                    size=boxes.size,  # type: ignore[arg-type]
                )
            # The standard evaluator trusts the stored order, which some forks choose their own way.
            scores = np.asarray(prediction.decided().scores)
            if (scores[1:] > scores[:-1] * (1 + 1e-5)).any():
                prediction.scores = np.linspace(1, 0, len(scores))
            yield prediction


def read_predictions(path: Path) -> Predictions:
    dump = _Dump(path)
    return Predictions(dump.read_predictions, dump.classes[1:], dump.predicates[1:], path)


def read_truth(path: Path) -> GraphDataset:
    """Return the annotations that an `eval_results.pytorch` carries."""
    dump = _Dump(path)
    if not dump.truth:
        raise DataError(f"{path}: it holds predictions, but no annotations. Give a data file.")
    graphs = []
    for index, boxes in enumerate(dump.truth):
        with located(dump.place(index)):
            graph = SceneGraph(
                boxes.field("bbox", 2),
                _ids(boxes.field("labels", 1), dump.classes, "class"),
                boxes.field("relation_tuple", 2),
                boxes.size,  # type: ignore[arg-type]
                dump.images.get(index),
            )
            graph.relations[:, 2] = _ids(graph.relations[:, 2], dump.predicates, "predicate")
        graphs.append(graph)
    return GraphDataset(graphs, dump.classes[1:], dump.predicates[1:], path, path.parent)


def holds_truth(path: Path) -> bool:
    content = torch_pickle.load(path) if path.suffix.lower() in SUFFIXES else None
    return isinstance(content, dict) and bool(content.get("groundtruths"))


def starts_as_custom(path: Path) -> bool:
    with open_text(path, option=False) as file:
        return bool(re.match(r'\s*\{\s*"0"\s*:\s*\{\s*"(bbox|rel_)', file.read(200)))


def recognises_custom(document: Any) -> bool:
    first = document.get("0") if isinstance(document, dict) else None
    return isinstance(first, dict) and "rel_pairs" in first


def read_custom(path: Path, document: dict[str, Any]) -> Predictions:
    classes, predicates = read_names(path, _NAMES[::-1])
    images = _image_names(path, len(document))

    def read() -> Iterator[GraphPrediction]:
        for index in range(len(document)):
            with located(f"{path}, image {images.get(index, index)}"):
                image = checked(_CustomImage, document.get(str(index)))
                if len(set(map(len, image.rel_all_scores))) > 1:
                    raise DataError("the rows of rel_all_scores differ in length.")
                probs = np.array(image.rel_all_scores)
                prediction = GraphPrediction(
                    np.array(image.bbox),
                    _ids(np.array(image.bbox_labels), classes, "class"),
                    np.array(image.bbox_scores),
                    np.array(image.rel_pairs),
                    _foreground(probs, predicates),
                    image=images.get(index),
                )
            yield prediction

    return Predictions(read, classes[1:], predicates[1:], path, task="sgdet", frame=_resized)


def _resized(size: tuple[int, int]) -> tuple[int, int]:
    """Return the toolkit's input size: 600 on the short side, and at most 1,000 on the long."""
    short, long = sorted(size)
    side = 600 if 600 * long <= 1000 * short else max(round(1000 * short / long), 1)
    other = int(side * long / short)
    return (side, other) if size[0] < size[1] else (other, side)


def _box_lists(records: Any) -> list[_BoxList]:
    if not isinstance(records, list) or not all(
        isinstance(r, torch_pickle.Record | dict) for r in records
    ):
        raise DataError("it holds no list of images. Give the toolkit's eval_results.pytorch.")
    lists = checked(list[_BoxList], [_state(record) for record in records])
    if any(boxes.mode != "xyxy" for boxes in lists):
        raise DataError("its boxes must be in the mode xyxy, as the toolkit writes them.")
    return lists


def _state(record: torch_pickle.Record | dict[str, Any]) -> Any:
    """Newer versions of SGG-Benchmark have a dictionary in place of each `BoxList`."""
    if not isinstance(record, dict):
        return record.state
    keys = {"bbox": "boxes", "size": "image_size", "mode": "mode"}
    if missing := [key for key in keys.values() if key not in record]:
        raise DataError(f"an image has no {missing[0]}. Give SGG-Benchmark's predictions.pth.")
    return {name: record[key] for name, key in keys.items()} | {"extra_fields": record}


def _image_names(path: Path, images: int) -> dict[int, str]:
    names = []
    if "custom" in path.name and find_companion(path, [_CUSTOM_INFO]):
        names = read_companion(path, [_CUSTOM_INFO], _CustomInfo).idx_to_files
    elif "custom" not in path.name and find_companion(path, ["visual_info.json"]):
        names = [i.img_file for i in read_companion(path, ["visual_info.json"], list[_VisualInfo])]
    if names and len(names) != images:
        raise DataError(
            f"{path}: it has {images:,} images, but the file beside it names {len(names):,}. "
            "Use the two that were written together."
        )
    return dict(enumerate(names))


def _ids(ids: Array, names: list[str], what: str) -> Array:
    for extreme in (ids.min(), ids.max()) if ids.size else ():
        pick(names, int(np.nan_to_num(extreme)), what, first=1)
    return ids - 1


def _foreground(probs: Array, predicates: list[str]) -> Array:
    if not len(probs):
        return np.empty((0, len(predicates) - 1))
    if probs.shape[1] != len(predicates):
        raise DataError(
            f"it scores {probs.shape[1] - 1} predicates, but the names beside it list "
            f"{len(predicates) - 1}. Use the names that the model was trained with."
        )
    return probs[:, 1:]
