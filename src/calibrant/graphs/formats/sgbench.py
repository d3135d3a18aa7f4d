"""Submissions to SGBench, in the ids of the ground truth that they will be scored against."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.arrays import Ints
from calibrant.errors import DataError
from calibrant.files import write_text
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import GraphDataset, Vocabulary
from calibrant.graphs.formats.image_index import image_ids
from calibrant.graphs.formats.jsonl import short_numbers
from calibrant.graphs.formats.pairing import pair_up
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.metrics.matching import DEPTH


def write(path: Path, predictions: Predictions, truth: GraphDataset) -> None:
    class_ids = Vocabulary(truth.classes).ids(predictions.classes)
    predicate_ids = Vocabulary(truth.predicates).ids(predictions.predicates)
    ids = image_ids(truth)
    images = [
        {"id": ids[index]} | _entry(prediction, class_ids, predicate_ids)
        for index, prediction in pair_up(predictions, truth)
        if len(prediction.boxes)  # SGBench fails on an image without boxes.
    ]
    if not images:
        raise DataError(f"{path}: no image has a predicted object, so there is nothing to write.")
    with write_text(path) as file:
        file.write(json.dumps({"version": 1, "images": images}))


def _entry(prediction: GraphPrediction, class_ids: Ints, predicate_ids: Ints) -> dict[str, Any]:
    best = prediction.one_a_pair().ranked(DEPTH)
    boxes, labels = short_numbers(prediction.boxes), class_ids[prediction.labels].tolist()
    entry = {
        # Its manual asks for the first two, and its parser reads the third.
        "bboxes": boxes,
        "categories": labels,
        "annotation": [{"bbox": b, "category": c} for b, c in zip(boxes, labels, strict=True)],
        "triplets": np.column_stack([best.pairs, predicate_ids[best.predicates]]).tolist(),
    }
    if (probs := prediction.predicate_probs) is not None and probs.size:
        scores = (probs * (prediction.pair_weights() * prediction.sizes())[:, None]).ravel()
        top = np.argpartition(-scores, min(DEPTH, scores.size) - 1)[:DEPTH]
        pairs, columns = np.divmod(top[np.argsort(-scores[top])], probs.shape[1])
        rows = np.column_stack([prediction.pairs[pairs], predicate_ids[columns]])
        entry["ng_triplets"] = rows.tolist()
    return entry
