"""A label model that answers requests: see `records.Predictor`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.calibration import Certificate
from calibrant.calibration.certify import percent
from calibrant.errors import DataError, located
from calibrant.labels.base import SetClassifier
from calibrant.labels.dataset import Dataset
from calibrant.labels.decisions import Decisions
from calibrant.labels.explaining import explain
from calibrant.labels.features.photo_cells import check_photos
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.table import dataset_of
from calibrant.labels.predicting import Keep, predict_and_decide
from calibrant.labels.rerank.reranker import Reranker
from calibrant.labels.sets import Sets
from calibrant.labels.targets import encode_names
from calibrant.pretrained.encoder import leaving_no_trace
from calibrant.review.drift import plain_certificate
from calibrant.review.labels.items import names_of
from calibrant.review.labels.rows import RowForm
from calibrant.review.photos import MAX_PHOTOS, blank_photo, check_photo_count, received_photo
from calibrant.review.records import Claim, Item, ModelCard, Photos, Prediction, Record, checked_id
from calibrant.review.store import Store
from calibrant.store import digest
from calibrant.tables import Table
from calibrant.tables.json_lines import table_of

_REQUEST = "the request"
_ALTERNATIVES = 4
_TAGS_A_ROW = 6  # the most that a spot check weighs
_DECIDED = ("decision", "reason", "sure_labels", "possible_labels")
_STORED = ("id", "labels", "confidence", *_DECIDED)


class ServedLabelModel:
    def __init__(self, model: SetClassifier, name: str) -> None:
        self.model, self.form, self._layout = model, RowForm.of(model), model.layout
        labels, promises = names_of(model.classes_.tolist()), model.promises
        made = [promise.certificate for promise in promises if promise.certificate.certified]
        self._watched = made[0] if made else None
        details: Record = {"form": asdict(self.form), "labels": labels}
        if self._watched:
            details["certificate"] = plain_certificate(self._watched)
        key = digest(promises, labels, self.form.columns, model.training_keys_)
        self.card = ModelCard(key, "labels", name, list(map(_claim, made)), details)

    def warm_up(self) -> None:
        """Load and compile all that a request needs."""
        self.model.warn_if_void()
        photos = dict.fromkeys(self.form.photos, blank_photo())
        self.predict([new := Prediction("", dict.fromkeys(self.form.texts, "a word"), photos)])
        self.advise([Item(0, "", 0, False, new.row, new.answer, [], None)], lambda _: photos)

    def read(self, records: Sequence[Any]) -> list[Prediction]:
        table = table_of(records, _REQUEST)
        photos = self._take_photos(table)
        request = DatasetRequest(_REQUEST, len(records), self._layout, labelled=False)
        data = dataset_of(request, table, 0)
        if self.form.matrix and data.X.shape[1] != self._layout.width:
            raise DataError(
                f"The request has {data.X.shape[1]:,} features, but the model takes "
                f"{self._layout.width:,}."
            )
        return self._rows(data, photos)

    @leaving_no_trace()
    def predict(self, rows: Sequence[Prediction]) -> None:
        X = self.form.features([new.row for new in rows], [new.photos for new in rows])
        batch = Dataset(X, Sets((len(rows), 0)), np.arange(len(rows)), self._layout, _REQUEST)
        self._fill(rows, *predict_and_decide(self.model, batch))

    @leaving_no_trace()
    def advise(self, items: Sequence[Item], photos_of: Callable[[Item], Photos]) -> list[Record]:
        """The words that explain each suggestion, and the next likeliest sets."""
        advice: list[Record] = [{"alternatives": [], "explanation": {}} for _ in items]
        if not items or (self.form.photos and len(items) > MAX_PHOTOS):
            return advice
        X = self.form.features([item.row for item in items], list(map(photos_of, items)))
        suggested = [names_of(item.answer["labels"]) for item in items]
        if not self.form.photos or self.form.texts:
            known = self.card.details["labels"]
            sets = encode_names(suggested, known)[0][:, : len(known)]
            for found, words in zip(advice, explain(self.model, X, sets), strict=True):
                found["explanation"] = dict(zip(names_of([*words]), words.values(), strict=True))
        if isinstance(self.model, Reranker):
            likeliest = self.model.predict_top(X, _ALTERNATIVES + 1)
            for found, own, ranked in zip(advice, suggested, likeliest, strict=True):
                others = (names_of(labels) for labels, _ in ranked)
                found["alternatives"] = [s for s in others if set(s) != set(own)][:_ALTERNATIVES]
        return advice

    def queue_in(self, store: Store) -> Keep:
        """Return what `labels.predict_file` calls with each batch of a file."""
        store.take_up(self.card)

        def keep(batch: Dataset, found: dict[str, Any], decisions: Decisions) -> None:
            rows = self._rows(batch, self._read_photos(batch))
            self._fill(rows, found, decisions)
            for new, number in zip(rows, batch.ids.tolist(), strict=True):
                # A row's place alone would be the same in every file.
                new.id = new.id or f"{Path(batch.source).name:.200}:{number}:{new.short_digest}"
            with located(batch.source):
                store.add_all(self.card, rows)
            for name in found.keys() & _DECIDED:
                found[name] = [new.answer[name] for new in rows]

        return keep

    def _take_photos(self, table: Table) -> list[Photos]:
        """Empty the photos' cells, so that nothing in a request can be taken for a path."""
        photos: list[Photos] = [{} for _ in range(len(table))]
        check_photo_count(sum(bool(cell) for n in self.form.photos for cell in table.cells(n)))
        for name in self.form.photos:
            for row, cell in enumerate(table.cells(name)):
                with located(table.place(row, name)):
                    photos[row] |= {name: received_photo(cell)[0]} if cell else {}
            table.data[table.require(name)] = [""] * len(table)
        for name, cells in table.data.items():
            if isinstance(cells[0], bytes):
                raise DataError(f"The model has no column of photos {name!r:.60} for an upload.")
        return photos

    def _read_photos(self, batch: Dataset) -> list[Photos]:
        photos: list[Photos] = [{} for _ in range(len(batch))]
        for name in self.form.photos:
            for row in np.flatnonzero(check_photos(column := batch.X.values[name])):
                photos[row][name] = column[row].source.read_bytes()
        return photos

    def _rows(self, data: Dataset, photos: list[Photos]) -> list[Prediction]:
        named = data.ids.dtype == object
        with located(data.source):
            ids = [checked_id(id) if named and id else "" for id in data.ids]
        return list(map(Prediction, ids, self.form.records(data, photos), photos, strict=True))

    def _fill(self, rows: Sequence[Prediction], found: Record, decisions: Decisions) -> None:
        names = [name for name in found if name in _STORED]
        columns = [found[name].tolist() if name == "confidence" else found[name] for name in names]
        watched = decisions.watched_by(self._watched) if self._watched else decisions.confidence
        lines = zip(*columns, strict=True)
        for new, confidence, values in zip(rows, watched.tolist(), lines, strict=True):
            new.answer, new.confidence = dict(zip(names, values, strict=True)), confidence


def _claim(certificate: Certificate) -> Claim:
    measure, label = certificate.subject
    tags = "tags" if label is None else f"tags {label!r}"
    promised = {
        "accuracy": "accepted rows are exactly right",
        "precision": f"sure {tags} are right",
        "recall": f"true {tags} are listed as possible",
    }[measure]
    cap = _TAGS_A_ROW if measure != "accuracy" and label is None else 1
    statement = f"at least {percent(certificate.accuracy)} of {promised}"
    return Claim(measure, certificate.accuracy, statement, cap, label)
