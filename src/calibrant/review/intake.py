"""What becomes of new predictions: which are repeats, which are drawn, and which are queued."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from calibrant.review.queries import add_counts, with_ids
from calibrant.review.records import ModelCard, Prediction, Record, ReusedId, StoreError, kind_named
from calibrant.review.schema import checks, items, models, photos, predictions

_MODEL = sa.select(
    models.c.number, models.c.broken, sa.select(sa.func.max(predictions.c.number)).scalar_subquery()
).where(models.c.key == sa.bindparam("key"))
_KNOWN = sa.select(predictions.c.id, predictions.c.digest, predictions.c.number)


class Intake:
    """One transaction's worth. `draw` says whether a new prediction is a spot check."""

    def __init__(self, connection: sa.Connection, card: ModelCard, draw: Callable[[], bool]):
        found = connection.execute(_MODEL, {"key": card.key}).first()
        if found is None:
            raise StoreError("The store no longer knows this model. Start again.")
        self._model, self._broken, self._last = found[0], found[1], found[2] or 0
        self._connection, self._card, self._draw = connection, card, draw
        self._kind, self._time = kind_named(card.kind), time.time()
        self._new: dict[sa.Table, list[Record]] = {
            table: [] for table in (predictions, items, photos, checks)
        }
        self._counts: Counter[str] = Counter()

    def add(self, requests: Sequence[Sequence[Prediction]]) -> list[ReusedId | None]:
        digests, numbers = {}, {}
        for part in with_ids(predictions.c.id, [new.id for request in requests for new in request]):
            for id, digest, number in self._connection.execute(_KNOWN.where(part)):
                digests[id], numbers[id] = digest, number
        self._queued = {
            id
            for part in with_ids(items.c.id, list(numbers))
            for id in self._connection.scalars(sa.select(items.c.id).where(part))
        }
        refusals = [self._add_request(request, digests, numbers) for request in requests]
        for table, rows in self._new.items():
            if rows:
                self._connection.execute(table.insert(), rows)
        add_counts(self._connection, self._time, self._counts)
        return refusals

    def _add_request(
        self, request: Sequence[Prediction], digests: dict[str, int], numbers: dict[str, int]
    ) -> ReusedId | None:
        own: dict[str, int] = {}
        for new in request:
            digest = new.digest
            if own.setdefault(new.id, digests.get(new.id, digest)) != digest:
                return ReusedId(
                    f"The id {new.id!r} already stands for another row, so this one could never "
                    "reach a person. Give each row, and each version of a row, its own id."
                )
        digests |= own
        for new in request:
            if self._broken:
                new.answer = self._kind.withheld(new.answer)
            decisions, drawn = self._kind.decisions(new.answer), False
            accepted = decisions.count("accept")
            if new.id not in numbers:
                self._last = numbers[new.id] = self._last + 1
                self._keep(new, own[new.id])
                self._counts.update(predictions=1, decided=len(decisions), accepted=accepted)
                drawn = bool(decisions) and self._draw()
            # A repeat that was accepted before may be one for review now.
            if (drawn or accepted < len(decisions)) and new.id not in self._queued:
                self._queue(new, numbers[new.id], drawn)
        return None

    def _keep(self, new: Prediction, digest: int) -> None:
        self._new[predictions].append(
            {
                "number": self._last,
                "id": new.id,
                "digest": digest,
                "model": self._model,
                "time": self._time,
                "confidence": new.confidence,
                "answer": new.answer,
            }
        )

    def _queue(self, new: Prediction, number: int, drawn: bool) -> None:
        self._queued.add(new.id)
        self._counts.update(queued=1, spot_checks=int(drawn))
        self._new[items].append(
            {
                "number": number,
                "id": new.id,
                "model": self._model,
                "lane": -self._model if drawn else 0,
                "held_until": 0.0,
                "answer": new.answer,
                "photo_names": list(new.photos),
                "row": new.row,
            }
        )
        for name, content in new.photos.items():
            self._new[photos].append({"item": number, "name": name, "content": content})
        for place, claim in enumerate(self._card.claims if drawn else ()):
            if size := self._kind.mark(claim, new.answer, None)[0]:
                check = {"model": self._model, "item": number, "claim": place}
                self._new[checks].append(check | {"time": self._time, "size": size})
