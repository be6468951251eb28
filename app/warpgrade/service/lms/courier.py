"""Queues an errand for each of an LMS's courses that has work to be done, and runs those that a worker is given."""

import contextlib
import logging
import threading
import time
import uuid

from sqlalchemy import select, update

from warpgrade.lti.client import Client
from warpgrade.queue.jobs import NEW_ERRANDS, Queue
from warpgrade.service.lms import passes
from warpgrade.service.lms.errand import LEASE, Errand, LapsedError
from warpgrade.store.database import OUTAGES, cause_of
from warpgrade.store.tables import LmsContext, now

log = logging.getLogger(__name__)

SECONDS = 1.0
_SWEEP_SECONDS = 60


class Courier:
    def __init__(self, queue: Queue, client: Client) -> None:
        self._producer, self._database, self._client = queue.producer, queue.database, client
        self._closing, self._sweep_at = threading.Event(), time.monotonic() + _SWEEP_SECONDS

    def close(self) -> None:
        self._closing.set()

    def dispatch(self) -> None:
        """Every process repeats this."""
        self._note_changes()
        self._offer()
        if time.monotonic() > self._sweep_at:
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS
            passes.sweep(self._database)
            self._producer.forget_errands(self._producer.ended_errands())

    def _note_changes(self) -> None:
        """This only saves waiting for the next comparison, so news that is lost in a crash does no harm."""
        if not (course_ids := self._database.take_written_courses()):
            return
        which = LmsContext.course_id.in_(course_ids) & LmsContext.is_connected & ~LmsContext.is_changed
        with self._database.reading() as session:
            if session.scalar(select(LmsContext.id).where(which).limit(1)) is None:
                return
        with self._database.writing() as session:
            session.execute(update(LmsContext).where(which).values(is_changed=True))

    def _offer(self) -> None:
        is_due = LmsContext.is_changed | (LmsContext.due_at <= now())
        due = select(LmsContext).where(LmsContext.is_connected, LmsContext.held_until <= now(), is_due)
        with self._database.reading() as session:
            if session.scalar(due.with_only_columns(LmsContext.id).limit(1)) is None:
                return
        with self._database.writing() as session:
            contexts = session.scalars(due.with_for_update(skip_locked=True)).all()
            lapsed = [one.ticket for one in contexts if one.ticket]
            for context in contexts:
                context.ticket, context.is_taken = uuid.uuid4().hex, False
                context.due_at, context.held_until = now(), now() + LEASE
                self._producer.enqueue_errand(session, context.ticket)
            self._database.signals.send(session, NEW_ERRANDS)
        self._producer.forget_errands(lapsed)

    def run(self, ticket: str) -> None:
        """An errand that fails keeps its lease, and is offered again when that ends."""
        try:
            with self._database.writing() as session:
                untaken = select(LmsContext).filter_by(ticket=ticket, is_taken=False)
                if (context := session.scalar(untaken.with_for_update())) is None:
                    return
                context.is_taken, context.is_changed, context.held_until = True, False, now() + LEASE
            with contextlib.suppress(LapsedError):
                Errand(self._database, self._client, context, self._closing).run()
        except Exception as error:
            log.error(
                "An errand to an LMS failed: %s", cause_of(error), exc_info=not isinstance(error, OUTAGES)
            )
