"""Short lists of triplets, for people and programs: our JSON Lines, with scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.errors import DataError, located
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import Vocabulary
from calibrant.graphs.formats import jsonl
from calibrant.graphs.formats.prediction_file import FORMAT, Predictions, confidence_names


def holds_predictions(path: Path) -> bool:
    """Whether the first relation has a score."""
    for _, record in jsonl.read_records(path):
        if record.relations:
            return record.relations[0].score is not None
    return False


def read(path: Path) -> Predictions:
    classes, predicates = Vocabulary(), Vocabulary()
    for _, record in jsonl.read_records(path):
        classes.ids(item.label for item in record.objects)
        predicates.ids(item.predicate for item in record.relations)

    def predictions() -> Iterator[GraphPrediction]:
        for place, record in jsonl.read_records(path):
            with located(place):
                prediction = _prediction(record, classes, predicates)
            yield prediction

    return Predictions(
        predictions, classes.names, predicates.names, path, path.parent, whole_vocabulary=False
    )


def write(path: Path, predictions: Predictions) -> None:
    jsonl.write_records(path, (record_of(prediction, predictions) for prediction in predictions))


def _prediction(
    record: jsonl.ImageRecord, classes: Vocabulary, predicates: Vocabulary
) -> GraphPrediction:
    rows = record.relations
    if jsonl.given("score", [row.score for row in rows], "relations"):
        if np.isnan([row.score or 0 for row in rows]).any():
            raise DataError("a relation's score is NaN. Give each a number.")
        rows = sorted(rows, key=lambda row: -(row.score or 0))
    # Format 1 has one predicate for a pair, so of several only the best counts.
    format, best = _format(record), dict[object, jsonl.RelationRecord]()
    for row in rows:
        best.setdefault((row.subject, row.object, format > 1 and predicates.id(row.predicate)), row)
    rows = list(best.values())
    fields: dict[str, Any] = {
        field: jsonl.given(name, [getattr(row, name) for row in rows], "relations")
        for field, name in confidence_names(format).items()
    }
    decisions = [str(row.decision).strip().lower() for row in rows]
    if rows and set(decisions) <= {"accept", "review"}:
        fields["accepted"] = [decision == "accept" for decision in decisions]
    fields |= {
        "boxes": [item.box for item in record.objects],
        "labels": classes.ids(item.label for item in record.objects),
        "label_scores": record.label_scores() or np.ones(len(record.objects)),
        "pairs": [(row.subject, row.object) for row in rows],
        "predicates": predicates.ids(row.predicate for row in rows),
        # Relations with no score rank in the order written.
        "scores": [
            1 / rank if row.score is None else row.score for rank, row in enumerate(rows, 1)
        ],
        "size": (record.width, record.height),
    }
    return GraphPrediction(**fields, predicate_probs=None, image=record.image)


def _format(record: jsonl.ImageRecord) -> int:
    """A line that does not say is of format 1, unless it uses a name that format 1 lacked."""
    newer = any(row.predicate_confidence is not None for row in record.relations)
    return record.calibrant_format or (2 if newer else 1)


def record_of(prediction: GraphPrediction, names: Predictions) -> dict[str, Any]:
    relations = _relations(prediction, names)
    if prediction.triplets is not None and prediction.triplets.accepted is not None:
        # A promise speaks of all accepted triplets together, a pair's further ones too.
        accepted = _relations(prediction.listed().take(prediction.triplets.accepted), names)
        chosen = {tuple(relation.values()) for relation in relations}
        relations += [one for one in accepted if tuple(one.values()) not in chosen]
    record = jsonl.image_record(prediction, names.classes)
    return record | {"relations": relations, "calibrant_format": FORMAT}


def _relations(prediction: GraphPrediction, names: Predictions) -> list[dict[str, Any]]:
    prediction = prediction.ranked()
    columns = {
        "subject": prediction.pairs[:, 0].tolist(),
        "predicate": [names.predicates[index] for index in np.asarray(prediction.predicates)],
        "object": prediction.pairs[:, 1].tolist(),
        "score": np.asarray(prediction.scores).tolist(),
    }
    for name in confidence_names(FORMAT):
        if (values := getattr(prediction, name)) is not None:
            columns[name] = values.tolist()
    if prediction.accepted is not None:
        columns["decision"] = np.where(prediction.accepted, "accept", "review").tolist()
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
