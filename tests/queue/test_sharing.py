"""Courses share the workers, whatever one of them has waiting."""

import itertools
import json
from collections import Counter

import pytest
from sqlalchemy import func, select

from support.course import in_process, working
from support.deployment import script, wait_until
from warpgrade.store.tables import Grade, Job

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server(new_storage):
    with in_process(None, **new_storage()) as first:
        yield first


@pytest.fixture
def courses(server):
    (server.service.settings.data / "runs").write_text("")
    return [server.another(f"course-{next(NUMBERS)}") for _ in range(3)]


def send(course, name, mode="full", **what):
    return course.user(f"student_{next(NUMBERS)}").submit(script(name=name, **what), wait=0, mode=mode)


def runs(server):
    lines = (server.service.settings.data / "runs").read_text().split("\n")[:-1]
    return [json.loads(line)["name"] for line in lines]


def count(server, table):
    with server.service.deployment.database.reading() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_courses_take_turns_and_each_keeps_its_own_order(server, courses):
    rushed, quiet, _ = courses
    staff = rushed.user(f"instructor_{next(NUMBERS)}")
    urgent = rushed.as_token(staff.post("tokens", {"priority": "high"})["token"])
    for number in range(6):
        send(rushed, f"a{number + 2}")
    send(rushed, "a1", "sample")
    urgent.submit(script(name="a0"), wait=0)
    profile = quiet.user(f"student_{next(NUMBERS)}").post("problems/softmax/profiles", script(name="b2"))
    assert [one["place"] for one in (profile, send(quiet, "b0"), send(quiet, "b1"))] == [1, 1, 3]
    with working(server.service, slots=1):
        wait_until(lambda: not count(server, Job))
    assert runs(server) == ["a0", "b0", "a1", "b1", "a2", "b2", "a3", "a4", "a5", "a6", "a7"]


def test_a_course_with_long_jobs_holds_only_its_share_of_the_slots(server, courses):
    slow, quick, _ = courses
    (hold := server.service.settings.data / "long").touch()
    for _ in range(4):
        send(slow, "long", "sample", waits="long")
    for _ in range(5):
        send(quick, "quick")
    with working(server.service, slots=2):
        try:
            wait_until(lambda: runs(server).count("quick") == 5, 30)
            order = runs(server)
        finally:
            hold.unlink()
        wait_until(lambda: not count(server, Job))
    last_quick = len(order) - order[::-1].index("quick")
    assert order[:last_quick].count("long") <= 2


def test_every_job_is_graded_once_while_slots_exchange_tickets(server, courses):
    before = count(server, Grade)
    names = [f"{at}-{number}" for at, total in enumerate((24, 8, 4)) for number in range(total)]
    for name in names:
        send(courses[int(name[0])], name)
    with working(server.service, slots=4):
        wait_until(lambda: not count(server, Job))
    assert (Counter(runs(server)), count(server, Grade) - before) == (Counter(names), len(names))
    assert sum(name[0] == "2" for name in runs(server)[:24]) == 4


def test_a_worker_without_a_gpu_passes_over_a_courses_jobs_that_need_one(server, courses):
    timed, plain, _ = courses
    send(timed, "gpu"), send(timed, "any"), send(plain, "plain")
    with timed.service.database.writing() as session:
        session.scalars(select(Job).order_by(Job.id)).first().needs_gpu = True
    with working(server.service, slots=5):
        wait_until(lambda: count(server, Job) == 1)
    assert sorted(runs(server)) == ["any", "plain"]
    with working(server.service, slots=5, device="cuda"):
        wait_until(lambda: not count(server, Job))
