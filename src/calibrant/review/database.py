"""Transactions on a SQLite file or a PostgreSQL database, which are on disk when they end."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from calibrant.errors import SettingError, needs_extra
from calibrant.files import StrPath
from calibrant.review.records import StoreError
from calibrant.review.schema import HEAD, VERSION_TABLE

_PATIENCE = 30  # seconds
_LEAST_ROOM = 100 << 20  # bytes: the largest request, in the log and then in the file
_LOCK = 0x63616C69  # Any number will do, if all servers agree on it.
_OPTIONS: dict[str, Any] = {
    "json_serializer": lambda value: to_json(value, inf_nan_mode="null").decode(),
    "json_deserializer": from_json,
    "hide_parameters": True,
    "pool_timeout": _PATIENCE,
}


class Database:
    """Writers take turns, in PostgreSQL too: each brings a whole batch, and none can deadlock."""

    def __init__(self, address: StrPath, create: bool) -> None:
        self.write_failed = False
        # SQLite lets waiting writers poll, so a busy thread would starve the others.
        self._turn = threading.Lock()
        self._file: Path | None = None
        if "://" in str(address):
            self._engine = _postgresql(str(address))
            self.name = self._engine.url.set(query={}).render_as_string()
        else:
            self._file, self.name = Path(address).absolute(), str(address)
            self._identity = _file_identity(self._file, self.name, create)
            self._engine = _sqlite(self._file)
        try:
            self._migrate(create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._connection() as connection:
            if self._file:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        lock = "BEGIN IMMEDIATE" if self._file else f"SELECT pg_advisory_xact_lock({_LOCK})"
        try:
            with self._turn, self._connection() as connection:
                connection.exec_driver_sql(lock)
                yield connection
                connection.commit()
            self._check_file()
        except StoreError:
            self.write_failed = True
            raise
        self.write_failed = False

    def has_room(self) -> bool:
        """Whether the next request is sure to fit. PostgreSQL does not tell."""
        self._check_file()
        return not self._file or shutil.disk_usage(self._file).free >= _LEAST_ROOM

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        self._check_file()
        try:
            with self._engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            raise StoreError(
                f"{self.name}: the store cannot be used: {cause}. Check that it is a store of "
                "Calibrant, can be reached and has room, and try again."
            ) from error

    def _check_file(self) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        if self._file and not (
            self._file.exists() and os.path.samestat(self._file.stat(), self._identity)
        ):
            raise StoreError(
                f"{self.name}: the store's file was moved, replaced or deleted. Put it back, or "
                "start again."
            )

    def _migrate(self, create: bool) -> None:
        with self.reading() as connection:
            found = None
            if sa.inspect(connection).has_table(VERSION_TABLE):
                found = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if found == HEAD:
            return
        if found is None and not create:
            raise _no_store(self.name)
        if found and int(found) > int(HEAD):
            raise StoreError(f"{self.name}: a newer Calibrant made this store. Upgrade Calibrant.")
        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", "calibrant.review:migrations")
        with self.writing() as connection:
            settings.attributes.update(connection=connection, version_table=VERSION_TABLE)
            command.upgrade(settings, HEAD)


def _file_identity(file: Path, name: str, create: bool) -> os.stat_result:
    if not (create or file.exists()):
        raise _no_store(name)
    try:
        if not file.exists():
            file.touch(0o600)  # It will hold users' text.
        return file.stat()
    except OSError as error:
        raise StoreError(f"{name}: cannot make a store here: {error.strerror}.") from error


def _no_store(name: str) -> StoreError:
    return StoreError(
        f"{name}: there is no such store. `serve` and `predict` make one when given --store."
    )


def _sqlite(file: Path) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(file))
    connect = {"timeout": _PATIENCE, "isolation_level": None}
    engine = sa.create_engine(url, connect_args=connect, **_OPTIONS)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _postgresql(address: str) -> sa.Engine:
    advice = "Give a file's name, or postgresql://USER:PASSWORD@HOST/DATABASE."
    try:
        url = sa.make_url(address)
    except ArgumentError, ValueError:
        raise SettingError(f"The store's address cannot be read. {advice}") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise SettingError(f"A store cannot be kept in {url.get_backend_name()}://. {advice}")
    # The TCP settings free the lock of a server that vanished in the middle of a transaction.
    settings = f"-c synchronous_commit=on -c lock_timeout={_PATIENCE}s"
    settings += f" -c tcp_user_timeout={1000 * _PATIENCE} -c tcp_keepalives_idle=10"
    connect = {
        "connect_timeout": 5,
        "tcp_user_timeout": 1000 * _PATIENCE,
        "keepalives_idle": 10,
        "options": f"{settings} {url.query.get('options', '')}",
    }
    with needs_extra("serve"):
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args=connect,
            pool_pre_ping=True,
            **_OPTIONS,
        )
