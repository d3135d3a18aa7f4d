"""Make the tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "calibrant_models",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        *_required(card=sa.JSON, taken_up=sa.Double, after_prediction=sa.BigInteger),
        *_required(broken=sa.Boolean),
        sa.Column("evidence", sa.JSON),
    )
    op.create_table(
        "calibrant_predictions",
        sa.Column("number", number, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *_required(digest=sa.BigInteger, model=sa.Integer, time=sa.Double, confidence=sa.Double),
        *_required(answer=sa.JSON),
    )
    op.create_table(
        "calibrant_items",
        sa.Column("number", number, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *_required(model=sa.Integer, lane=sa.Integer, held_until=sa.Double),
        sa.Column("holder", sa.Text),
        sa.Column("answered", sa.Double),
        sa.Column("verdict", sa.JSON),
        *_required(answer=sa.JSON, photo_names=sa.JSON, row=sa.JSON),
    )
    for name, columns, where in (
        ("calibrant_waiting", ["lane", "number", "held_until"], sa.text("answered IS NULL")),
        ("calibrant_held", ["holder"], sa.text("answered IS NULL AND holder IS NOT NULL")),
    ):
        op.create_index(
            name, "calibrant_items", columns, sqlite_where=where, postgresql_where=where
        )
    op.create_table(
        "calibrant_photos",
        sa.Column("item", sa.BigInteger, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        *_required(content=sa.LargeBinary),
    )
    op.create_table(
        "calibrant_checks",
        sa.Column("model", sa.Integer, primary_key=True),
        sa.Column("item", sa.BigInteger, primary_key=True),
        sa.Column("claim", sa.Integer, primary_key=True),
        *_required(time=sa.Double, size=sa.Integer),
        sa.Column("draw", sa.BigInteger),
        sa.Column("wrong", sa.Integer),
    )
    counted = ("predictions", "decided", "accepted", "queued", "spot_checks", "answered")
    op.create_table(
        "calibrant_counts",
        sa.Column("hour", sa.Integer, primary_key=True, autoincrement=False),
        *_required(**dict.fromkeys(counted, sa.BigInteger)),
    )


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name, type_ in types.items()]
