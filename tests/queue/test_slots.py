"""Who gets a worker's slots, and what becomes of a job that fails. The grader is a stand-in."""

import contextlib
import json
import os
import re
import socket
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import func, insert, select, update

from support.course import working
from support.deployment import Deployment, script, wait_until
from support.homework import Homework, staffed_course
from support.stand_in import StandIn
from warpgrade.authoring.findings import CheckReport
from warpgrade.authoring.template import new_problem_files
from warpgrade.isolation.mishaps import BusyError
from warpgrade.paths import PACKAGE
from warpgrade.queue.engine import Offer
from warpgrade.queue.reaper import Reaper
from warpgrade.store.tables import Grade, Job, ProblemVersion, Submission, now
from warpgrade.worker import health


@pytest.fixture
def course(new_storage):
    """With no worker yet."""
    storage = new_storage()
    with staffed_course(None, **storage, max_queued=100) as course:
        course.folder = storage["data"]
        yield course


@contextlib.contextmanager
def while_there(path):
    path.touch()
    try:
        yield
    finally:
        path.unlink()


def runs(course):
    path = course.folder / "runs"
    return [json.loads(line)["name"] for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def verdict(course, sent):
    return course.ta.get(f"submissions/{sent['id']}", wait=60)["verdict"]


def copy_first_submission(database, count):
    with database.writing() as session:
        submission, grade = (
            dict(session.execute(select(t.__table__)).mappings().first()) for t in (Submission, Grade)
        )
        numbers = range(1000, 1000 + count)
        session.execute(
            insert(Submission.__table__), [submission | {"number": n, "id": str(n)} for n in numbers]
        )
        session.execute(insert(Grade.__table__), [grade | {"id": n, "submission_number": n} for n in numbers])


def test_only_public_names_of_the_engine_are_used():
    source = (PACKAGE / "queue/engine.py").read_text()
    assert re.findall(r"(?<!self)\._[a-z]\w*|import .*\b_\w+", source) == []


def test_behind_a_rejudge_of_a_thousand_a_student_gets_the_first_free_slot(course):
    student = course.user("student")
    with working(course.service, slots=2, device="cuda") as worker:
        course.user("student_earlier").submit(script(name="old"))
        copy_first_submission(course.service.database, 999)
        with while_there(course.folder / "hold"):
            assert course.instructor.post("problems/softmax/rejudges")["total"] == 1000
            wait_until(lambda: len(runs(course)) == 3)
            # The rejudge needs a GPU and these do not, which once gave each kind an allowance of its own.
            sent = [person.submit(script(name="new"), wait=0) for person in (student, course.ta)]
            assert [one["place"] for one in sent] == [1, 2]
            assert (len(worker.in_hand), len(course.service.deployment.queue.producer.taken())) == (2, 2)
        assert [verdict(course, one) for one in sent] == ["accepted"] * 2
    assert runs(course)[3] == "new"


@pytest.mark.thorough("postgres")
def test_slow_files_use_idle_slots_and_keep_only_half_from_a_quick_one(course):
    student = course.user("student")
    with working(course.service, slots=2):
        with while_there(course.folder / "endless"):
            slow = [course.ta.submit(script(loops="endless", name=f"slow-{n}"), wait=0) for n in range(2)]
            wait_until(lambda: len(runs(course)) == 2)
            for count in (4, 6):  # one makes way each time, and comes back to the slot that is idle again
                assert student.submit(script(name="quick"))["verdict"] == "accepted"
                wait_until(lambda count=count: len(runs(course)) == count)
        assert [verdict(course, one) for one in slow] == ["accepted"] * 2
    assert sorted(runs(course).count(f"slow-{n}") for n in range(2)) == [1, 3]


@pytest.mark.thorough("postgres")
def test_a_check_has_one_slot_makes_way_and_outlasts_a_busy_host(course, monkeypatch):
    checks = []

    def check_problem(slug, files, grader, on_progress, slots):
        checks.append(slots)
        wait_until(lambda: on_progress("Checking") or len(checks) > 1)
        if len(checks) == 2:
            raise BusyError("The host is busy.")
        return CheckReport(slug=slug, faults=[], device="sim")

    monkeypatch.setattr("warpgrade.authoring.check.check_problem", check_problem)
    author = course.service.users.named("instructor")
    with working(course.service, slots=1):
        check = course.service.checks.add(author, "own", new_problem_files("own"), publishes=False)
        wait_until(lambda: checks)
        assert course.user("student").submit(script())["verdict"] == "accepted"
        wait_until(lambda: course.service.checks.get(author, check.id).status == "done")
    assert checks == [1, 1, 1]


@pytest.mark.thorough("postgres")
def test_a_retry_holds_up_nobody_and_a_broken_problem_gets_none(course):
    student = course.user("student")
    with working(course.service, slots=2), while_there(course.folder / "endless"):
        course.ta.submit(script(loops="endless"), wait=0)
        for code, tries in (("grader-error", 3), ("problem-broken", 1)):
            failed = student.submit(script(verdict="grader_error", code=code, name=code))
            assert (failed["verdict"], runs(course).count(code)) == ("grader_error", tries)


def test_what_a_busy_host_could_not_judge_waits_and_is_graded_again(course):
    class BusyAtFirst(StandIn):
        def grade_request(self, data, request, must_make_way):
            busy = script(verdict="grader_error", code="grader-busy")["source"]
            return super().grade_request(busy if len(runs(course)) < 3 else data, request, must_make_way)

    def end_the_pause_after(failures):
        def is_paused():
            with database.reading() as session:
                return session.scalar(select(Job.failures)) == failures

        wait_until(is_paused)
        with database.writing() as session:
            session.execute(update(Job).where(Job.retry_at.is_not(None)).values(retry_at=now()))

    homework, database = Homework(course), course.service.database
    homework.set(max_attempts=1)
    with working(course.service, BusyAtFirst):
        sent = homework.submit(script(), wait=0)
        end_the_pause_after(2)
        path = f"submissions/{sent['id']}"
        shown = wait_until(
            lambda: len(runs(course)) == 3 and (one := course.ta.get(path))["retry_at"] and one
        )
        assert (shown["status"], shown["place"], homework.mark("pending")) == ("queued", None, (1,))
        assert shown["retry_at"] > (now() + timedelta(seconds=10)).isoformat()
        end_the_pause_after(3)
        assert verdict(course, sent) == "accepted"
    assert (homework.mark("score", "attempts_used"), len(course.ta.get(f"{path}/grades"))) == ((10, 1), 1)


@pytest.mark.thorough("postgres-load", "sqlite-store")
@pytest.mark.parametrize("step", ["load", "store"])
def test_a_job_that_cannot_be_loaded_or_stored_is_given_up(course, step, monkeypatch):
    homework = Homework(course)
    sent = course.ta.submit(script(), homework.slug, wait=0)
    if step == "load":
        with course.service.database.writing() as session:
            session.execute(update(ProblemVersion).filter_by(slug=homework.slug).values(files={}))
    else:
        monkeypatch.setattr("warpgrade.scoring.share", lambda *_: object())
    with working(course.service):
        assert verdict(course, sent) == "grader_error"
    with course.service.database.reading() as session:
        assert session.scalar(select(func.count(Job.id))) == 0


@pytest.mark.thorough("postgres")
def test_waiting_jobs_keep_their_order_when_another_kind_of_worker_comes(course):
    with working(course.service, slots=3):
        pass
    people = [course.user(f"student_{n}") for n in range(5)]
    sent = [person.submit(script(name=person.name), wait=0) for person in people]
    with working(course.service, slots=1):
        assert {verdict(course, one) for one in sent} == {"accepted"}
    assert runs(course) == [person.name for person in people]


@pytest.mark.thorough("postgres")
def test_offers_that_the_engine_lost_are_made_again_and_those_with_no_job_are_dropped(course):
    queue = course.service.deployment.queue
    with queue.database.writing() as session:
        queue.producer.enqueue(session, stray := Offer("gone", "sim-9"), 1)
    sent = course.ta.submit(script(), wait=0)
    with queue.database.writing() as session:
        session.execute(update(Job).values(offered_to="sim-2 "))
    Reaper(queue, course.service.deployment.fleet)()
    assert queue.producer.missing([stray]) == {stray}
    with working(course.service, slots=2):
        assert verdict(course, sent) == "accepted"


@pytest.mark.thorough("postgres")
def test_a_worker_whose_gpu_stays_silent_asks_to_be_started_afresh(course, monkeypatch):
    monkeypatch.setattr(health, "_HOPELESS_SECONDS", 0)
    with working(course.service, device="cuda") as worker:
        assert course.ta.submit(script())["verdict"] == "accepted"
        assert not worker.health.is_hopeless.is_set()
        with while_there(course.folder / f"broken-{os.getpid()}"):
            sent = course.ta.submit(script(), wait=0)
            assert worker.health.is_hopeless.wait(60)
    assert course.ta.get(f"submissions/{sent['id']}")["status"] == "queued"


@pytest.mark.postgres
def test_every_connection_to_postgres_notices_a_dead_peer_soon(postgres_server, tmp_path):
    storage = {"data": tmp_path, "database_url": postgres_server.new_database()}
    with Deployment(storage, tmp_path) as deployment:
        worker = deployment.start("worker")
        own = {os.readlink(path) for path in Path(f"/proc/{worker.pid}/fd").iterdir() if path.exists()}
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    peer = f"{socket.htonl(0x7F000001):08X}:{postgres_server.port:04X}"
    timers = [row[5].split(":") for row in rows if row[2] == peer and f"socket:[{row[9]}]" in own]
    assert len(timers) >= 3  # ours, the producer's and the consumer's
    assert max(int(ticks, 16) for _, ticks in timers) <= 10 * os.sysconf("SC_CLK_TCK")
