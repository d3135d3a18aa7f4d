"""A scene-graph model that answers requests: see `records.Predictor`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant.calibration.certify import percent
from calibrant.errors import DataError, SettingError, located, warn
from calibrant.graphs.data.checks import check_boxes, check_known_classes
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.decisions.rule import Rule
from calibrant.graphs.formats.jsonl import image_record, read_list
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.prediction_jsonl import record_of
from calibrant.graphs.predicting import Keep
from calibrant.graphs.predictor import GraphPredictor
from calibrant.graphs.short_lists import short_list
from calibrant.graphs.vision.detectors import detector_name, is_detections_file
from calibrant.graphs.vision.features import OWN
from calibrant.graphs.vision.model_inputs import InputOptions, ModelInputs
from calibrant.graphs.vision.photo_sets import PhotosAtHand
from calibrant.review.photos import blank_photo, check_photo_count, received_photo
from calibrant.review.records import (
    Claim,
    Item,
    ModelCard,
    Photos,
    Prediction,
    Record,
    TooLarge,
    checked_id,
)
from calibrant.review.store import Store
from calibrant.store import digest

PHOTO = "photo"
MAX_OBJECTS = 200  # of an image in a request
MAX_PAIRS = 1_000_000  # of a request

_REQUEST = Path("the request")
_CAP = 8  # An image weighs as at most so many triplets.
_IMAGES_AT_ONCE = 32
_LONGEST_NAME = 200


class ServedGraphModel:
    """All its rows are of one origin, since a promise is for one task and detector.

    They bring their own boxes; or only a photo, if a detector is run; or the scored objects of
    the detector that `scored_by` names.
    """

    def __init__(
        self,
        model: GraphPredictor,
        name: str,
        task: str | None = None,
        detector: str | None = None,
        class_map: Mapping[str, str] | None = None,
        balance: float | None = None,
        rel_nms: bool = False,
        scored_by: str | None = None,
    ) -> None:
        if model.feature_spec and model.feature_spec.backbone == OWN:
            raise SettingError(f"{name} needs your own feature maps, which no row can bring.")
        self.model, self._balance, self._rel_nms = model, balance, rel_nms
        self._options = InputOptions(task=task, detector=detector, class_map=class_map)
        self._scored_by, self._detects = scored_by, False
        if not scored_by:
            _, source = model.source_of_objects(GraphDataset([], [], []), False, self._options)
            self._scored_by = _ready_made(source)
            self._detects = source is not None and not self._scored_by
        objects = [] if self._detects else [_an_object(model, self._scored_by, at) for at in (0, 9)]
        row = Prediction("", {"width": 64, "height": 64, "objects": objects})
        row.photos[PHOTO] = blank_photo()
        self.rule = self.rule_for(inputs := self.prepare([row]))
        self.card = card_for(name, inputs, self.rule)
        self.predict([row])  # so that no request waits for a network to load

    def warn_of_what_is_missing(self) -> None:
        if missing := self.model.decider.what_is_missing(self.rule):
            warn(missing)

    def read(self, records: Sequence[Any]) -> list[Prediction]:
        for place, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise DataError(f"{_REQUEST}, entry {place}: this is not an object.")
        check_photo_count(sum(_photo_key(record) is not None for record in records))
        rows = []
        for place, record in enumerate(records, 1):
            with located(f"{_REQUEST}, entry {place}"):
                rows.append(self._row(record))
        data = read_list(_REQUEST, [new.row for new in rows])
        counts = [len(graph.boxes) for graph in data]
        if max(counts) > MAX_OBJECTS or sum(count**2 for count in counts) > MAX_PAIRS:
            raise TooLarge(
                f"A request may have {MAX_OBJECTS} objects an image, and {MAX_PAIRS:,} pairs of "
                "objects in all. Send fewer."
            )
        for at, (new, graph) in enumerate(zip(rows, data, strict=True)):
            if len(graph.boxes) and (graph.label_scores is None) == bool(self._scored_by):
                advice = (
                    "Give each its score, since this server takes a detector's objects."
                    if self._scored_by
                    else "Leave out the scores, or serve with --detector DETECTIONS.jsonl."
                )
                raise DataError(f"{data.place(at)}: its objects are of another kind. {advice}")
            new.row = image_record(graph, data.classes)
        for at in range(len(data)):  # Each alone, so that no batch of others fails because of it.
            check_boxes(data.take([at]))
        if self.rule.origin.task == "predcls":
            check_known_classes(data, self.model.classes)
        return rows

    def predict(self, rows: Sequence[Prediction]) -> None:
        for start in range(0, len(rows), _IMAGES_AT_ONCE):
            inputs = self.prepare(some := rows[start : start + _IMAGES_AT_ONCE])
            for new, raw in zip(some, self.model.raw_predictions(inputs), strict=True):
                _fill(new, short_list(self.rule(raw)), inputs, self.model)

    def advise(self, items: Sequence[Item], photos_of: Callable[[Item], Photos]) -> list[Record]:
        return [{} for _ in items]

    def prepare(self, rows: Sequence[Prediction]) -> ModelInputs:
        # Without names, which would be matched, and may recur among the requests of a batch.
        found = read_list(_REQUEST, [new.row | {"image": None} for new in rows])
        photos = [new.photos.get(PHOTO, b"") for new in rows]
        data = PhotosAtHand(found.graphs, found.classes, found.predicates, _REQUEST, photos=photos)
        options = self._options.copy()
        if self._scored_by:
            options |= {"task": "sgdet", "detector": data}  # type: ignore[typeddict-item]
        return self.model.prepare(data, annotated=False, **options)

    def rule_for(self, inputs: ModelInputs) -> Rule:
        origin = self.model.rule(inputs).origin
        origin = replace(origin, detector=self._scored_by or origin.detector)
        return self.model.decider.rule(origin, self._balance, self._rel_nms)

    def _row(self, record: Record) -> Prediction:
        id = "" if record.get("id") is None else checked_id(record["id"])
        row: Record = record | {"relations": []}
        photos: Photos = {}
        if key := _photo_key(record):
            photos[PHOTO], (width, height) = received_photo(row.pop(key))
            row = {"width": width, "height": height} | row
            if self._detects:
                row |= {"width": width, "height": height, "objects": []}
        elif self._detects or self.model.feature_spec:
            raise DataError(
                'it has no photo. The server opens no path or address: send "photo", as an upload '
                "or in base64."
            )
        if "objects" not in row:
            raise DataError('it has no "objects". Give their boxes, or serve with --detector.')
        return Prediction(id, row, photos)


def queue_images(
    store: Store, model: GraphPredictor, name: str, inputs: ModelInputs, rule: Rule
) -> Keep:
    """Return what `graphs.predicting.predict_file` calls with each image of a file."""
    store.take_up(card := card_for(name, inputs, rule))
    source = inputs.objects if _ready_made(inputs.detector) else inputs.data

    def keep(index: int, short: GraphPrediction) -> bool:
        path = inputs.data.image_path(inputs.data[index])
        new = Prediction("", image_record(source[index], source.classes))
        if path and path.is_file():
            new.photos[PHOTO] = path.read_bytes()
        # Other folders have photos of the same name.
        new.id = f"{(short.image or str(index + 1))[-_LONGEST_NAME:]}:{new.short_digest}"
        _fill(new, short, inputs, model)
        store.add_all(card, [new])
        return "reason" not in new.answer

    return keep


def card_for(name: str, inputs: ModelInputs, rule: Rule) -> ModelCard:
    claims, scored = [], _ready_made(inputs.detector) is not None
    if rule.promise and (found := rule.promise.certificate).certified:
        statement = f"at least {percent(found.accuracy)} of accepted triplets are right"
        claims.append(Claim("accuracy", found.accuracy, statement, _CAP))
    detector = None if scored else inputs.options.get("detector")
    options = {
        "task": inputs.task,
        "detector": detector and str(detector),
        "class_map": dict(inputs.options.get("class_map") or {}),
        "balance": rule.balance,
        "rel_nms": rule.rel_nms,
        "scored_by": rule.origin.detector if scored else None,
    }
    key = digest(rule.coverage, rule.promise)
    return ModelCard(key, "graphs", name, claims, {"options": options})


def _ready_made(source: object) -> str | None:
    """Name the detector, if its objects come from a file."""
    if isinstance(source, GraphDataset) or (
        isinstance(source, str | Path) and is_detections_file(source)
    ):
        return detector_name(source)
    return None


def _photo_key(record: Record) -> str | None:
    """In a file, `image` is a name. Here it may also be the photo, which is longer than any."""
    if record.get(PHOTO) is not None:
        return PHOTO
    for key, cell in record.items():
        if isinstance(cell, bytes) or (key == "image" and len(str(cell)) > _LONGEST_NAME):
            return key
    return None


def _an_object(model: GraphPredictor, scored_by: str | None, corner: int) -> Record:
    found = {"label": model.classes[0], "box": [corner, corner, corner + 9, corner + 9]}
    return found | {"score": 1.0} if scored_by else found


def _fill(
    new: Prediction, short: GraphPrediction, inputs: ModelInputs, model: GraphPredictor
) -> None:
    names = Predictions(lambda: iter(()), inputs.objects.classes, model.predicates)
    named = {"image": new.row["image"]} if "image" in new.row else {}
    new.answer = {"id": new.id} | named | record_of(short, names)
    chances = (r.get("confidence", min(r["score"], 1)) for r in new.answer["relations"])
    new.confidence = max(chances, default=0.0)
