"""Our own format: JSON Lines, one image a line, with names rather than ids."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from calibrant.arrays import Floats
from calibrant.errors import DataError, located
from calibrant.files import write_text
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.records import Box, DatasetBuilder, Name, Size, checked, parse_json
from calibrant.graphs.formats.relation_keys import with_relations_under
from calibrant.text_files import read_lines

SUFFIXES = (".jsonl", ".ndjson")

Index = Annotated[int, Field(ge=0, lt=1 << 31)]


@dataclass
class ObjectRecord:
    label: Name
    box: Box
    score: float | None = None


@dataclass
class RelationRecord:
    subject: Index
    predicate: Name
    object: Index
    score: float | None = None
    confidence: float | None = None  # in format 1, what is now `predicate_confidence`
    predicate_confidence: float | None = None
    match_probability: float | None = None  # format 1's name for `confidence`
    decision: Any = None

    @property
    def predicted(self) -> bool:
        """Whether it bears the marks of a model's output."""
        marks = self.confidence, self.predicate_confidence, self.decision
        return self.score is not None and any(mark is not None for mark in marks)


@dataclass
class ImageRecord(Size):
    objects: list[ObjectRecord]
    relations: list[RelationRecord] = field(default_factory=list)
    image: str | None = None
    detector: str | None = None  # in a detections file, which one made it
    calibrant_format: int | None = None  # in predictions, from format 2 on

    def label_scores(self) -> list[float] | None:
        return given("score", [item.score for item in self.objects], "objects")


def given(name: str, values: list[float | None], owners: str) -> list[float] | None:
    """Return an optional field that all records have, or `None` if none has it."""
    present = [value for value in values if value is not None]
    if 0 < len(present) < len(values):
        raise DataError(f"only some {owners} have a {name}. Give it for all, or for none.")
    return present or None


def read_records(path: Path) -> Iterator[tuple[str, ImageRecord]]:
    """Yield each line's place and content."""
    for number, line in enumerate(read_lines(path, option=False), 1):
        if not line.isspace():
            with located(place := f"{path}, line {number}"):
                if line.strip() in ("[", "{"):
                    raise DataError("a value goes on over several lines. Name the file .json.")
                document = parse_json(line)
            yield _named_record(place, document)


def read(path: Path) -> GraphDataset:
    return _build(path, read_records(path))


def recognises(document: Any) -> bool:
    """Whether a JSON file holds our records, as a list or one alone."""
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and {"objects", "width"} <= first.keys()


def read_list(path: Path, document: Any) -> GraphDataset:
    records = enumerate(document if isinstance(document, list) else [document], 1)
    return _build(path, (_named_record(f"{path}, entry {at}", item) for at, item in records))


def _named_record(place: str, document: Any) -> tuple[str, ImageRecord]:
    if isinstance(document, dict) and isinstance(document.get("image"), str):
        place += f", image {document['image']}"
    with located(place):
        return place, checked(ImageRecord, with_relations_under("relations", document, ["objects"]))


def _build(path: Path, records: Iterable[tuple[str, ImageRecord]]) -> GraphDataset:
    builder, predicted = DatasetBuilder(), False
    for place, record in records:
        predicted = predicted or any(item.predicted for item in record.relations)
        with located(place):
            builder.add(
                record.image,
                (record.width, record.height),
                [(item.label, item.box) for item in record.objects],
                [(item.subject, item.object, item.predicate) for item in record.relations],
                record.label_scores(),
            )
    return replace(builder.build(path), predicted=predicted)


def write(path: Path, data: GraphDataset) -> None:
    def record(graph: SceneGraph) -> dict[str, Any]:
        relations = [
            {"subject": subject, "predicate": data.predicates[predicate], "object": target}
            for subject, target, predicate in graph.relations.tolist()
        ]
        return image_record(graph, data.classes) | {"relations": relations}

    write_records(path, map(record, data))


def image_record(graph: SceneGraph | GraphPrediction, classes: Sequence[str]) -> dict[str, Any]:
    """Return a line's fields, but for the relations."""
    objects: list[dict[str, Any]] = [
        {"label": classes[label], "box": box}
        for label, box in zip(graph.labels.tolist(), short_numbers(graph.boxes), strict=True)
    ]
    if graph.label_scores is not None:
        for item, score in zip(objects, short_numbers(graph.label_scores), strict=True):
            item["score"] = score
    if graph.size is None:
        raise DataError("JSON Lines needs each image's size. Give the predictions a `size`.")
    named = {} if graph.image is None else {"image": graph.image}
    return named | {"width": graph.size[0], "height": graph.size[1], "objects": objects}


def short_numbers(values: Floats) -> Any:
    """Return float32 values as lists of the shortest decimals that read back the same."""
    if not (values % 1).any():
        return values.astype(np.int64).tolist()
    return values.astype(str).astype(np.float64).tolist()


def write_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    with write_text(path) as file:
        for record in records:
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
