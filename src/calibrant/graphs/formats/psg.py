"""The boxes of Panoptic Scene Graphs, which is also the ground truth that SGBench reads."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant.errors import located, note
from calibrant.files import write_text
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.image_index import image_ids
from calibrant.graphs.formats.jsonl import short_numbers
from calibrant.graphs.formats.records import Box, DatasetBuilder, Name, Size, checked, pick


@dataclass
class _Annotation:
    bbox: Box
    category_id: int


@dataclass
class _Image(Size):
    image_id: int | str
    file_name: str | None
    annotations: list[_Annotation]
    relations: list[tuple[int, int, int]]


@dataclass
class _File:
    thing_classes: list[Name]
    stuff_classes: list[Name]
    predicate_classes: list[Name]
    test_image_ids: list[int | str]
    data: list[_Image]


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "predicate_classes" in document


def read(path: Path, document: Any) -> GraphDataset:
    with located(path):
        file = checked(_File, document)
    classes, predicates = file.thing_classes + file.stuff_classes, file.predicate_classes
    builder, test_ids = DatasetBuilder(classes, predicates), set(map(str, file.test_image_ids))
    splits: dict[str, list[int]] = {}
    repeats = 0
    for index, image in enumerate(file.data):
        split = "test" if str(image.image_id) in test_ids else "train"
        # OpenPSG and SGBench count a test triplet once, however often it is listed.
        rows = dict.fromkeys(image.relations) if split == "test" else image.relations
        repeats += len(image.relations) - len(rows)
        with located(f"{path}, image {image.file_name or image.image_id}"):
            builder.add(
                image.file_name,
                (image.width, image.height),
                [(pick(classes, o.category_id, "class"), o.bbox) for o in image.annotations],
                [(s, o, pick(predicates, p, "predicate")) for s, o, p in rows],
                image_id=image.image_id,
            )
        if image.relations:
            splits.setdefault(split, []).append(index)
    if repeats:
        note(f"{path}: {repeats:,} repeats of test triplets are left out, as PSG's evaluators do.")
    data = builder.build(path)
    data.splits = splits
    return data


def write(path: Path, data: GraphDataset) -> None:
    """Every class is written as a thing. Without a split of its own, every image is for test."""
    ids = image_ids(data)
    test = data.splits.get("test", []) if data.splits else range(len(data))
    document = {
        "thing_classes": data.classes,
        "stuff_classes": [],
        "predicate_classes": data.predicates,
        "test_image_ids": [ids[index] for index in test],
        "data": [
            {
                "image_id": image,
                "file_name": graph.image,
                "width": graph.size[0],
                "height": graph.size[1],
                "annotations": [
                    {"bbox": box, "category_id": int(label)}
                    for box, label in zip(short_numbers(graph.boxes), graph.labels, strict=True)
                ],
                "relations": graph.relations.tolist(),
            }
            for image, graph in zip(ids, data, strict=True)
        ],
    }
    with write_text(path) as file:
        file.write(json.dumps(document))
