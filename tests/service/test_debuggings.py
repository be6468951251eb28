"""The debugger's jobs: their place in the queue, their limits, and how long they are kept."""

import gzip
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from support.course import working
from support.deployment import script, wait_until
from support.homework import Homework, staffed_course
from support.site import browsers
from support.stand_in import StandIn
from support.submissions import problem
from warpgrade import Finding
from warpgrade.debug_run import DebugRun
from warpgrade.errors import NotFoundError, TooManyError
from warpgrade.service.submissions import debuggings
from warpgrade.store.tables import Debugging, Job, now


class Echo(StandIn):
    def debug(self, data, problem, request, seed, room, on_tick):
        empty = {"scalars": {}, "inputs": "", "files": [], "breakpoints": [], "stdout": "", "inside": None}
        findings = [Finding(code="exception", severity="error", message=data.decode())]
        return DebugRun(
            problem=problem.slug,
            title="",
            seed=seed,
            case="",
            is_own=True,
            shape=request.shape,
            findings=findings,
            **empty,
        )


@pytest.fixture(scope="module")
def course(new_storage):
    with staffed_course(None, **new_storage()) as course, browsers(course) as course.browser:
        yield course


@pytest.fixture
def one(course):
    one = Homework(course)
    one.set(max_attempts=2)
    one.id, one.user = one.submit(script(), wait=0)["id"], course.service.users.named(one.student.name)
    one.start = lambda size: course.service.debuggings.start(one.user, one.id, {"shape": f"M={size}"})
    one.result = lambda run: course.service.debuggings.result(one.user, one.id, run)
    return one


def jobs_of(one):
    with one.course.service.database.reading() as session:
        return session.scalars(
            select(Job).where(Job.user_id == one.user.id).order_by(Job.priority, Job.id)
        ).all()


def test_a_run_waits_behind_later_grades_costs_no_attempt_and_replaces_one_that_waits(one):
    first, second = one.start(1), one.start(2)
    one.submit(script(name="the second attempt"), wait=0)
    assert [(job.kind, job.debugging_id) for job in jobs_of(one)] == [
        ("full", None),
        ("full", None),
        ("debug", second),
    ]
    assert (one.start(2), one.result(second)) == (second, None)
    with pytest.raises(NotFoundError, match="no longer kept"):
        one.result(first)


def test_the_rate_is_limited(one):
    for size in range(1, debuggings.PER_MINUTE + 1):
        one.start(size)
    with pytest.raises(TooManyError, match="12 runs of the debugger a minute"):
        one.start(99)


def test_only_the_newest_results_are_kept_and_none_for_long(course, one, monkeypatch):
    def kept():
        with course.service.database.reading() as session:
            own = select(Debugging.id).where(Debugging.user_id == one.user.id, Debugging.result.is_not(None))
            return set(session.scalars(own))

    runs = []
    with working(course.service, Echo):
        for size in range(1, 7):
            runs.append(one.start(size))
            wait_until(lambda: one.result(runs[-1]))
    assert DebugRun.model_validate_json(gzip.decompress(one.result(runs[-1]))).shape == {"M": 6}
    assert kept() == set(runs[-4:])
    monkeypatch.setattr(debuggings, "KEPT_IN_ALL", 2)
    debuggings.sweep(course.service.deployment.database)
    assert kept() == set(runs[-2:])
    one.start(7)
    with course.service.database.writing() as session:
        session.execute(update(Debugging).values(created_at=now() - timedelta(minutes=61)))
    debuggings.sweep(course.service.deployment.database)
    assert (kept(), jobs_of(one)) == (set(), [])


def test_the_page_knows_no_hidden_case_even_for_staff(course):
    one = Homework(course)
    hidden = '\n[[cases]]\nname = "tricky"\ngroup = "example"\nshape = { M = 3, N = 77713 }\nhidden = true\n'
    one.publish(**{"problem.toml": problem().files["problem.toml"] + hidden})
    one.set()
    path = f"/submissions/{one.submit(script(), wait=0)['id']}/debugger"
    for name in (one.student.name, "ta"):
        browser = course.browser(name)
        page, refused = browser.get(path), browser.post(path, case="tricky")
        assert (page.status_code, "tricky" in page.text, "77713" in page.text + refused.text) == (
            200,
            False,
            False,
        )
        assert refused.status_code == 400 and "This problem has no case" in refused.text
