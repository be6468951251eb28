"""What a request that waits for a grade, or watches it, gets to hear."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from warpgrade import Settings
from warpgrade.queue.waiting import Waiting
from warpgrade.service.facade import Service
from warpgrade.service.submissions.intake import Arrival
from warpgrade.store.database import Database
from warpgrade.store.tables import Event, Job
from warpgrade.worker.claim import Claim


@pytest.fixture
def service(new_storage):
    with contextlib.closing(Service(Settings(**new_storage()))) as service:
        yield service


@pytest.fixture
def submission_id(service):
    course = service.within(service.courses.named(None))
    token = service.credentials.grant(course.users.add("ada", "student").account).token
    caller = service.credentials.identify(token, "api").naming(None)
    return course.intake.submit(caller, Arrival("softmax", b"pass", "full")).id


def set_status(service, status):
    with service.database.writing() as session:
        service.queue.set_status(session, session.scalars(select(Job)).one(), status)


def is_over_after(waiting, submission_id, action):
    async def wait():
        waiter = asyncio.create_task(waiting.until_done(submission_id))
        await asyncio.sleep(0)
        action()
        for _ in range(5):
            await asyncio.sleep(0)
        return waiter.done()

    return asyncio.run(wait())


def test_only_the_grade_ends_a_wait_and_needs_no_poll(service, submission_id):
    waiting = Waiting(service.database)
    assert not is_over_after(waiting, submission_id, lambda: set_status(service, "running"))
    assert not is_over_after(waiting, submission_id, waiting.poll)
    assert is_over_after(waiting, submission_id, lambda: set_status(service, "done"))
    assert is_over_after(waiting, submission_id, lambda: None)
    assert not is_over_after(waiting, "another", lambda: None)


def test_the_poll_covers_a_lost_signal(service, submission_id):
    set_status(service, "done")
    with contextlib.closing(Database.of(service.settings)) as elsewhere:
        waiting = Waiting(elsewhere)
        assert is_over_after(waiting, submission_id, waiting.poll)


def test_closing_ends_every_wait(service, submission_id):
    assert is_over_after(service.waiting, submission_id, service.end_waits)
    assert is_over_after(service.waiting, submission_id, lambda: None)


def test_cases_are_stored_in_order_while_the_grade_runs_or_else_with_it(service, submission_id):
    def stored():
        with service.database.reading() as session:
            events = session.scalars(select(Event).order_by(Event.number))
            return [event.data.get("name", event.kind) for event in events]

    with service.database.reading() as session:
        job = session.scalars(select(Job)).one()
    with ThreadPoolExecutor(1) as background:
        claim = Claim(service.queue, job.ticket, "a worker", background, threading.Event())
        for name in "abc":
            claim.tell("case", {"name": name})
        background.submit(int).result()
        assert stored() == ["queued", *"abc"]
        claim.tell("case", {"name": "d"})
        claim.finish(lambda session: service.queue.set_status(session, job, "done"))
    assert stored() == ["queued", *"abcd", "done"]
