"""Visual Relationship Detection: `annotations_train.json`, with name lists beside it."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from calibrant.errors import located
from calibrant.files import files_beside
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.records import (
    Box,
    DatasetBuilder,
    Name,
    Size,
    checked,
    pick,
    read_companion,
    read_json,
)


@dataclass
class _End:
    category: int
    bbox: Box  # ymin, ymax, xmin, xmax


@dataclass
class _Relation:
    predicate: int
    subject: _End
    object: _End


def recognises(document: Any) -> bool:
    if not isinstance(document, dict) or not all(isinstance(v, list) for v in document.values()):
        return False
    first = next((rows[0] for rows in document.values() if rows), None)
    return isinstance(first, dict) and "predicate" in first


def read(path: Path, document: dict[str, Any]) -> GraphDataset:
    classes = read_companion(path, ["objects.json"], list[Name])
    predicates = read_companion(path, ["predicates.json"], list[Name])
    sizes = _read_sizes(path)
    builder = DatasetBuilder(classes, predicates)
    for image, rows in document.items():
        with located(f"{path}, image {image}"):
            # The file has no instance ids: ends with the same class and box are one object.
            objects: dict[tuple[str, Box], int] = {}
            relations = []
            for row in checked(list[_Relation], rows):
                ends = []
                for end in (row.subject, row.object):
                    top, bottom, left, right = end.bbox
                    key = pick(classes, end.category, "class"), (left, top, right, bottom)
                    ends.append(objects.setdefault(key, len(objects)))
                relations.append((ends[0], ends[1], pick(predicates, row.predicate, "predicate")))
            builder.add(image, sizes.get(PurePath(image).stem), list(objects), relations)
    return builder.build(path, sizes_from="*_image_metadata.json")


def _read_sizes(path: Path) -> dict[str, tuple[float, float]]:
    """Key by stem, since one image has different extensions in the published files."""
    sizes = {}
    for companion in files_beside(path, "*image_metadata.json*"):
        document = read_json(companion)
        with located(companion):
            for image, size in checked(dict[str, Size], document).items():
                sizes[PurePath(image).stem] = size.width, size.height
    return sizes
