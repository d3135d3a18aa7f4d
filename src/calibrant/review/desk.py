"""A model file at work, with or without a store: all that a server does, apart from HTTP."""

import secrets
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calibrant.errors import (
    CalibrantError,
    DataError,
    ModelFileError,
    SettingError,
    needs_extra,
    note,
    warn,
)
from calibrant.files import StrPath
from calibrant.loading import load
from calibrant.review.records import (
    Prediction,
    Predictor,
    Record,
    StoreError,
    TooLarge,
    kind_named,
)
from calibrant.review.schema import COUNTED
from calibrant.review.status import Status, Watched, status_of
from calibrant.review.store import Store
from calibrant.store import read_kind

MAX_CELLS = 5_000_000  # in a request


class NoStore(SettingError):
    """The queue was asked for, and none is kept."""


def open_predictor(path: StrPath, **graph_options: Any) -> Predictor:
    """Load a model of either kind, ready to answer. The options are `ServedGraphModel`'s."""
    given = {name: value for name, value in graph_options.items() if value is not None}
    kind, name = read_kind(path), Path(path).name
    if kind == "graphs":
        with needs_extra("graphs"):
            from calibrant.review.graphs.predictor import ServedGraphModel

            served = ServedGraphModel(load(path), name, **given)
        served.warn_of_what_is_missing()
        return served
    if kind != "labels":
        raise ModelFileError(f"{path}: this is no model. Give one that `train` wrote.")
    if given:
        raise SettingError(f"{path} predicts labels, and takes no options for scene graphs.")
    from calibrant.review.labels.predictor import ServedLabelModel

    predictor = ServedLabelModel(load(path).with_settings(n_jobs=-1), name)
    predictor.warm_up()
    return predictor


class Desk:
    """Any thread may call it. `model_error` says why a newer file is not the one in use."""

    def __init__(self, path: StrPath, store: Store | None = None, **graph_options: Any) -> None:
        self._path, self._store, self._options = Path(path), store, graph_options
        self._counts = Counter(dict.fromkeys(COUNTED, 0))
        self._using_model = threading.Lock()
        self.model_error: str | None = None
        self._file = self._file_state()
        self.predictor = self._take_up()

    @property
    def store(self) -> Store:
        if self._store is None:
            raise NoStore("This server keeps no queue. Start it with --store queue.db.")
        return self._store

    @property
    def has_store(self) -> bool:
        return self._store is not None

    def predict(self, requests: Sequence[Sequence[Any]]) -> list[list[Record] | CalibrantError]:
        """Answer several requests at once. Each gets its error, or its lines once kept."""
        predictor = self.predictor
        with self._using_model:
            results = [self._read(predictor, records) for records in requests]
            results = self._predict(predictor, results)
        good = {at: rows for at, rows in enumerate(results) if isinstance(rows, list)}
        for rows in good.values():
            for place, new in enumerate(rows, 1):
                new.id = new.id or (secrets.token_hex(10) if self._store else "")
                new.answer["id"] = new.id or place
        if self._store and good:
            for at, refusal in zip(
                good, self._store.add(predictor.card, [*good.values()]), strict=True
            ):
                results[at] = refusal or results[at]
        elif good:
            self._count(predictor, [new for rows in good.values() for new in rows])
        return [[new.answer for new in r] if isinstance(r, list) else r for r in results]

    def hand_out(self, limit: int, reviewer: str | None = None) -> list[Record]:
        """Return questions for one person. A `reviewer` gets their unanswered ones again."""
        predictor = self.predictor
        items = self.store.hand_out(limit, reviewer or secrets.token_hex(10))
        with self._using_model:
            advice = predictor.advise(items, self.store.photos)
        kind = kind_named(predictor.card.kind)
        return [
            kind.question(item) | {"photos": item.photo_names} | more
            for item, more in zip(items, advice, strict=True)
        ]

    def status(self) -> Status:
        card = self.predictor.card
        if self._store:
            return status_of(self._store, card)
        return Status(card, dict(self._counts), list(map(Watched, card.claims)), has_store=False)

    def take_up_new_file(self) -> None:
        """Change models if the file has changed. The old one answers until the new is ready."""
        if (state := self._file_state()) == self._file:
            return
        try:
            self.predictor, self.model_error = self._take_up(self.predictor), None
            note(f"Took up the new {self._path}.")
        except Exception as error:  # No file may end the watch, or the answering.
            if str(error) != self.model_error:
                warn(f"The earlier model stays in use. {error}")
            self.model_error = str(error)
            if isinstance(error, StoreError):
                return  # The file may be sound, so it is tried again.
        self._file = state

    def _take_up(self, before: Predictor | None = None) -> Predictor:
        predictor = open_predictor(self._path, **self._options)
        if before and before.card.kind != predictor.card.kind:
            raise ModelFileError(f"{self._path}: it no longer predicts {before.card.kind}.")
        if self._store:
            self._store.take_up(predictor.card)
        return predictor

    def _file_state(self) -> tuple[int, int, int] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size

    def _read(
        self, predictor: Predictor, records: Sequence[Any]
    ) -> list[Prediction] | CalibrantError:
        try:
            _check_size(records)
            return predictor.read(records) if records else []
        except DataError as error:
            return error

    def _predict(
        self, predictor: Predictor, requests: list[list[Prediction] | CalibrantError]
    ) -> list[list[Prediction] | CalibrantError]:
        try:
            if rows := [new for rows in requests if isinstance(rows, list) for new in rows]:
                predictor.predict(rows)
        except DataError as error:
            if len(requests) == 1:
                return [error]
            # One request's fault must not fail those that happened to come with it.
            return [self._predict(predictor, [request])[0] for request in requests]
        return requests

    def _count(self, predictor: Predictor, rows: list[Prediction]) -> None:
        kind = kind_named(predictor.card.kind)
        decisions = [decision for new in rows for decision in kind.decisions(new.answer)]
        accepted = decisions.count("accept")
        self._counts.update(predictions=len(rows), decided=len(decisions), accepted=accepted)


def _check_size(records: Sequence[Any]) -> None:
    keys = set().union(*(record for record in records if isinstance(record, dict)))
    if len(keys) * len(records) > MAX_CELLS:
        raise TooLarge(f"The request has over {MAX_CELLS:,} cells. Send fewer rows at a time.")
