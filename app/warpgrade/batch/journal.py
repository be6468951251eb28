"""The reports that a batch has so far, kept so that no interruption loses one."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from warpgrade.errors import UsageError
from warpgrade.report import Report


class Journal:
    """Safe to share between threads. It locks its file, so two batches cannot write one output."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._guarded():
            self._file = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
            self._file.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS reports (key TEXT PRIMARY KEY, report TEXT NOT NULL); COMMIT;"
            )

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def get(self, key: str) -> Report | None:
        with self._guarded():
            row = self._file.execute("SELECT report FROM reports WHERE key = ?", (key,)).fetchone()
        try:
            return Report.model_validate_json(row[0]) if row else None
        except ValidationError:  # from a later warpgrade
            return None

    def put(self, key: str, report: Report) -> None:
        with self._guarded():
            self._file.execute("REPLACE INTO reports VALUES (?, ?)", (key, report.model_dump_json()))

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_BUSY:
                raise UsageError(f"Another batch is using {self._path}.") from None
            is_damaged = code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)
            advice = " Delete it to grade every file again." if is_damaged else ""
            raise UsageError(f"Cannot keep progress in {self._path}: {error}.{advice}") from None
