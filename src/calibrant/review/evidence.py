"""Keep what the spot checks show of each model up to date, with every verdict and every undo."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import sqlalchemy as sa

from calibrant.promises.live import LiveEvidence, SpotChecks, weigh
from calibrant.review.database import Database
from calibrant.review.queries import ITEM, card_of, item_of, with_ids
from calibrant.review.records import Item, ModelCard, Verdict, kind_named
from calibrant.review.schema import checks, items, models

_NEW_AT_ONCE = 1000
_LOOKED_BACK = 2000  # A template that has not been drawn for so many checks is a new draw.
_THIS_CHECK = checks.c.item == sa.bindparam("chosen")


def group_copies(database: Database, model: int, up_to: int) -> None:
    """Put the model's spot checks, up to this item at least, with the earlier ones that they copy.

    It waits for a verdict and holds no lock while it compares, so that predicting is not slowed.
    """
    own = sa.select(checks.c.item, checks.c.draw).where(checks.c.model == model).distinct()
    latest = own.where(checks.c.draw.is_not(None)).order_by(checks.c.item.desc())
    while True:
        with database.reading() as connection:
            last = connection.scalar(latest.limit(1)) or 0
            later = own.where(checks.c.item > last).order_by(checks.c.item).limit(_NEW_AT_ONCE)
            new = list(connection.scalars(later))
            if not new or new[0] > up_to:
                return
            draws = {row.item: row.draw for row in connection.execute(latest.limit(_LOOKED_BACK))}
            (both,) = with_ids(items.c.number, [*draws, *new])
            chosen = sa.select(*ITEM).where(both).order_by(items.c.number)
            found, card = list(map(item_of, connection.execute(chosen))), _card(connection, model)
        first: dict[int, int] = {}
        groups = kind_named(card.kind).groups(card, found).tolist()
        for item, group in zip(found, groups, strict=True):
            draw = first.setdefault(group, draws.get(item.number, item.number))
            draws.setdefault(item.number, draw)
        ungrouped = checks.update().where(checks.c.model == model, checks.c.draw.is_(None))
        with database.writing() as connection:
            changes = [{"chosen": item, "draw": draws[item]} for item in new]
            connection.execute(ungrouped.where(_THIS_CHECK), changes)


def record(
    connection: sa.Connection, model: int, verdicts: Sequence[tuple[Item, Verdict | None]]
) -> None:
    """Mark these spot checks against the model that made them, and test its claims anew."""
    card, found = _card(connection, model), []
    kind = kind_named(card.kind)
    for place, claim in enumerate(card.claims):
        own = sa.and_(checks.c.model == model, checks.c.claim == place)
        changes = []
        for item, verdict in verdicts:
            size, wrong = kind.mark(claim, item.answer, verdict)
            marks = {"size": size, "wrong": None if verdict is None else wrong}
            changes.append(marks | {"chosen": item.number})
        connection.execute(checks.update().where(own, _THIS_CHECK), changes)
        numbers, table = _spot_checks(connection, own)
        weighed = weigh(table, claim.target, claim.cap, len(card.claims))
        if weighed.reached >= 0:
            weighed = replace(weighed, reached=numbers[weighed.reached])
        found.append(weighed)
    values = {
        "broken": any(weighed.state == "broken" for weighed in found),
        "evidence": list(map(asdict, found)),
    }
    connection.execute(models.update().where(models.c.number == model), values)


def stored(connection: sa.Connection, model: int, card: ModelCard) -> list[LiveEvidence]:
    """Return the evidence on each claim, in which `reached` is an item's number."""
    found = connection.scalar(sa.select(models.c.evidence).where(models.c.number == model))
    return [LiveEvidence(**values) for values in found or [{}] * len(card.claims)]


def _card(connection: sa.Connection, model: int) -> ModelCard:
    chosen = sa.select(models.c.card).where(models.c.number == model)
    return card_of(connection.execute(chosen).scalar_one())


def _spot_checks(
    connection: sa.Connection, own: sa.ColumnElement[bool]
) -> tuple[list[int], SpotChecks]:
    """Those that are not grouped yet come after the last verdict, and so can show nothing."""
    marks = checks.c.size, sa.func.coalesce(checks.c.wrong, -1)
    chosen = sa.select(checks.c.item, checks.c.draw, *marks, checks.c.time)
    rows = connection.execute(chosen.where(own, checks.c.draw.is_not(None)).order_by(checks.c.item))
    table = np.array(list(map(tuple, rows.all())), float).reshape(-1, 5)
    numbers, draws, size, wrong = table[:, :4].astype(np.int64).T
    return numbers.tolist(), SpotChecks(size, wrong.clip(0), wrong >= 0, draws, table[:, 4])
