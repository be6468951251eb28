"""Opens the database, and brings it up to date."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from warpgrade.errors import UsageError

FILE_NAME = "warpgrade.sqlite3"
_BUSY_SECONDS = 30
_CACHE_KIB = 128  # for each connection; the system caches the file anyway


class Database:
    def __init__(self, folder: Path) -> None:
        url = URL.create("sqlite", database=str(folder / FILE_NAME))
        self.engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", _begin)
        self._writer = self.engine.execution_options(writes=True)
        # SQLite makes a second writer sleep and retry; a lock hands over at once.
        self._writing = threading.Lock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._migrate()
        except OSError as error:
            raise UsageError(f"Cannot use {folder} as the data folder: {error.strerror}.") from None
        except DatabaseError as error:
            raise UsageError(f"Cannot open {folder / FILE_NAME}: {error.orig}.") from None
        except CommandError:
            raise UsageError(
                f"{folder / FILE_NAME} was written by a newer warpgrade; upgrade this one."
            ) from None

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "warpgrade.store:migrations")
        with self._writer.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def reading(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Session]:
        with self._writing, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        self.engine.dispose()


def _configure(connection: sqlite3.Connection, record: object) -> None:
    connection.isolation_level = None  # transactions begin in `_begin`
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")


def _begin(connection: Connection) -> None:
    # A transaction that reads and only then asks for the write lock can fail without waiting.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )
