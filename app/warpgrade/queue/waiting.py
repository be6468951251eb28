"""Waits for submissions to be done. A waiter hears nothing of their progress, and makes no query of its own."""

import asyncio
import contextlib
from collections import deque
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select

from warpgrade.queue.jobs import DONE
from warpgrade.store.database import Database
from warpgrade.store.tables import Submission

_REMEMBERED = 100
_STATUSES = select(Submission.id, Submission.status).where(
    Submission.id.in_(bindparam("ids", expanding=True))
)


@dataclass(eq=False)
class _Waiter:
    submission_id: str
    loop: asyncio.AbstractEventLoop
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # its loop has closed
            self.loop.call_soon_threadsafe(self.woken.set)


class Waiting:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: set[_Waiter] = set()
        self._just_done: deque[str] = deque(maxlen=_REMEMBERED)  # for a waiter that comes a moment late
        self._is_closed = False
        database.signals.listen(self._on_signal)

    async def until_done(self, submission_id: str) -> None:
        self._waiters.add(waiter := _Waiter(submission_id, asyncio.get_running_loop()))
        try:
            if not (self._is_closed or submission_id in self._just_done):
                await waiter.woken.wait()
        finally:
            self._waiters.discard(waiter)

    def poll(self) -> None:
        if ids := [waiter.submission_id for waiter in self._waiters.copy()]:
            with self._database.reading() as session:
                rows = session.connection().execute(_STATUSES, {"ids": ids})
                self._wake({submission_id for submission_id, status in rows if status == "done"})

    def close(self) -> None:
        """Ends every wait, so that its request can answer before the server stops."""
        self._is_closed = True
        for waiter in self._waiters.copy():
            waiter.wake()

    def _on_signal(self, topic: str) -> None:
        if topic.startswith(DONE):
            self._just_done.append(submission_id := topic.removeprefix(DONE))
            self._wake({submission_id})

    def _wake(self, submission_ids: set[str]) -> None:
        for waiter in self._waiters.copy():
            if waiter.submission_id in submission_ids:
                waiter.wake()
