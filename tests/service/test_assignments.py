"""An assignment's rules, through the API, with a stand-in grader."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from support.deployment import script, wait_until
from support.homework import WRONG, Homework, in_hours, staffed_course
from warpgrade.service.submissions.leaderboard import ranks


@pytest.fixture(scope="module")
def course(new_storage):
    with staffed_course(**new_storage()) as course:
        yield course


@pytest.fixture
def homework(course):
    return Homework(course)


def test_a_private_problem_is_hidden_until_its_assignment_opens(homework):
    homework.set(opens_at=in_hours(0.5))
    for path in (f"problems/{homework.slug}", f"problems/{homework.slug}/archive", homework.path):
        assert homework.slug not in (refusal := homework.student.refused("GET", path))
        assert refusal.startswith("404")
    assert homework.refusal(mode="sample").startswith("404")
    assert homework.slug not in str(homework.student.get("problems")) + str(
        homework.student.get("assignments")
    )
    homework.set()
    assert homework.submit(script())["assignment"] == homework.slug


def test_only_graded_tries_cost_an_attempt_and_staff_can_give_more(homework, course):
    homework.set(max_attempts=2)
    homework.submit(WRONG, mode="sample")
    for verdict in ("grader_error", "compile_error", "invalid_submission"):
        homework.submit(script(verdict=verdict))
    assert homework.mark("attempts_left", "score", "needs_rejudge") == (2, None, True)
    spent = [homework.submit(WRONG)["id"] for _ in range(2)]
    assert homework.refusal() == "403 You have used all 2 attempts at this problem."
    assert homework.submit(script(), mode="sample")["assignment"] is None
    course.ta.post(f"submissions/{spent[0]}/return", {"reason": "Wrong file"})
    homework.adjust("extensions", extra_attempts=1)
    assert homework.mark("attempts_used", "attempts_left", "score") == (1, 2, 0)
    log = [
        (entry["kind"], entry["author"], entry["reason"])
        for entry in course.ta.get(f"{homework.path}/adjustments")
    ]
    assert log == [("extension", "ta", "Agreed"), ("return", "ta", "Wrong file")]
    assert course.instructor.refused("DELETE", homework.path).startswith("409")


def test_the_attempt_limit_cannot_be_raced(homework):
    homework.set(max_attempts=3)
    path = f"problems/{homework.slug}/submissions"
    with ThreadPoolExecutor(10) as senders:
        statuses = senders.map(
            lambda _: homework.student.request("POST", path, json=WRONG).is_success, range(10)
        )
    assert sum(statuses) == 3


def test_the_time_of_acknowledgement_counts_and_an_extension_reopens(homework, course):
    homework.set()
    (hold := course.service.settings.data / "hold").touch()
    sent = homework.submit(script(), wait=0)
    homework.set(due_at=sent["created_at"])
    assert homework.mark("score", "pending") == (None, 1)
    assert homework.refusal().startswith(f"403 The assignment {homework.slug} closed on")
    hold.unlink()
    assert wait_until(lambda: homework.mark("score")[0]) == 10
    assert "must end after" in course.ta.refused(
        "POST", f"{homework.path}/extensions", {"user": "ta", "reason": "x", "due_at": in_hours(-1)}
    )
    homework.adjust("extensions", due_at=in_hours(1))
    assert homework.submit(WRONG)["assignment"] == homework.slug
    homework.adjust("extensions")
    course.instructor.call("PATCH", f"problems/{homework.slug}", {"practice": True})
    assert homework.submit(WRONG)["assignment"] is None
    assert homework.refusal(assignment=homework.slug).startswith("403")


def test_best_or_last_late_work_and_overrides(homework):
    homework.set()
    for body in (script(), WRONG, script(verdict="compile_error")):
        homework.submit(body)
    assert homework.mark("score") == (10,)
    homework.set(counts="last")
    assert homework.mark("score", "verdict") == (0, "wrong_answer")
    homework.set(due_at=in_hours(-25), late_days=3, late_percent_per_day=15)
    assert homework.mark("score", "days_late") == (7, 2)
    homework.set(due_at=in_hours(-25), late_days=3, late_percent_per_day=15, grace_minutes=90)
    assert homework.mark("score", "days_late") == (8.5, 1)
    homework.adjust("overrides", problem=homework.slug, score=3)
    assert homework.mark("score", "override_reason") == (3, "Agreed")
    homework.adjust("overrides", problem=homework.slug, score=None)
    assert homework.mark("score", "override_reason") == (8.5, None)


def test_speed_earns_points_but_never_from_a_disturbed_time(homework):
    homework.set(speed_points=4, speed_target=0.8)
    homework.submit(script(speed=2, disturbed=True))
    assert homework.mark("score", "points", "lacks_time") == (10, 14, True)
    homework.submit(script(speed=0.4))
    assert homework.mark("score", "lacks_time") == (12, False)
    homework.submit(script(speed=1.5))
    assert homework.mark("score") == (14,)


def test_an_export_counts_the_marks_that_may_still_change(homework, course):
    homework.set()

    def unsettled():
        response = course.ta.request("GET", "gradebook/export", params={"assignment": homework.slug})
        return response.headers["Unsettled-Marks"]

    homework.submit(script(verdict="grader_error"))
    assert unsettled() == "1"
    homework.submit(script())
    assert unsettled() == "0"


def test_an_export_is_scaled_to_the_points_in_canvas(homework, course):
    homework.set()
    homework.submit(script())
    scope = {"assignment": homework.slug, "points": 25}
    _, points_row, row = course.ta.get("gradebook/export", format="canvas", **scope).decode().splitlines()
    assert (points_row[-3:], row[-3:]) == (",25", ",25")
    scaling, publishing, *_ = course.ta.get("gradebook/canvas-warnings", **scope)
    assert ("out of 25" in scaling, "unpublished" in publishing) == (True, True)


def test_of_two_open_assignments_the_student_must_name_one(homework):
    homework.set()
    homework.set(f"{homework.slug}-again")
    assert "both hold this problem" in homework.refusal()
    assert (
        homework.submit(script(), assignment=f"{homework.slug}-again")["assignment"]
        == f"{homework.slug}-again"
    )
    assert homework.mark("score") == (None,)
    assert homework.submit(script(), mode="sample")["verdict"] == "accepted"


def test_answers_wait_for_their_release(homework, course):
    course.instructor.call("PATCH", f"problems/{homework.slug}", {"practice": True})
    homework.submit(script(), mode="sample")
    assert not homework.has_answers()
    homework.submit(script())
    assert homework.has_answers()
    past = {"due_at": in_hours(-1)}
    for terms, expected in (
        ({}, False),
        ({"release": "solved"}, True),
        ({"release": "never", **past}, False),
        ({"release_at": in_hours(1), **past}, False),
        ({"release_at": in_hours(-1)}, True),
        (past, True),
    ):
        homework.set(**terms)
        assert homework.has_answers() == expected, terms
    course.ta.post(
        f"{homework.path}/extensions", {"user": "ta", "reason": "A classmate's", "due_at": in_hours(1)}
    )
    assert not homework.has_answers()
    course.instructor.call("PATCH", f"problems/{homework.slug}", {"released": True})
    assert homework.has_answers()


@pytest.mark.thorough("postgres")
def test_a_rejudge_waits_for_its_grades_and_for_the_same_version(homework, course):
    homework.set()
    sent = [homework.submit(body) for body in (script(), script(verdict="grader_error"))]
    (hold := course.service.settings.data / "hold").touch()
    start = f"problems/{homework.slug}/rejudges"
    dropped = "rejudges/" + course.instructor.post(start)["id"]
    assert "not finished" in course.instructor.refused("POST", f"{dropped}/apply")
    assert "still running" in course.instructor.refused("POST", start)
    course.instructor.call("DELETE", dropped)
    hold.unlink()
    path = "rejudges/" + course.instructor.post(start)["id"]
    wait_until(lambda: course.ta.get(path)["status"] == "ready")
    homework.publish(**{"reference.py": "# Changed."})
    assert course.ta.get(path)["status"] == "superseded"
    assert "has changed" in course.instructor.refused("POST", f"{path}/apply")
    homework.publish(**{"statement.md": "A typo less."})
    applied = [course.instructor.post(f"{path}/apply") for _ in range(2)][-1]
    assert [applied[name] for name in ("status", "total", "changed", "failed")] == ["applied", 2, 0, 1]
    grades = [homework.student.get(f"submissions/{one['id']}/grades") for one in sent]
    assert [[grade["report"]["seed"] for grade in found] for found in grades] == [
        [sent[0]["report"]["seed"]] * 2,
        [sent[1]["report"]["seed"]],
    ]


def test_the_leaderboard_has_aliases_ties_and_no_disturbed_time(homework, course):
    homework.set()
    path = f"problems/{homework.slug}/leaderboards"
    assert homework.student.refused("GET", path).startswith("403")
    course.instructor.call("PATCH", f"problems/{homework.slug}", {"leaderboard": True})
    named, slow = course.user("student_named"), course.user("student_slow")
    named.call("PATCH", "me", {"shows_name": True})
    for person, speed in (
        (homework.student, 0.5),
        (homework.student, 1.0),
        (named, 1.01),
        (slow, 0.9),
        (course.ta, 5),
    ):
        person.submit(script(speed=speed), homework.slug)
    slow.submit(script(speed=9, disturbed=True), homework.slug)
    homework.publish(**{"statement.md": "A typo less."})
    (placings,) = (board["placings"] for board in homework.student.get(path))
    assert [(one["rank"], one["speed"], one["is_you"], one["name"][:5], one["user"]) for one in placings] == [
        (1, 1.01, False, "stude", None),
        (1, 1.0, True, "warp-", None),
        (3, 0.9, False, "warp-", None),
    ]
    homework.publish(**{"reference.py": "# another"})
    assert homework.student.get(path) == []
    assert ranks([1.0, 0.98, 0.96, 0.94]) == [1, 1, 3, 3]


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"due_at": "2030-03-01"}, "time of day"),
        ({"due_at": "2030-03-31 02:30", "time_zone": "Europe/Berlin"}, "skipped or repeated"),
        ({"due_at": "2030-10-27 02:30", "time_zone": "Europe/Berlin"}, "skipped or repeated"),
        ({"due_at": "9999-12-31 23:59"}, "between the years"),
        ({"time_zone": "../etc/passwd"}, "not a time zone"),
        ({"opens_at": "2031-01-01 00:00"}, "before due_at"),
        ({"late_percent_per_day": 10}, "needs late_days"),
        ({"attempts": 3}, "attempts: Extra"),
        ({"title": "a\0b"}, "control characters"),
        ({"problems": [{"problem": "nope"}]}, "no problem named nope"),
        ({"problems": [{"problem": "softmax"}] * 2}, "listed twice"),
    ],
)
def test_bad_terms_name_their_fault(course, terms, words):
    good = {"title": "One", "problems": [{"problem": "softmax"}], "due_at": "2030-03-01 12:00"}
    assert words in course.instructor.refused("PUT", "assignments/bad", good | terms)


@pytest.mark.parametrize("params", [{}, {"mode": "sample"}])
def test_a_request_from_the_instant_before_the_opening_is_judged_at_that_instant(
    homework, monkeypatch, params
):
    opens_at = datetime.now(UTC) - timedelta(seconds=1)
    homework.set(opens_at=opens_at.isoformat())
    monkeypatch.setattr(
        "warpgrade.service.submissions.intake.now", lambda: opens_at - timedelta(microseconds=1)
    )
    assert homework.refusal(**params).startswith("404 There is no such problem")
    monkeypatch.setattr("warpgrade.service.submissions.intake.now", lambda: opens_at)
    assert homework.submit(script())["assignment"] == homework.slug
