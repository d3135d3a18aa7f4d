"""COCO detection files, with the `rel_categories` and `rel_annotations` of SGG-Benchmark."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.errors import DataError, located
from calibrant.files import write_text
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.dataset import GraphDataset, Vocabulary
from calibrant.graphs.formats.image_index import image_ids
from calibrant.graphs.formats.jsonl import given, short_numbers
from calibrant.graphs.formats.prediction_file import FORMAT, Predictions
from calibrant.graphs.formats.prediction_jsonl import record_of
from calibrant.graphs.formats.records import (
    Box,
    DatasetBuilder,
    Name,
    Size,
    checked,
    corners,
    look_up,
)
from calibrant.graphs.formats.relation_keys import with_relations_under
from calibrant.tables.cells import clean_name

_BACKGROUND = "__background__"
_PREDICTED = "calibrant_predictions"


@dataclass
class _Image(Size):
    id: int | str
    file_name: str | None = None


@dataclass
class _Category:
    id: int
    name: Name


@dataclass
class _Annotation:
    id: int | str
    image_id: int | str
    category_id: int
    bbox: Box
    score: float | None = None


@dataclass
class _Relation:
    image_id: int | str
    subject_id: int | str
    object_id: int | str
    predicate_id: int


@dataclass
class _File:
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]
    rel_categories: list[_Category] = field(default_factory=list)
    rel_annotations: list[_Relation] = field(default_factory=list)


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read(path: Path, document: Any) -> GraphDataset:
    with located(path):
        document = with_relations_under("rel_annotations", document, ["images", "annotations"])
        file = checked(_File, document)
        if file.rel_annotations and not file.rel_categories:
            raise DataError('its predicates have no names. List them under "rel_categories".')
        classes, predicates = (
            {item.id: item.name for item in sorted(items, key=lambda item: item.id)}
            for items in (file.categories, file.rel_categories)
        )
        images = {image.id: image for image in file.images}
        if len(images) < len(file.images):
            raise DataError("two images have the same id. Give each its own.")
        objects_of, relations_of = defaultdict(list), defaultdict(list)
        for item in file.annotations:
            objects_of[look_up(images, item.image_id, "image").id].append(item)
        for relation in file.rel_annotations:
            relations_of[look_up(images, relation.image_id, "image").id].append(relation)

    builder = DatasetBuilder(
        *([n for n in names.values() if n != _BACKGROUND] for names in (classes, predicates))
    )
    for image in file.images:
        with located(f"{path}, image {image.file_name or image.id}"):
            objects = objects_of[image.id]
            position = {item.id: index for index, item in enumerate(objects)}
            if relations_of[image.id] and len(position) < len(objects):
                raise DataError("two annotations have the same id. Give each its own.")
            builder.add(
                image.file_name,
                (image.width, image.height),
                [(look_up(classes, o.category_id, "category"), corners(*o.bbox)) for o in objects],
                [
                    (
                        look_up(position, relation.subject_id, "annotation"),
                        look_up(position, relation.object_id, "annotation"),
                        look_up(predicates, relation.predicate_id, "predicate"),
                    )
                    for relation in relations_of[image.id]
                ],
                given("score", [item.score for item in objects], "annotations"),
                image.id,
            )
    info = document.get("info")
    return replace(
        builder.build(path),
        predicted=isinstance(info, dict) and _PREDICTED in info,
        category_ids={clean_name(name): id for id, name in classes.items()},
    )


def category_ids(data: GraphDataset) -> list[int]:
    """Return each class's id: the one that its COCO file gave, or else its number from 1."""
    if data.category_ids.keys() >= set(data.classes):
        return [data.category_ids[name] for name in data.classes]
    return list(range(1, len(data.classes) + 1))


def write_predictions(path: Path, predictions: Predictions) -> None:
    """Each relation keeps its score, confidences and decision, under their names in JSON Lines."""
    graphs, marks, predicates = [], [], Vocabulary(predictions.predicates)
    for found in predictions:
        rows = record_of(found, predictions)["relations"]
        ends = [
            (r.pop("subject"), r.pop("object"), predicates.id(r.pop("predicate"))) for r in rows
        ]
        assert found.size is not None
        graph = SceneGraph(found.boxes, found.labels, np.array(ends), found.size, found.image)
        graphs.append(replace(graph, label_scores=found.label_scores))
        marks += rows
    write(path, GraphDataset(graphs, predictions.classes, predicates.names), marks)


def write(path: Path, data: GraphDataset, marks: list[dict[str, Any]] | None = None) -> None:
    """New ids start at 1, since SGG-Benchmark's loader takes 0 for background.

    `marks` has the further fields of each predicted relation.
    """
    images: list[dict[str, Any]] = []
    objects: list[dict[str, Any]] = []
    relations: list[dict[str, Any]] = []
    class_ids = category_ids(data)
    for image, graph in zip(image_ids(data), data, strict=True):
        width, height = graph.size
        images.append({"id": image, "file_name": graph.image, "width": width, "height": height})
        first = len(objects) + 1
        scores = None if graph.label_scores is None else short_numbers(graph.label_scores)
        for index, (x1, y1, x2, y2) in enumerate(short_numbers(graph.boxes)):
            extent = [round(x2 - x1, 9), round(y2 - y1, 9)]
            objects.append(
                {
                    "id": first + index,
                    "image_id": image,
                    "category_id": class_ids[graph.labels[index]],
                    "bbox": [x1, y1, *extent],
                    "area": round(extent[0] * extent[1], 4),
                    "iscrowd": 0,
                }
                | ({"score": scores[index]} if scores else {})
            )
        for subject, target, predicate in graph.relations.tolist():
            relations.append(
                {
                    "id": len(relations) + 1,
                    "image_id": image,
                    "subject_id": first + subject,
                    "object_id": first + target,
                    "predicate_id": predicate + 1,
                }
                | (marks[len(relations)] if marks else {})
            )
    document = {
        "info": {} if marks is None else {_PREDICTED: FORMAT},
        "images": images,
        "categories": _categories(zip(class_ids, data.classes, strict=True)),
        "annotations": objects,
        "rel_categories": _categories(enumerate(data.predicates, 1)),
        "rel_annotations": relations,
    }
    with write_text(path) as file:
        file.write(json.dumps(document))


def _categories(names: Iterable[tuple[int, str]]) -> list[dict[str, Any]]:
    return [{"id": id, "name": name} for id, name in names]
