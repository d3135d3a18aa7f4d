"""GQA: the GQA-200 files of SHA-GCL, and the raw `*_sceneGraphs.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from calibrant.errors import DataError, located
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.records import (
    Box,
    DatasetBuilder,
    Name,
    Size,
    checked,
    corners,
    pick,
    tidy_phrase,
    warn_of_dangling,
)
from calibrant.graphs.formats.relation_keys import with_relations_under
from calibrant.graphs.formats.vocabularies import GQA_NAMES, read_names

_VALIDATION_IMAGES = 5000
_TEST_FILE_IMAGES = 8209
_SKIPPED_TEST_IMAGE = 5579


@dataclass
class _Lists:
    filenames_all: list[str]
    img_info_all: list[Size]
    gt_boxes_all: list[list[Box]]
    gt_classes_all: list[list[int]]
    relationships_all: list[list[tuple[int, int, int]]]


@dataclass
class _RawRelation:
    name: str
    object: str


@dataclass
class _RawObject:
    name: Name
    x: float
    y: float
    w: float
    h: float
    relations: list[_RawRelation] = field(default_factory=list)


@dataclass
class _RawImage(Size):
    objects: dict[str, _RawObject]


def recognises_200(document: Any) -> bool:
    return isinstance(document, dict) and "filenames_all" in document


def read_200(path: Path, document: Any) -> GraphDataset:
    classes, predicates = read_names(path, [GQA_NAMES])
    with located(path):
        columns = vars(checked(_Lists, document)).values()
        if len({len(column) for column in columns}) > 1:
            raise DataError("its lists differ in length. Give each one entry an image.")
    builder = DatasetBuilder(classes[1:], predicates[1:])
    for image, size, boxes, labels, rows in zip(*columns, strict=True):
        with located(f"{path}, image {image}"):
            if len(boxes) != len(labels):
                raise DataError(f"it has {len(boxes)} boxes, but {len(labels)} classes.")
            names = [pick(classes, label, "class", first=1) for label in labels]
            relations = [(s, o, pick(predicates, p, "predicate", first=1)) for s, o, p in rows]
            objects = list(zip(names, boxes, strict=True))
            builder.add(image, (size.width, size.height), objects, relations)
    data = builder.build(path)
    usable = [index for index, graph in enumerate(data) if len(graph.relations)]
    if "test" in path.name.lower():
        if len(data) == _TEST_FILE_IMAGES:
            usable = [index for index in usable if index != _SKIPPED_TEST_IMAGE]
        # The published protocol validates on images that stay in the test split.
        data.splits = {"val": usable[:_VALIDATION_IMAGES], "test": usable}
    elif "train" in path.name.lower():
        data.splits = {"train": usable}
    return data


def recognises_raw(document: Any) -> bool:
    first = next(iter(document.values()), None) if isinstance(document, dict) else None
    return isinstance(first, dict) and isinstance(first.get("objects"), dict)


def _with_relations(record: Any) -> Any:
    """Each object holds the relations of which it is the subject."""
    if not isinstance(record, dict) or not isinstance(objects := record.get("objects"), dict):
        return record
    if with_relations_under("relations", record).get("relations"):
        raise DataError('its relations lie beside its objects. Give each subject its "relations".')
    return record | {
        "objects": {k: with_relations_under("relations", o) for k, o in objects.items()}
    }


def read_raw(path: Path, document: dict[str, Any]) -> GraphDataset:
    builder, dangling = DatasetBuilder(), 0
    for name, record in document.items():
        with located(f"{path}, image {name}"):
            image = checked(_RawImage, _with_relations(record))
            position = {key: index for index, key in enumerate(image.objects)}
            items = list(image.objects.values())
            relations = [
                (subject, position[relation.object], tidy_phrase(relation.name))
                for subject, item in enumerate(items)
                for relation in item.relations
                if relation.object in position and relation.name.strip()
            ]
            dangling += sum(len(item.relations) for item in items) - len(relations)
            objects = [(tidy_phrase(o.name), corners(o.x, o.y, o.w, o.h)) for o in items]
            builder.add(f"{name}.jpg", (image.width, image.height), objects, relations)
    warn_of_dangling(path, dangling)
    return builder.build(path)
