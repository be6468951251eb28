"""One turn at one of an LMS's courses: read its roster if that is due, compare the marks, and send them one by one."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import TypeVar

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.lti import answers
from warpgrade.lti.client import Client, PlatformError
from warpgrade.lti.messages import Person
from warpgrade.service.identity.accounts import changing_users
from warpgrade.service.lms import contexts, members, outbox
from warpgrade.store.database import Database
from warpgrade.store.scope import confine
from warpgrade.store.tables import Course, LmsColumn, LmsContext, LmsMark, LmsMember, now

log = logging.getLogger(__name__)

T = TypeVar("T")

LEASE = timedelta(minutes=2)  # longer than the requests between two writes can take
_SENDING_SECONDS = 20  # then other courses have their turn
_COMPARED_EVERY = timedelta(minutes=10)  # even with no news of a change
_ROSTER_EVERY, _ROSTER_AFTER_A_FAULT = timedelta(hours=1), timedelta(minutes=10)
_OUTAGE_SECONDS = 2, 300  # the first pause, and the longest
_MAX_ASKED_SECONDS = 3600
_REST_FACTOR = 20  # so comparing takes a twentieth of the time at most
_WRITTEN_AT_ONCE = 50  # others wait for the database meanwhile


class LapsedError(Exception):
    """The errand is no longer this worker's, or the context is gone."""


def _in_parts(items: list[T]) -> Iterator[list[T]]:
    return (items[at : at + _WRITTEN_AT_ONCE] for at in range(0, len(items), _WRITTEN_AT_ONCE))


class Errand:
    def __init__(
        self, database: Database, client: Client, context: LmsContext, closing: threading.Event
    ) -> None:
        self._database, self._client, self._closing = database, client, closing
        self._context, self._platform = context, context.platform

    def _hold(self, session: Session) -> LmsContext:
        """Every write begins here, so that a worker that returns from the dead can do nothing."""
        ours = select(LmsContext).filter_by(
            id=self._context.id, ticket=self._context.ticket, is_connected=True
        )
        if (context := session.scalar(ours.with_for_update())) is None:
            raise LapsedError
        context.held_until = now() + LEASE
        return context

    @contextlib.contextmanager
    def _writing(self) -> Iterator[tuple[Session, LmsContext]]:
        """It is not confined to the course, or it would count as a change there."""
        with self._database.writing() as session:
            yield session, self._hold(session)

    @contextlib.contextmanager
    def _changing_course(self) -> Iterator[tuple[Session, LmsContext]]:
        with changing_users(self._database) as session:
            yield session, self._hold(confine(session, self._context.course_id))

    def run(self) -> None:
        with self._database.reading() as session:
            is_open = not session.scalar(select(Course.archived_at).filter_by(id=self._context.course_id))
        may_call = self._context.retry_at is None or self._context.retry_at <= now()
        if is_open and may_call and self._context.roster_due_at <= now():
            self._read_lists()
        began = time.monotonic()
        with confine(self._database.reading(), self._context.course_id) as session:
            changes = list(outbox.changes(session, self._context.id))
        rest = timedelta(seconds=_REST_FACTOR * (time.monotonic() - began))
        for part in _in_parts(changes):
            with self._writing() as (session, context):
                outbox.put(session, context.id, part)
        compared_at, until = now(), time.monotonic() + _SENDING_SECONDS
        while may_call and time.monotonic() < until and not self._closing.is_set() and self._send_one():
            pass
        with self._writing() as (session, context):
            first = outbox.marks_in(context.id).with_only_columns(func.min(LmsMark.retry_at))
            calls = filter(None, (session.scalar(first), context.roster_due_at if is_open else None))
            times = [max(at, context.retry_at or at) for at in calls] + [now() + _COMPARED_EVERY] * is_open
            context.due_at, context.compared_at = min(times, default=None), compared_at
            context.ticket, context.held_until = None, compared_at + min(rest, _COMPARED_EVERY)

    def _send_one(self) -> bool:
        """Says whether to go on."""
        with self._writing() as (session, context):
            due = outbox.marks_in(context.id).where(LmsMark.retry_at <= now()).order_by(LmsMark.retry_at)
            found = session.execute(due.add_columns(LmsColumn.url, LmsMember.subject).limit(1)).first()
            if found is None:
                return False
            mark, url, subject = found
            # An LMS refuses a stamp that is older than its last, and Moodle one of the same second too. Since the
            # stamp is stored with its mark, a request that is held up on its way cannot replace a later one.
            at = self._database.clock(session)
            mark.stamp = stamp = max(at, mark.stamp + timedelta(seconds=1)) if mark.stamp else at
        failure = None
        try:
            score = answers.score(subject, mark.score, mark.points, stamp, mark.submitted_at)
            self._client.post_score(self._platform, url, score)
        except PlatformError as error:
            log.warning("A mark did not reach the LMS: %s", error, extra={"lms_context": context.id})
            failure = error
        with self._writing() as (session, context):
            if kept := session.get(LmsMark, (mark.column_id, mark.member_id)):
                outbox.settle(kept, failure)
            if failure is None or failure.status is not None:
                context.fault, context.failures, context.retry_at = None, 0, None
                return True
            context.fault, context.failures = str(failure), context.failures + 1
            asked = timedelta(seconds=min(failure.retry_seconds, _MAX_ASKED_SECONDS))
            context.retry_at = now() + max(asked, outbox.pause_after(context.failures, *_OUTAGE_SECONDS))
            return False

    def _whole(self, pages: Iterable[list[T]]) -> list[T]:
        found: list[T] = []
        for page in pages:
            found += page
            with self._writing():
                if self._closing.is_set():
                    raise LapsedError
        return found

    def _read_lists(self) -> None:
        asked_at, faults = now(), []
        for read in (self._read_roster, self._read_columns):
            try:
                read()
            except PlatformError as error:
                log.warning(
                    "A list of the LMS was not read: %s", error, extra={"lms_context": self._context.id}
                )
                faults.append(str(error))
        with self._writing() as (_, context):
            context.roster_fault = " ".join(dict.fromkeys(faults)) or None
            if context.roster_due_at <= asked_at:  # or it has been asked for again
                context.roster_due_at = now() + (_ROSTER_AFTER_A_FAULT if faults else _ROSTER_EVERY)

    def _read_columns(self) -> None:
        """So marks go to a link that nobody has opened yet."""
        if url := self._context.columns_url:
            items = self._whole(self._client.columns(self._platform, url))
            with self._changing_course() as (session, context):
                for item in items:
                    contexts.learn_column(session, context, item.url, item.assignment or "", replaces=False)

    def _read_roster(self) -> None:
        """Nothing changes unless every page has come."""
        if url := self._context.roster_url:
            asked_at, listed = now(), self._whole(self._client.roster(self._platform, url))
            if not (people := {one.subject: one for one in listed if one.role}):
                raise PlatformError("The LMS lists nobody in the course, so the roster was left as it is.")
            self._follow(people, asked_at)

    def _follow(self, people: dict[str, Person], asked_at: datetime) -> None:
        with self._database.reading() as session:
            known = members.members_of(session, self._context)
        doubts = 0
        for part in _in_parts([one for subject, one in people.items() if subject not in known]):
            with self._changing_course() as (session, context):
                doubts += sum(not members.add_listed(session, context, person) for person in part)
        with self._changing_course() as (session, context):
            for subject, member in members.members_of(session, context).items():
                if not members.is_newer(member, asked_at):
                    members.follow(session, member, people[subject].role if subject in people else None)
            context.roster_read_at, context.roster_doubts = asked_at, doubts
