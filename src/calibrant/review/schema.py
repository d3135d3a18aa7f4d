"""The store's tables. A change here needs a step in `migrations/versions/`, and a new `HEAD`."""

import sqlalchemy as sa

HEAD = "1"
VERSION_TABLE = "calibrant_version"

metadata = sa.MetaData()

_JSON = sa.JSON(none_as_null=True)
_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")

models = sa.Table(
    "calibrant_models",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, nullable=False, unique=True),
    sa.Column("card", _JSON, nullable=False),
    sa.Column("taken_up", sa.Double, nullable=False),
    sa.Column("after_prediction", sa.BigInteger, nullable=False),
    sa.Column("broken", sa.Boolean, nullable=False),
    sa.Column("evidence", _JSON),
)

# No text and no photo: `digest` only tells a repeated row from another with the same id.
predictions = sa.Table(
    "calibrant_predictions",
    metadata,
    sa.Column("number", _NUMBER, primary_key=True, autoincrement=False),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("digest", sa.BigInteger, nullable=False),
    sa.Column("model", sa.Integer, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("confidence", sa.Double, nullable=False),
    sa.Column("answer", _JSON, nullable=False),
)

# `lane` is 0, or for a spot check minus its model's number, so that the newest model's come first.
items = sa.Table(
    "calibrant_items",
    metadata,
    sa.Column("number", _NUMBER, primary_key=True, autoincrement=False),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("model", sa.Integer, nullable=False),
    sa.Column("lane", sa.Integer, nullable=False),
    sa.Column("holder", sa.Text),
    sa.Column("held_until", sa.Double, nullable=False),
    sa.Column("answered", sa.Double),
    sa.Column("verdict", _JSON),
    sa.Column("answer", _JSON, nullable=False),
    sa.Column("photo_names", _JSON, nullable=False),
    sa.Column("row", _JSON, nullable=False),
)
_waiting = items.c.answered.is_(None)
_held = sa.and_(_waiting, items.c.holder.is_not(None))
sa.Index(
    "calibrant_waiting",
    items.c.lane,
    items.c.number,
    items.c.held_until,
    sqlite_where=_waiting,
    postgresql_where=_waiting,
)
sa.Index("calibrant_held", items.c.holder, sqlite_where=_held, postgresql_where=_held)

photos = sa.Table(
    "calibrant_photos",
    metadata,
    sa.Column("item", sa.BigInteger, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# A spot check as evidence on one claim. `draw` is the first item of its group of near copies.
checks = sa.Table(
    "calibrant_checks",
    metadata,
    sa.Column("model", sa.Integer, primary_key=True),
    sa.Column("item", sa.BigInteger, primary_key=True),
    sa.Column("claim", sa.Integer, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("draw", sa.BigInteger),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("wrong", sa.Integer),
)

# Kept up with every write, so that the status need not count millions of rows.
COUNTED = ("predictions", "decided", "accepted", "queued", "spot_checks", "answered")
counts = sa.Table(
    "calibrant_counts",
    metadata,
    sa.Column("hour", sa.Integer, primary_key=True, autoincrement=False),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in COUNTED),
)
