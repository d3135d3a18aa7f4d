"""The few queries that several parts of the store share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from calibrant.review.records import Claim, Item, ModelCard, Record
from calibrant.review.schema import COUNTED, counts, items, models

ITEM = [items.c[name] for name in ("number", "id", "model", "lane")]
ITEM += [items.c[name] for name in ("row", "answer", "photo_names", "verdict")]

_MOST_PARAMETERS = 5000
_ADD_COUNTS = (
    counts.update()
    .where(counts.c.hour == sa.bindparam("this_hour"))
    .values({name: counts.c[name] + sa.bindparam(f"more_{name}") for name in COUNTED})
)


def item_of(row: Sequence[Any]) -> Item:
    number, id, model, lane, *rest = row
    return Item(number, id, model, lane < 0, *rest)


def card_of(stored: Record) -> ModelCard:
    return replace(ModelCard(**stored), claims=[Claim(**claim) for claim in stored["claims"]])


def cards(connection: sa.Connection) -> dict[int, ModelCard]:
    """Return each model by its number. The one that was taken up last comes last."""
    found = sa.select(models.c.number, models.c.card).order_by(models.c.taken_up)
    return {number: card_of(card) for number, card in connection.execute(found)}


def with_ids(column: sa.Column[Any], ids: Sequence[object]) -> Iterator[sa.ColumnElement[bool]]:
    """Yield conditions that together choose these rows, each short enough for a query."""
    for start in range(0, len(ids), _MOST_PARAMETERS):
        yield column.in_(ids[start : start + _MOST_PARAMETERS])


def add_counts(connection: sa.Connection, time: float, more: Mapping[str, int]) -> None:
    hour, amounts = int(time // 3600), {name: more.get(name, 0) for name in COUNTED}
    parameters = {f"more_{name}": amount for name, amount in amounts.items()}
    if not connection.execute(_ADD_COUNTS, parameters | {"this_hour": hour}).rowcount:
        connection.execute(counts.insert(), amounts | {"hour": hour})
