"""Opens a file that is said to be an exported course."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError

from warpgrade.errors import UsageError
from warpgrade.store.database import Database, NewerDatabaseError, sqlite_url
from warpgrade.store.tables import Row

DAMAGED = "The file is damaged, so nothing was imported. Export the course again."
_NOT_AN_EXPORT = "The file is not a whole course that warpgrade exported."


def _migrated(path: Path) -> Database:
    try:
        with contextlib.closing(Database(sqlite_url(path), revision=None)) as unchanged:
            if unchanged.revision is None:
                raise UsageError(_NOT_AN_EXPORT)
        return Database(sqlite_url(path))
    except NewerDatabaseError:
        raise UsageError("The file is from a newer warpgrade; upgrade this one.") from None
    except UsageError:  # its message names the server's copy of the file
        raise UsageError(_NOT_AN_EXPORT) from None


def _is_whole(reader: Connection) -> bool:
    with contextlib.suppress(DBAPIError):
        for table in Row.metadata.sorted_tables:
            reader.execute(select(table).limit(0))
        is_sound = reader.exec_driver_sql("PRAGMA quick_check(1)").scalar() == "ok"
        return is_sound and not reader.exec_driver_sql("PRAGMA foreign_key_check").first()
    return False


@contextlib.contextmanager
def opened_export(path: Path) -> Iterator[Connection]:
    """It brings the file up to date, in place."""
    with contextlib.closing(_migrated(path)) as source, source.snapshot() as reader:
        if not _is_whole(reader):
            raise UsageError(DAMAGED)
        yield reader
