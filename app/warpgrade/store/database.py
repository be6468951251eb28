"""Opens the database, SQLite or PostgreSQL, and brings it up to date."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Self

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    bindparam,
    create_engine,
    event,
    func,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError, TimeoutError
from sqlalchemy.orm import Session

from warpgrade.errors import UnavailableError, UsageError
from warpgrade.settings import Settings
from warpgrade.store.signals import Signals
from warpgrade.store.tables import Secret, User, UtcTime, now

FILE_NAME = "warpgrade.sqlite3"
COURSE_KEY = "course_id"  # in the `info` of a session that is confined to a course
# What an outage or a full disk raises. Trying again later is safe.
OUTAGES = (OperationalError, TimeoutError)

MIN_SQLITE_VERSION = (3, 35)  # for RETURNING

_BUSY_SECONDS = 30
_CACHE_KIB = 128  # for each connection; the system caches the file anyway
_MIGRATION_LOCK = 0x77677264
# A machine that vanishes must not hang its peer, nor hold its locks. These go in the URL, which the queue shares.
_DEAD_PEER_OPTIONS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# At its default cost, which is a spinning disk's, PostgreSQL reads every course's grades to find one assignment's.
_SESSION_OPTIONS = "-c timezone=UTC -c idle_in_transaction_session_timeout=120s -c random_page_cost=1.1"
_USER = select(User.id).where(User.id == bindparam("id")).with_for_update(key_share=True)


class NewerDatabaseError(UsageError):
    pass


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path.absolute()))


def sqlite_obstacle() -> str | None:
    if sqlite3.sqlite_version_info >= MIN_SQLITE_VERSION:
        return None
    return (
        f"This Python has SQLite {sqlite3.sqlite_version}, and the service needs "
        f"{'.'.join(map(str, MIN_SQLITE_VERSION))} or later. Use a Python from uv or conda-forge, which bring "
        "their own, or name a PostgreSQL database in WARPGRADE_DATABASE_URL."
    )


def cause_of(error: Exception) -> str:
    """Without the statement and its values, which may be a student's work."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]


def _postgres_url(text: str) -> URL:
    with contextlib.suppress(ArgumentError, ValueError):
        if (url := make_url(text)).get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg", query={**_DEAD_PEER_OPTIONS, **url.query})
    raise UsageError("WARPGRADE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE.")


class Database:
    def __init__(self, url: URL, revision: str | None = "head") -> None:
        """With no revision, the tables are left as they are."""
        self.url, self.is_sqlite = url, url.get_backend_name() == "sqlite"
        self.name = str(url.database) if self.is_sqlite else f"the database {url.database}"
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)
        self.signals = Signals(self.engine)
        # On PostgreSQL a reader gains nothing from a transaction, whose rollback drops the prepared statements.
        self._reader = (
            self.engine if self.is_sqlite else self.engine.execution_options(isolation_level="AUTOCOMMIT")
        )
        self._writer = self.engine.execution_options(writes=True)
        # SQLite makes a second writer sleep and retry; a lock hands over at once.
        self._writing = threading.Lock() if self.is_sqlite else contextlib.nullcontext()
        self._written_courses: set[int] = set()
        try:
            self.revision = self._migrate(revision)
        except DBAPIError as error:
            self.close()
            kind = UsageError if self.is_sqlite else UnavailableError
            raise kind(f"Cannot open {self.name}: {cause_of(error)}.") from None

    @classmethod
    def of(cls, settings: Settings, revision: str | None = "head") -> Self:
        if settings.database_url:
            return cls(_postgres_url(settings.database_url.get_secret_value()), revision)
        if revision and (obstacle := sqlite_obstacle()):  # a backup needs nothing new
            raise UsageError(obstacle)
        try:
            settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot use {settings.data} as the data folder: {error.strerror}.") from None
        return cls(sqlite_url(settings.data / FILE_NAME), revision)

    def _migrate(self, wanted: str | None) -> str | None:
        config = Config()
        config.set_main_option("script_location", "warpgrade.store:migrations")
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        wanted = known[0] if wanted == "head" else wanted
        with self.engine.connect() as connection:
            found = MigrationContext.configure(connection).get_current_revision()
        if found is not None and found not in known:
            self.close()
            raise NewerDatabaseError(f"{self.name} was written by a newer warpgrade; upgrade this one.")
        if wanted in (None, found):
            return found
        with self._writer.connect() as connection, self._migrating(connection):
            config.attributes["connection"] = connection
            command.upgrade(config, str(wanted))
        return wanted

    @contextlib.contextmanager
    def _migrating(self, connection: Connection) -> Iterator[None]:
        if (
            self.is_sqlite
        ):  # it alters a table by copying it and dropping the old one, which keys would forbid
            connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
            connection.detach()  # so that nobody else gets it from the pool
        with connection.begin():
            if not self.is_sqlite:  # of several processes that start at once, one migrates
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            yield

    def reading(self, *, streams: bool = False) -> Session:
        """To stream rows, PostgreSQL needs a transaction."""
        return Session(self.engine if streams else self._reader, expire_on_commit=False)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Session]:
        with self._writing, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session
        self.signals.after_commit(session)
        if COURSE_KEY in session.info:
            self._written_courses.add(session.info[COURSE_KEY])

    def take_written_courses(self) -> list[int]:
        """Those in which this process has written since it was last asked."""
        return [self._written_courses.pop() for _ in range(len(self._written_courses))]

    def snapshot(self) -> Connection:
        """All that is read through it is of one moment."""
        options = {} if self.is_sqlite else {"isolation_level": "REPEATABLE READ"}
        return self.engine.execution_options(**options).connect()

    def empty_log(self) -> None:
        """SQLite's log still holds what was just erased. If a reader is in the way, later writes replace it."""
        if self.is_sqlite:
            with contextlib.closing(sqlite3.connect(str(self.url.database), timeout=1)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def lock(self, session: Session, rows: Executable, **parameters: object) -> None:
        """For a SELECT ... FOR UPDATE. SQLite's one writer has locked everything already."""
        if not self.is_sqlite:
            session.connection().execute(rows, parameters)

    def lock_user(self, session: Session, user_id: int) -> None:
        """One user's requests take turns, so that no limit can be raced."""
        self.lock(session, _USER, id=user_id)

    def clock(self, session: Session) -> datetime:
        """One clock for all machines, whose own may differ."""
        return now() if self.is_sqlite else session.scalars(select(func.clock_timestamp(type_=UtcTime))).one()

    def secret(self, name: str) -> str:
        with self.reading() as session:
            return session.get_one(Secret, name).value

    def close(self) -> None:
        self.signals.close()
        self.engine.dispose()


def _postgres_engine(url: URL) -> Engine:
    return create_engine(
        url,
        connect_args={} if "options" in url.query else {"options": _SESSION_OPTIONS},
        pool_size=12,
        max_overflow=0,  # opening connections in a rush would only make it worse
        pool_timeout=10,
        pool_pre_ping=True,
        hide_parameters=True,
    )


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url,
        connect_args={"timeout": _BUSY_SECONDS},
        max_overflow=-1,
        pool_use_lifo=True,  # a connection drops its cached pages whenever another has written
        hide_parameters=True,
    )
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    return engine


def _configure(connection: sqlite3.Connection, record: object) -> None:
    connection.isolation_level = None  # transactions begin in `_begin`
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # on a new file, this does not wait for another process
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # what is erased must not linger in free pages
    connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")


def _begin(connection: Connection) -> None:
    # A transaction that reads and only then asks for the write lock can fail without waiting.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )
