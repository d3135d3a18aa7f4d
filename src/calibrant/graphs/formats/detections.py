"""Detections from any detector: our JSON Lines, a COCO file, or a COCO list of results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from calibrant.arrays import Floats
from calibrant.errors import DataError, located
from calibrant.files import plain_name
from calibrant.graphs.data.checks import check_boxes
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats import coco, jsonl
from calibrant.graphs.formats.image_index import ImageIndex, image_ids
from calibrant.graphs.formats.reading import read_graphs
from calibrant.graphs.formats.records import Box, checked, corners, look_up, read_json


@dataclass
class _Result:
    image_id: int | str
    category_id: int
    bbox: Box
    score: Annotated[float, Field(ge=0, le=1)]


def named_detector(path: Path) -> str | None:
    """Return the "detector" on the first line of a JSON Lines file."""
    if plain_name(path).suffix.lower() not in jsonl.SUFFIXES:
        return None
    return next((record.detector for _, record in jsonl.read_records(path)), None)


def read_detections(path: Path, data: GraphDataset) -> tuple[list[str], list[Floats]]:
    """Return the class names, and a table for each image of `data`.

    Its columns are x1, y1, x2, y2 as shares of the image, the score, and the class.
    """
    if plain_name(path).suffix.lower() != ".json":
        found = read_graphs(path)
    elif coco.recognises(document := read_json(path)):
        found = coco.read(path, document)
    else:
        with located(path):
            return data.classes, _result_tables(document, data)
    return match_detections(found, data)


def match_detections(found: GraphDataset, data: GraphDataset) -> tuple[list[str], list[Floats]]:
    """Like `read_detections`, for detections that have been read."""
    check_boxes(found)
    index, path = ImageIndex(found), found.path or "the detector's output"
    tables: list[Floats] = []
    for position, graph in enumerate(data):
        if (at := index.find(graph.image, data.image_folder, position)) is None:
            raise DataError(
                f"{data.place(position)}: {path} does not have it. List every image there, "
                "even one with no objects."
            )
        own = found[at]
        scores = np.ones(len(own.labels)) if own.label_scores is None else own.label_scores
        tables.append(np.c_[own.boxes / (own.size * 2), scores, own.labels])
    return found.classes, tables


def _result_tables(document: Any, data: GraphDataset) -> list[Floats]:
    """Results name no files or classes, so they must use the ids of `data` as COCO."""
    ids = image_ids(data)
    classes = {id: label for label, id in enumerate(coco.category_ids(data))}
    rows: dict[int | str, list[tuple[float, ...]]] = {image: [] for image in ids}
    for result in checked(list[_Result], document):
        label = look_up(classes, result.category_id, "category")
        if result.image_id in rows:
            row = (*corners(*result.bbox), result.score, label)
            rows[result.image_id].append(row)
    if not any(rows.values()):
        raise DataError(
            f"none of its image ids is among those of {data.path}. Run the detector on the COCO "
            "file that `calibrant graphs convert` writes from it."
        )
    return [
        np.reshape(rows[image], (-1, 6)) / (*graph.size, *graph.size, 1, 1)
        for image, graph in zip(ids, data, strict=True)
    ]
