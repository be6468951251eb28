"""Kills, outages and order once more, with real sandboxes behind the queue. Every student has one attempt."""

import contextlib
import itertools
import os
import signal
from pathlib import Path

import pytest
from sqlalchemy import select

from support import postgres
from support.deployment import Deployment, wait_until
from support.hardship import busy_cores, slots_at_work, slots_under
from support.submissions import RIGHT, in_run, problem
from warpgrade.problems.folder import Problem
from warpgrade.store.problems import publish
from warpgrade.store.tables import Event, Submission

pytestmark = pytest.mark.slow

# It waits until the test lets it go on, the first time that it is called in its sandbox.
HELD = in_run(
    """
    import os, time
    if not os.path.exists("seen"):
        for name in ("seen", "held"): open(name, "w").close()
        while os.path.exists("held"): time.sleep(0.01)
    """
)
NUMBERS = itertools.count()


def with_limit(slug, seconds):
    """The softmax, cut down to its example."""
    files = problem().files
    head, example, *_ = files["problem.toml"].split("[[cases]]")
    text = f"{head}[[cases]]{example}\n[limits]\ncapture_seconds = {seconds}\n"
    return Problem.from_files(slug, files | {"problem.toml": text})


class Class:
    def __init__(self, deployment):
        self.deployment = deployment
        (self.staff,) = deployment.users("instructor")
        with deployment.writing() as session:
            publish(session, with_limit("patient", 120))
            publish(session, with_limit("strict", 4))
        _, self.worker = (deployment.ready(one) for one in [deployment.launch("api"), self._launch()])
        items = [{"problem": "patient"}, {"problem": "strict"}]
        terms = {"title": "One", "problems": items, "due_at": "2199-01-01 00:00", "max_attempts": 1}
        deployment.client.put("/api/v1/assignments/one", json=terms, headers=self.staff).raise_for_status()

    def _launch(self):
        return self.deployment.launch("worker", real=True, sandbox="local", slots=1)

    def start_another_worker(self):
        self.worker = self.deployment.ready(self._launch())

    def send(self, source, slug="patient"):
        (student,) = self.deployment.users(f"student_{next(NUMBERS)}")
        return self.deployment.submit(student, {"source": source}, slug) | {"by": student}

    def held_child(self, other_than=None):
        def find():
            children = (one.child for one in slots_at_work(self.worker.pid, "capture"))
            return next((one for one in children if one != other_than and _hold_of(one).exists()), None)

        return wait_until(find)

    def let_go(self):
        _hold_of(self.held_child()).unlink()

    def result(self, sent):
        """Its verdicts, and the student's score and used attempts."""
        path = f"submissions/{sent['id']}"
        wait_until(lambda: self.deployment.get(self.staff, path, wait=10)["status"] == "done", 300)
        verdicts = [one["report"]["verdict"] for one in self.deployment.get(self.staff, f"{path}/grades")]
        marks = self.deployment.get(sent["by"], "assignments/one")["mine"]["marks"]
        (mark,) = (one for one in marks if one["problem"] == sent["problem"])
        return verdicts, mark["score"], mark["attempts_used"]

    def starts(self, *sent):
        """Of these, in order, by position."""
        ids = [one["id"] for one in sent]
        query = select(Submission.id).join(Event).where(Event.kind == "running", Submission.id.in_(ids))
        with self.deployment.database() as database, database.reading() as session:
            return [ids.index(one) for one in session.scalars(query.order_by(Event.created_at))]


def _hold_of(child):
    return Path(f"/proc/{child}/cwd/held")


FULL_MARKS = (["accepted"], 10, 1)


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def course(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with contextlib.ExitStack() as stack:
        storage, server = {"data": folder / "data"}, None
        if request.param == "postgres":
            server = stack.enter_context(postgres.running())
            storage["database_url"] = server.new_database()
        course = Class(stack.enter_context(Deployment(storage, folder)))
        course.postgres = server
        yield course


def test_students_go_in_order_and_before_a_rejudge(course):
    assert course.result(course.send(RIGHT)) == FULL_MARKS
    first = course.send(HELD)
    os.killpg(child := course.held_child(), signal.SIGSTOP)  # its clock stands, so it never proves slow
    started = course.deployment.client.post("/api/v1/problems/patient/rejudges", headers=course.staff)
    path = "rejudges/" + started.raise_for_status().json()["id"]
    later = [course.send(RIGHT), course.send(HELD)]
    course.let_go()
    os.killpg(child, signal.SIGCONT)
    assert course.result(later[0]) == FULL_MARKS
    course.held_child()
    assert course.deployment.get(course.staff, path)["done"] == 0
    course.deployment.client.delete(f"/api/v1/{path}", headers=course.staff).raise_for_status()
    course.let_go()
    assert [course.result(one) for one in (first, later[1])] == [FULL_MARKS] * 2
    assert course.starts(first, *later) == [0, 1, 2]


def test_a_child_that_is_killed_again_and_again_costs_nothing(course):
    sent, child = course.send(HELD), None
    for _ in range(2):
        os.kill(child := course.held_child(other_than=child), signal.SIGKILL)
    wait_until(lambda: course.starts(sent) == [0, 0])
    course.let_go()
    assert course.result(sent) == FULL_MARKS


@pytest.mark.thorough("postgres")
def test_a_starved_sandbox_costs_nothing(course):
    # Whatever its share of the core, it works until the wall's clock is past the limit.
    works = in_run("import time\nend = time.monotonic() + 5\nwhile time.monotonic() < end: pass")
    with busy_cores(course.worker.pid, hogs=3):
        assert course.result(course.send(works, "strict")) == FULL_MARKS


def test_an_outage_in_the_middle_of_a_grade_costs_nothing(course):
    sent = course.send(HELD)
    course.held_child()
    with contextlib.ExitStack() as stack:
        if course.postgres:
            course.postgres.crash()
            stack.callback(course.postgres.start)
        else:  # another process holds the file's lock
            stack.enter_context(stack.enter_context(course.deployment.database()).writing()).connection()
        graded = course.deployment.log().count("Graded.")
        course.let_go()
        wait_until(lambda: course.deployment.log().count("Graded.") > graded)
    assert (course.result(sent), course.starts(sent)) == (FULL_MARKS, [0])


def test_a_killed_worker_costs_nothing_and_leaves_nothing(course):
    sent = course.send(HELD)
    course.held_child()
    slots = slots_under(course.worker.pid)
    for pid in (course.worker.pid, *(slot.supervisor for slot in slots)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    course.worker.wait()
    course.start_another_worker()
    course.let_go()
    assert (course.result(sent), course.starts(sent)) == (FULL_MARKS, [0, 0])
    assert [slot.scratch.exists() for slot in slots] == [False, False]
