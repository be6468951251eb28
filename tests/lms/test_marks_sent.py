"""Marks go back by themselves, through outages and the quirks of Canvas and Moodle."""

import threading
import time
from datetime import datetime, timedelta

import pytest
from sqlalchemy import update

from support.deployment import script, wait_until
from support.homework import RUBRIC, WRONG, in_hours
from support.lms import ROLES
from support.stand_in import StandIn
from warpgrade.service.lms import errand
from warpgrade.store.tables import LmsContext, now

WHY = {"reason": "Agreed"}
on_sqlite = pytest.mark.thorough("postgres*")


def with_student(term, kind="canvas"):
    one = term(kind)
    one.student = one.homework.student = one.person("ada", name="Ada")
    return one


def arrives(one, score, points=10):
    wait_until(lambda: one.lms.grade("ada") == (score, points), 30)


def override(one, score):
    one.homework.adjust("overrides", problem=one.homework.slug, score=score)


@pytest.mark.thorough("postgres-canvas", "sqlite-moodle")
@pytest.mark.parametrize("kind", ["canvas", "moodle"])
def test_every_kind_of_change_arrives_by_itself(term, kind):
    one = with_student(term, kind)
    homework, staff, late = one.homework, one.staff, {"late_days": 3, "late_percent_per_day": 20}
    one.person("idle")
    first = homework.submit(WRONG)
    arrives(one, 0)
    sent = homework.submit(script(verdict="accepted"))
    arrives(one, 10)
    submitted_at = datetime.fromisoformat(one.lms.scores[-1]["submission"]["submittedAt"])
    assert abs(submitted_at - datetime.fromisoformat(sent["created_at"])) < timedelta(milliseconds=1)
    homework.set(due_at=in_hours(-1), section_due_at={"Early": in_hours(-25)}, **late)
    arrives(one, 8)
    staff.call("PATCH", f"users/{one.student.get('me')['id']}", {"section": "Early"})
    arrives(one, 6)
    homework.adjust("extensions", due_at=in_hours(1))
    arrives(one, 10)
    homework.set(speed_points=5)
    arrives(one, 10, 15)
    override(one, 3.25)
    arrives(one, 3.25, 15)
    override(one, None)
    arrives(one, 10, 15)
    for submission in (first, sent):
        staff.post(f"submissions/{submission['id']}/return", WHY)
    arrives(one, None, None)
    count = len(one.lms.scores)
    assert (one.sync()["unsent"], len(one.lms.scores)) == ([], count)
    assert {score["userId"] for score in one.lms.scores} == {"ada"}
    assert (
        len([path for path in one.lms.requests if path.endswith("/scores")]) == count
    )  # no stamp was refused
    assert len(one.lms.assertions) == 3  # one for each scope


@on_sqlite
def test_a_mark_by_hand_arrives_in_the_total_only_while_it_is_released(term):
    one = with_student(term)
    homework = one.homework
    points = homework.set(rubric=RUBRIC)["mine"]["points"]
    homework.submit(script())
    one.course.ta.call("PATCH", homework.sheet, {"scores": {"clarity": 3, "analysis": 5.5}})
    assert (one.sync()["unsent"], one.lms.grade("ada")) == ([], (10, points))
    one.staff.post(f"{homework.path}/marks-release")
    arrives(one, 18.5, points)
    homework.give({"clarity": 4})
    arrives(one, 19.5, points)
    one.staff.call("DELETE", f"{homework.path}/marks-release")
    arrives(one, 10, points)


@on_sqlite
def test_a_rejudge_arrives_once_it_is_applied(term, monkeypatch):
    one = with_student(term)
    one.homework.submit(script())
    arrives(one, 10)
    judge = StandIn._report
    monkeypatch.setattr(StandIn, "_report", lambda *given: judge(*given[:-1], {"verdict": "wrong_answer"}))
    rejudge = "rejudges/" + one.staff.post(f"problems/{one.homework.slug}/rejudges")["id"]
    wait_until(lambda: one.staff.get(rejudge)["status"] == "ready")
    assert (one.sync()["unsent"], one.lms.grade("ada")) == ([], (10, 10))
    one.staff.post(f"{rejudge}/apply")
    arrives(one, 0)


@on_sqlite
def test_a_change_of_which_no_news_came_is_found_by_comparing(term, monkeypatch):
    monkeypatch.setattr(errand, "_COMPARED_EVERY", timedelta(seconds=0.2))
    one = with_student(term)
    monkeypatch.setattr(one.server.service.deployment.database, "take_written_courses", list)
    one.sync()
    override(one, 4)
    arrives(one, 4)


OUTAGES = {
    "does not answer": (None, ""),
    "answered 503: Service Unavailable": (503, "<h1>Down</h1>", {"Content-Type": "text/html"}),
    "answered 429": (429, "Rate Limit Exceeded"),
    "answered 403": (403, "403 Forbidden (Rate Limit Exceeded)"),
    "answered 500: Oops": (500, "Oops"),
}


@on_sqlite
def test_an_outage_loses_nothing_and_only_the_newest_mark_is_sent(term):
    one = with_student(term)
    for score, (words, answer) in enumerate(OUTAGES.items()):
        one.lms.interfere = lambda path, answer=answer: answer if path.endswith("/scores") else None
        override(one, 9)
        wait_until(
            lambda words=words: [mark for mark in one.status["unsent"] if words in (mark["cause"] or "")], 30
        )
        override(one, score)
        wait_until(lambda score=score: one.status["unsent"][0]["score"] == score, 30)
        assert one.status["unsent"][0]["state"] == "pending"
        one.lms.interfere = lambda path: None
        arrives(one, score)
    assert [score["scoreGiven"] for score in one.lms.scores] == list(range(len(OUTAGES)))


@on_sqlite
def test_a_throttled_client_waits_as_long_as_it_is_told_and_sends_one_at_a_time(term):
    one, times, turn = with_student(term), [], threading.Lock()
    students = [one.person(name) for name in "abc"]

    def throttle(path):
        if path.endswith("/scores"):
            assert turn.acquire(blocking=False)
            times.append(time.monotonic())
            time.sleep(0.02)
            turn.release()
            return (429, "", {"Retry-After": "1"}) if len(times) == 1 else None
        return None

    one.lms.interfere = throttle
    for student in students:
        student.submit(script(), one.homework.slug)
    wait_until(lambda: len(one.lms.scores) == 3, 30)
    assert (len(times), times[1] - times[0] >= 1) == (4, True)


@pytest.mark.thorough("postgres-canvas", "sqlite-moodle")
@pytest.mark.parametrize("kind", ["canvas", "moodle"])
def test_a_worker_that_hangs_is_replaced_and_its_old_mark_cannot_overwrite_the_new(term, kind):
    one, release, held = with_student(term, kind), threading.Event(), []

    def hold_the_first(path):
        if path.endswith("/scores") and not held:
            held.append(path)
            release.wait(30)

    one.lms.interfere, answers, score = hold_the_first, [], one.lms.score
    one.lms.score = lambda *given: answers.append(score(*given)) or answers[-1]
    override(one, 1)
    wait_until(lambda: held, 30)
    override(one, 2)
    with one.course.service.database.writing() as session:
        session.execute(update(LmsContext).values(held_until=now()))
    arrives(one, 2)
    release.set()
    wait_until(lambda: len(answers) == 2, 30)
    assert (answers[1][0], one.lms.grade("ada")) == ({"canvas": 400, "moodle": 409}[kind], (2, 10))
    assert (one.sync()["unsent"], len(answers)) == ([], 2)


@on_sqlite
def test_a_mark_that_returns_to_the_last_one_sent_is_sent_again_after_a_lost_answer(term):
    one = with_student(term)
    override(one, 1)
    arrives(one, 1)
    score = one.lms.score
    one.lms.score = lambda column, sent: (
        (None, "") if score(column, sent) and sent["scoreGiven"] == 2 else (200, {})
    )
    override(one, 2)
    arrives(one, 2)
    override(one, 1)
    arrives(one, 1)


@on_sqlite
def test_staff_see_what_is_refused_and_why_and_it_holds_up_nobody_else(term):
    one = with_student(term)
    lms, other = one.lms, one.person("bob", name="Bob")
    one.sync()
    lms.people["ada"]["roles"] = ROLES["observer"]
    override(one, 5)
    other.submit(script(), one.homework.slug)
    wait_until(
        lambda: (
            [[column[state] for state in ("sent", "refused")] for column in one.status["columns"]] == [[1, 1]]
        ),
        30,
    )
    browser = one.server.browser(one.course.ta.name)
    shown = browser.open(f"{one.course.prefix}/course/lms").text
    assert all(words in shown for words in ("Ada", "5 / 10", "Refused", "422", "is not a student"))
    assert "The LMS has not taken 1 mark" in browser.open(f"{one.course.prefix}/course/gradebook").text
    lms.people["ada"]["roles"] = ROLES["student"]
    assert (one.sync()["unsent"], lms.grade("ada")) == ([], (5, 10))
    lms.grades.clear()
    lms.tokens.clear()  # as if they were revoked
    one.sync(resends_all="yes")
    assert (lms.grade("ada"), lms.grade("bob")) == ((5, 10), (10, 10))


@on_sqlite
def test_a_student_who_left_the_lms_and_is_back_gets_their_mark_again(term):
    one = with_student(term, "moodle")
    override(one, 5)
    arrives(one, 5)
    del one.lms.people["ada"]
    one.lms.grades.clear()
    one.sync()
    one.lms.enrol("ada")
    assert (one.sync()["unsent"], one.lms.grade("ada")) == ([], (5, 10))


@on_sqlite
def test_a_scope_that_moodle_withholds_is_named_and_a_column_is_found_without_a_launch(term):
    one = term("moodle")
    one.lms.withheld.add("score")
    one.lms.enrol("ada", name="Ada")
    one.sync()
    (ada,) = one.staff.get("users", search="Ada")
    one.staff.post(
        f"{one.homework.path}/overrides",
        WHY | {"user": ada["name"], "problem": one.homework.slug, "score": 7},
    )
    assert "does not let us send marks" in wait_until(lambda: one.status["fault"], 30)
    assert one.status["outsiders"] == [one.homework.student.name]
    one.lms.withheld.clear()
    arrives(one, 7)


@on_sqlite
def test_a_deleted_column_can_be_forgotten_and_its_successor_gets_every_mark(term):
    one = with_student(term)
    override(one, 1)
    arrives(one, 1)
    one.lms.columns = {"/columns/new": one.homework.slug}
    one.arrive("teacher")
    arrives(one, 1)
    override(one, 2)
    wait_until(lambda: [mark for mark in one.status["unsent"] if "404" in (mark["cause"] or "")], 30)
    one.press(f"/{one.status['id']}/columns/{one.status['columns'][0]['id']}/forget")
    assert (one.sync()["unsent"], one.lms.grade("ada")) == ([], (2, 10))
    one.homework.set("unused")
    one.lms.columns["/columns/unused"] = "unused"
    assert len(one.sync()["columns"]) == 2
    one.staff.call("DELETE", "assignments/unused")
    assert len(one.sync()["columns"]) == 1
