"""Raw Visual Genome: `scene_graphs.json` and `relationships.json`, with `image_data.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from calibrant.errors import located
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.records import (
    DatasetBuilder,
    Size,
    checked,
    corners,
    find_companion,
    read_companion,
    tidy_phrase,
    warn_of_dangling,
)

IMAGE_DATA = "*image_data.json"


@dataclass
class ImageData(Size):
    image_id: int | str
    file_name: str | None = None

    @property
    def name(self) -> str:
        return self.file_name or f"{self.image_id}.jpg"


@dataclass
class _Object:
    object_id: int
    x: float
    y: float
    w: float
    h: float
    name: str = ""
    names: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return tidy_phrase(self.name or next(iter(self.names), "")) or "unnamed"


@dataclass
class _Relationship:
    predicate: str
    subject_id: int | None = None
    object_id: int | None = None
    subject: _Object | None = None
    object: _Object | None = None


@dataclass
class _Image:
    relationships: list[_Relationship]
    image_id: int | None = None
    objects: list[_Object] = field(default_factory=list)


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    if not isinstance(first, dict) or "relationships" not in first:
        return False
    objects = first.get("objects")  # Our own records may use that key too, but they have a "box".
    item = objects[0] if isinstance(objects, list) and objects else None
    return not (isinstance(item, dict) and "box" in item)


def read_image_data(path: Path) -> list[ImageData]:
    if find_companion(path, [IMAGE_DATA]) is None:
        return []
    return read_companion(path, [IMAGE_DATA], list[ImageData])


def read(path: Path, document: list[Any]) -> GraphDataset:
    sizes = {str(item.image_id): (item.width, item.height) for item in read_image_data(path)}
    builder, dangling = DatasetBuilder(), 0
    for number, record in enumerate(document, 1):
        with located(f"{path}, image number {number}"):
            image = checked(_Image, record)
            objects = {item.object_id: item for item in image.objects}
            triplets = []
            for row in image.relationships:
                for end in filter(None, (row.subject, row.object)):
                    objects.setdefault(end.object_id, end)
                subject = row.subject.object_id if row.subject else row.subject_id
                target = row.object.object_id if row.object else row.object_id
                triplets.append((subject, target, tidy_phrase(row.predicate)))
            position: dict[int | None, int] = {key: index for index, key in enumerate(objects)}
            relations = [
                (position[subject], position[target], predicate)
                for subject, target, predicate in triplets
                if subject in position and target in position and predicate
            ]
            dangling += len(triplets) - len(relations)
            boxes = [(o.label, corners(o.x, o.y, o.w, o.h)) for o in objects.values()]
            name = None if image.image_id is None else f"{image.image_id}.jpg"
            builder.add(name, sizes.get(str(image.image_id)), boxes, relations)
    warn_of_dangling(path, dangling)
    return builder.build(path, sizes_from="image_data.json")
