"""The commands that can lower a mark show whose, and what they do can be undone."""

import csv
import os
import pty
import subprocess
import sys

import pytest

from support.deployment import script
from support.homework import WRONG, Homework, in_hours, staffed_course
from support.terminal import Terminal


@pytest.fixture(scope="module")
def course(new_storage):
    with staffed_course(**new_storage()) as course:
        yield course


@pytest.fixture
def staff(course, tmp_path):
    return Terminal(tmp_path, WARPGRADE_SERVER=course.url, WARPGRADE_TOKEN=course.instructor.token)


@pytest.fixture
def homework(course):
    (homework := Homework(course)).set(max_attempts=5)
    homework.sent = [homework.submit(body)["id"] for body in (script(), WRONG)]
    return homework


def test_a_terminal_is_asked_and_a_script_is_told(staff, homework):
    arguments = ("assignment", "set", homework.slug, "--counts", "last")
    falls = f"{homework.student.name}, {homework.slug}, {homework.slug}: from 10 to 0"
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    command, environment = [sys.executable, "-m", "warpgrade", *arguments], os.environ | staff.environment
    declined = subprocess.run(command, stdin=terminal, env=environment, capture_output=True, text=True)
    os.close(keyboard), os.close(terminal)
    assert (declined.returncode, falls in declined.stderr, homework.mark("score")) == (2, True, (10,))
    assert falls in staff(*arguments).err
    assert homework.mark("score") == (0,)


def test_a_confirmation_fits_only_the_marks_that_were_shown(course, homework):
    path, why = f"submissions/{homework.sent[0]}/return", {"reason": "Not theirs"}
    asked = course.ta.request("POST", path, json=why, params={"confirmed": ""}).json()
    assert [(one["before"], one["after"]) for one in asked["lowered"]] == [(10, 0)]
    course.ta.post(f"submissions/{homework.sent[1]}/return", why)
    assert course.ta.refused("POST", path, why, confirmed=asked["confirmation"]) == "409 This lowers 1 mark."


def test_the_parts_of_an_extension_are_set_one_by_one(staff, homework):
    def extend(*flags):
        staff("assignment", "extend", homework.slug, homework.student.name, "--reason", "Ill", *flags)
        return bool(homework.log()[0]["due_at"]), homework.log()[0]["extra_attempts"]

    steps = (("--due", in_hours(9)), ("--extra-attempts", 2), ("--due", "none"), ())
    assert [extend(*flags) for flags in steps] == [(True, 0), (True, 2), (False, 2), (False, 0)]


def test_a_return_is_undone(staff, homework):
    assert "from 10 to 0" in staff("assignment", "return", homework.sent[0], "--reason", "A slip").err
    staff("assignment", "reinstate", homework.sent[0], "--reason", "Theirs after all")
    assert homework.mark("score", "attempts_used") == (10, 2)


def test_an_account_is_renamed_and_merged(course, staff, homework):
    name, twin = homework.student.name, course.user(f"student_twin_{homework.slug}")
    assert "more than case" in staff("roster", "set", twin.name, "--login", name.upper(), status=2).err
    staff("roster", "set", twin.name, "--login", renamed := f"Çelik {homework.slug}")
    staff("roster", "merge", name, "--into", renamed)
    assert [one["id"] for one in twin.get("submissions")] == homework.sent[::-1]
    assert homework.student.request("GET", "me").status_code == 401
    shown = staff("gradebook", "show", "--search", f"celik {homework.slug}", "--sort=-total", "--json").json
    assert [(one["user"], one["assignments"][homework.slug]["score"]) for one in shown] == [(renamed, 10)]


def test_invitations_are_issued_again(course, staff):
    course.instructor.post("users", {"name": "new@example.edu", "display_name": "New"})

    def invited(*flags):
        rows = csv.DictReader(staff("roster", "invite", "--names", *flags).out.splitlines())
        return [(one["name"], one["link"]) for one in rows if one["email"] == "new@example.edu"]

    (first,), none, (again,) = invited(), invited(), invited("--again")
    assert (first[0], none) == ("New", [])
    assert [course.client.get(link).status_code for _, link in (first, again)] == [404, 200]


def test_an_earlier_version_is_made_live(staff, homework):
    homework.publish(**{"statement.md": "Second."})
    second, first = staff("problem", "versions", homework.slug, "--json").json
    assert (second["is_live"], first["is_live"]) == (True, False)
    staff("problem", "make-live", homework.slug, first["id"])
    assert homework.student.get(f"problems/{homework.slug}")["version"] == first["id"]
    assert "has not closed" in staff("problem", "set", homework.slug, "--retired", status=2).err


@pytest.mark.thorough("postgres")
def test_speed_points_that_wait_for_a_gpu_are_said_to(staff, homework, course, tmp_path):
    homework.set(speed_points=5)
    student = Terminal(tmp_path, WARPGRADE_SERVER=course.url, WARPGRADE_TOKEN=homework.student.token)
    assert "waits to be timed on a GPU" in student("status").err
    assert "Marks that may still change: 1." in staff("gradebook", "show", "--assignment", homework.slug).err
