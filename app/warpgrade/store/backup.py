"""A backup is one SQLite file with every table, whichever database it came from."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from sqlalchemy import Connection, Integer, MetaData, Table, func, select
from sqlalchemy.exc import DBAPIError

from warpgrade.errors import UsageError
from warpgrade.settings import Settings
from warpgrade.store.database import FILE_NAME, Database, cause_of, sqlite_url
from warpgrade.store.tables import Row

_ROWS_AT_ONCE = 200
_LEFT_OUT = ("workers", "sign_in_attempts", "sent_forms", "lms_passes")
_MADE_AT_START = ("secrets", "problems", "publications", "problem_versions", "courses", "lms_keys")


def back_up(settings: Settings, path: Path) -> dict[str, int]:
    """Safe while the service runs, and changes nothing there. Returns the rows of each table."""
    if path.exists():
        raise UsageError(f"{path} exists already. Name a new file.")
    if not settings.database_url and not (settings.data / FILE_NAME).exists():
        raise UsageError(f"There is no database in {settings.data}.")
    try:
        with (
            contextlib.closing(Database.of(settings, revision=None)) as source,
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
        ):
            if source.revision is None:
                raise UsageError(f"There is nothing of warpgrade's in {source.name}.")
            partial = Path(folder) / FILE_NAME
            partial.touch(0o600)
            with contextlib.closing(Database(sqlite_url(partial), source.revision)) as target:
                counts = _copy(source, target)
            os.replace(partial, path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return counts


def restore(settings: Settings, path: Path) -> dict[str, int]:
    """Only into a database that has no users, so that nothing can be overwritten."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            url = sqlite_url(shutil.copyfile(path, Path(folder) / path.name))  # it may need migrating
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        with contextlib.closing(Database(url, revision=None)) as unchanged:
            if unchanged.revision is None:
                raise UsageError(f"{path} is not a backup of warpgrade.")
        with contextlib.closing(Database(url)) as source, contextlib.closing(Database.of(settings)) as target:
            return _copy(source, target)


def _copy(source: Database, target: Database) -> dict[str, int]:
    try:
        with source.snapshot() as reader, target.writing() as session:
            writer, schema = session.connection(), MetaData()
            schema.reflect(writer, only=lambda name, _: name in Row.metadata.tables and name not in _LEFT_OUT)
            if writer.scalar(select(func.count()).select_from(schema.tables["users"])):
                raise UsageError(f"There are users in {target.name} already. Restore into an empty one.")
            for name in _MADE_AT_START:
                if name in schema.tables:
                    writer.execute(schema.tables[name].delete())
            counts = {table.name: _copy_table(table, reader, writer) for table in schema.sorted_tables}
            if "jobs" in schema.tables:  # DBOS's own tables stay behind, so unfinished work is queued afresh
                writer.execute(schema.tables["jobs"].update().values(workflow_id=None, tries=0))
            return counts
    except DBAPIError as error:
        raise UsageError(f"The copy failed, and nothing was changed: {cause_of(error)}.") from None


def _copy_table(table: Table, reader: Connection, writer: Connection) -> int:
    # The declared types read and write alike on both databases; the reflected ones do not.
    declared = Row.metadata.tables[table.name].c
    for column in table.c:
        column.type = declared.get(column.name, column).type  # an earlier format may have more columns
    at_once = Row.metadata.tables[table.name].info.get("rows_at_once", _ROWS_AT_ONCE)
    count = 0
    for rows in reader.execute(select(table).execution_options(yield_per=at_once)).mappings().partitions():
        writer.execute(table.insert(), [dict(row) for row in rows])
        count += len(rows)
    key, *others = table.primary_key
    if writer.dialect.name == "postgresql" and isinstance(key.type, Integer) and not others and count:
        writer.execute(select(func.setval(func.pg_get_serial_sequence(table.name, key.name), func.max(key))))
    return count
