"""The queue: predictions go in, items go out to people, and verdicts come back."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import sqlalchemy as sa

from calibrant.errors import DataError, SettingError, located
from calibrant.files import StrPath
from calibrant.review import evidence
from calibrant.review.database import Database
from calibrant.review.intake import Intake
from calibrant.review.queries import ITEM, add_counts, cards, item_of, with_ids
from calibrant.review.records import (
    Item,
    ModelCard,
    Photos,
    Prediction,
    ReusedId,
    StoreError,
    UnknownItem,
    Verdict,
    checked_id,
    kind_named,
)
from calibrant.review.schema import items, models, photos, predictions

SPOT_CHECK = 0.05
HOLD_SECONDS = 600


class Store:
    """A SQLite file or a PostgreSQL URL, which any number of threads and processes may share.

    It is made if it is missing, unless `create` is False. `spot_check` is the share of all
    predictions that go to a person whatever their decision.
    """

    def __init__(
        self,
        address: StrPath,
        spot_check: float = SPOT_CHECK,
        create: bool = True,
        seed: int | None = None,
    ) -> None:
        if not 0 <= spot_check <= 1:
            raise SettingError(f"--spot-check must be a share from 0 to 1, not {spot_check}.")
        self.spot_check, self._random = spot_check, random.Random(seed)
        self.database = Database(address, create)
        self.name = self.database.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def is_usable(self) -> bool:
        """Whether it has room and can be read, and the last write went through or one does now."""
        try:
            if not self.database.has_room():
                return False
            if self.database.write_failed:
                with self.database.writing() as connection:
                    connection.execute(models.update().values(taken_up=models.c.taken_up + 1e-3))
            with self.database.reading() as connection:
                return connection.scalar(sa.select(models.c.number).limit(1)) is not None
        except StoreError:
            return False

    def take_up(self, card: ModelCard) -> None:
        """Note that this model is now in use. What was found of it earlier still counts."""
        with self.database.writing() as connection:
            known = cards(connection)
            if other := {found.kind for found in known.values()} - {card.kind}:
                raise StoreError(
                    f"{self.name}: this store holds {other.pop()}, but the model predicts "
                    f"{card.kind}. Give each kind a store of its own."
                )
            values = {"card": asdict(card), "taken_up": time.time()}
            if any(found.key == card.key for found in known.values()):
                connection.execute(models.update().where(models.c.key == card.key), values)
            else:
                last = connection.scalar(sa.select(sa.func.max(predictions.c.number))) or 0
                values |= {"key": card.key, "after_prediction": last, "broken": False}
                connection.execute(models.insert(), values)

    def latest_card(self) -> ModelCard:
        with self.database.reading() as connection:
            found = list(cards(connection).values())
        if not found:
            raise StoreError(f"{self.name}: no model has used this store yet.")
        return found[-1]

    def add(
        self, card: ModelCard, requests: Sequence[Sequence[Prediction]]
    ) -> list[ReusedId | None]:
        """Keep several requests' predictions in one transaction. Return each one's refusal.

        If the model's promise is broken, the answers are changed so that nothing is accepted.
        """
        with self.database.writing() as connection:
            intake = Intake(connection, card, lambda: self._random.random() < self.spot_check)
            return intake.add(requests)

    def add_all(self, card: ModelCard, rows: Sequence[Prediction]) -> None:
        """Like `add`, for one request, whose refusal is raised."""
        (refusal,) = self.add(card, [rows])
        if refusal:
            raise refusal

    def hand_out(
        self, limit: int, holder: str, seconds: float = HOLD_SECONDS, held_too: bool = False
    ) -> list[Item]:
        """Return waiting items, which nobody else gets for so many seconds.

        The holder's own come first. Spot checks make up about half of the rest, if there are so
        many, so that no backlog delays the evidence and no place gives one away.
        """
        now, waiting = time.time(), sa.select(items.c.number).where(items.c.answered.is_(None))
        with self.database.writing() as connection:
            own = waiting.where(items.c.holder == holder, items.c.holder.is_not(None))
            chosen = sorted(connection.scalars(own))[:limit]
            free = waiting if held_too else waiting.where(items.c.held_until < now)
            free = free.order_by(items.c.lane, items.c.number).limit(limit)
            taken = set(chosen)
            lanes = [
                [n for n in connection.scalars(free.where(lane)) if n not in taken][::-1]
                for lane in (items.c.lane < 0, items.c.lane == 0)
            ]
            while len(chosen) < limit and (lanes := [lane for lane in lanes if lane]):
                chosen.append(self._random.choice(lanes).pop())
            found: dict[int, Item] = {}
            for part in with_ids(items.c.number, chosen):
                hold = items.update().where(part).values(holder=holder, held_until=now + seconds)
                found |= {r.number: item_of(r) for r in connection.execute(hold.returning(*ITEM))}
        return [found[number] for number in chosen]

    def skip(self, id: str) -> None:
        """Take an item from its holder. It comes round again after a while."""
        with self.database.writing() as connection:
            chosen = items.c.number == self._find(connection, [id])[id].number
            later = time.time() + HOLD_SECONDS
            connection.execute(items.update().where(chosen).values(holder=None, held_until=later))

    def answer(self, verdicts: Sequence[Mapping[str, Any]], source: str = "the request") -> int:
        """Keep all of these verdicts or none, each in place of any earlier one for its id."""
        ids = []
        for place, given in enumerate(verdicts, 1):
            with located(f"{source}, record {place}"):
                if not isinstance(given, Mapping) or "id" not in given:
                    raise DataError('it has no id. Write it like {"id": "7", "labels": ["a"]}.')
                ids.append(checked_id(given["id"]))
        found, kind = self.find(ids), kind_named(self.latest_card().kind)
        checked: dict[str, Verdict | None] = {}
        for id, given in zip(ids, verdicts, strict=True):
            with located(f"{source}, id {id!r}"):
                verdict = kind.read_verdict(given, found[id])
                if checked.setdefault(id, verdict) != verdict:
                    raise DataError("it has two verdicts that differ. Keep one.")
        self._set_verdicts(checked, found)
        return len(checked)

    def undo(self, id: str) -> None:
        """Take a verdict back, with all that followed from it. Its item waits again."""
        self._set_verdicts({id: None}, self.find([id]))

    def find(self, ids: Sequence[str]) -> dict[str, Item]:
        with self.database.reading() as connection:
            return self._find(connection, ids)

    def items(self, *conditions: sa.ColumnElement[bool]) -> Iterator[Item]:
        """Yield the items in the order of their arrival, without holding them."""
        chosen = sa.select(*ITEM).where(*conditions).order_by(items.c.number)
        with self.database.reading() as connection:
            yield from map(item_of, connection.execute(chosen.execution_options(yield_per=1000)))

    def photos(self, item: Item) -> Photos:
        if not item.photo_names:
            return {}
        chosen = sa.select(photos.c.name, photos.c.content).filter_by(item=item.number)
        with self.database.reading() as connection:
            return {row.name: row.content for row in connection.execute(chosen)}

    def _find(self, connection: sa.Connection, ids: Sequence[str]) -> dict[str, Item]:
        found = {
            row.id: item_of(row)
            for part in with_ids(items.c.id, ids)
            for row in connection.execute(sa.select(*ITEM).where(part))
        }
        if missing := [id for id in ids if id not in found]:
            raise UnknownItem(
                f"No item in {self.name} has the id {missing[0]!r}. Only what was queued takes a "
                "verdict, so give an id from the queue. Nothing was kept."
            )
        return found

    def _set_verdicts(self, verdicts: dict[str, Verdict | None], found: dict[str, Item]) -> None:
        spot_checks: defaultdict[int, list[tuple[Item, Verdict | None]]] = defaultdict(list)
        for id, verdict in verdicts.items():
            if found[id].spot_check:
                spot_checks[found[id].model].append((found[id], verdict))
        for model, checks in spot_checks.items():
            evidence.group_copies(self.database, model, max(item.number for item, _ in checks))
        with self.database.writing() as connection:
            now, answered = time.time(), sa.select(sa.func.count(items.c.answered))
            parts = with_ids(items.c.id, list(verdicts))
            before = sum(connection.scalar(answered.where(part)) or 0 for part in parts)
            changes = [
                {"chosen": id, "verdict": verdict, "answered": None if verdict is None else now}
                | {"held_until": now + HOLD_SECONDS}
                for id, verdict in verdicts.items()
            ]
            if changes:
                chosen = items.c.id == sa.bindparam("chosen")
                connection.execute(items.update().where(chosen), changes)
            after = sum(verdict is not None for verdict in verdicts.values())
            add_counts(connection, now, {"answered": after - before})
            for model, checks in spot_checks.items():
                evidence.record(connection, model, checks)
