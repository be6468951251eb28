"""Follows submissions as they wait and run. One poll serves all followers, however many there are."""

import asyncio
import contextlib
import threading
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import bindparam, func, select, tuple_
from sqlalchemy.orm import Session

from warpgrade.queue.jobs import IS_IN_LINE, SUBMITTED
from warpgrade.store.database import OUTAGES, Database
from warpgrade.store.tables import Event, Job, Submission

SECONDS = 0.5
_EVENTS = (
    select(Event)
    .join(Submission)
    .where(Submission.id == bindparam("id"), Event.number > bindparam("after"))
    .order_by(Event.number)
)
_ALIKE = (SUBMITTED, IS_IN_LINE, Job.needs_gpu == bindparam("needs_gpu"))
_AHEAD = select(func.count()).where(
    *_ALIKE,
    Job.course_id == bindparam("course_id"),
    tuple_(Job.priority, Job.id) < tuple_(bindparam("priority"), bindparam("id")),
)
_OTHER_LINES = (
    select(func.count()).where(*_ALIKE, Job.course_id != bindparam("course_id")).group_by(Job.course_id)
)


def _place(ahead: int, other_lines: Iterable[int]) -> int:
    """Courses take turns, so each other course gets about as many as this one needs."""
    return 1 + ahead + sum(min(ahead, length) for length in other_lines)


def place_of(session: Session, job: Job) -> int:
    """From 1, among the waiting submissions that need the same kind of worker."""
    its_own = {name: getattr(job, name) for name in ("needs_gpu", "course_id", "priority", "id")}
    ahead = session.connection().execute(_AHEAD, its_own).scalar_one()
    return _place(ahead, session.connection().scalars(_OTHER_LINES, its_own) if ahead else ())


@dataclass(frozen=True)
class News:
    kind: str
    data: dict[str, Any]
    number: int | None = None  # only stored events have one


@dataclass(eq=False)
class _Follower:
    loop: asyncio.AbstractEventLoop
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    has_events: bool = True
    place: int | None = None

    def wake(self, has_events: bool) -> None:
        self.has_events |= has_events
        with contextlib.suppress(RuntimeError):  # its loop has closed
            self.loop.call_soon_threadsafe(self.woken.set)


class Following:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._followers: dict[str, set[_Follower]] = defaultdict(set)
        self._lock = threading.Lock()
        self._is_closed = False
        database.signals.listen(self._on_signal)

    def close(self) -> None:
        """Ends every `follow`, so that its request can answer before the server stops."""
        self._is_closed = True

    def _on_signal(self, submission_id: str) -> None:
        with self._lock:
            followers = tuple(self._followers.get(submission_id, ()))
        for follower in followers:
            follower.wake(has_events=True)

    def poll(self) -> None:
        with self._lock:
            followed = {
                submission_id: tuple(followers) for submission_id, followers in self._followers.items()
            }
        places = self._places() if followed and not self._is_closed else {}
        for submission_id, followers in followed.items():
            place = places.get(submission_id)
            for follower in followers:
                if place is None or place != follower.place:
                    follower.place = place
                    follower.wake(has_events=place is None)

    def _places(self) -> dict[str, int]:
        waiting = (
            select(Submission.id, Job.needs_gpu, Job.course_id)
            .join(Job, Job.submission_number == Submission.number)
            .where(SUBMITTED, IS_IN_LINE)
            .order_by(Job.priority, Job.id)
        )
        lines: dict[bool, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        with self._database.reading() as session:
            for submission_id, needs_gpu, course_id in session.execute(waiting):
                lines[needs_gpu][course_id].append(submission_id)
        places: dict[str, int] = {}
        for by_course in lines.values():
            for line in by_course.values():
                others = [len(one) for one in by_course.values() if one is not line]
                places |= {submission_id: _place(ahead, others) for ahead, submission_id in enumerate(line)}
        return places

    def _events(self, submission_id: str, after: int) -> list[Event]:
        with contextlib.suppress(*OUTAGES), self._database.reading() as session:
            return list(session.scalars(_EVENTS, {"id": submission_id, "after": after}))
        return []  # the poll wakes the follower again

    async def follow(self, submission_id: str, after: int = 0) -> AsyncGenerator[News]:
        """The events after this number and each new place, until it is done."""
        follower, seen, place = _Follower(asyncio.get_running_loop()), 0, None
        with self._lock:
            self._followers[submission_id].add(follower)
        try:
            while not self._is_closed:
                follower.woken.clear()
                if follower.has_events:
                    follower.has_events = False
                    for event in await asyncio.to_thread(self._events, submission_id, seen):
                        seen = event.number
                        if seen > after:
                            yield News(event.kind, event.data, seen)
                        if event.kind == "done":
                            return
                        if event.kind == "running":
                            follower.place = None
                if place != (place := follower.place) and place:
                    yield News("place", {"place": place})
                await follower.woken.wait()
        finally:
            with self._lock:
                self._followers[submission_id].discard(follower)
                if not self._followers[submission_id]:
                    del self._followers[submission_id]
