"""The commands that talk to a server, with a stand-in grader. test_term.py has those that a term needs."""

import contextlib
import itertools
import json
import os
import socket
import stat
import subprocess
import sys
import zipfile

import pytest

from support.course import in_process
from support.deployment import Deployment, wait_until
from support.terminal import Terminal
from warpgrade.cli import client
from warpgrade.problems.folder import find_problem, read_folder

NUMBERS = itertools.count()
PASSWORD = "a long enough password\n"
DUE = ("--due", "2199-01-01 12:00")

# Takes away what Windows lacks, and prints at the end what was imported.
ELSEWHERE = """
import atexit, os, signal, sys
import platformdirs  # it has code of its own for each system
for name in ("fcntl", "grp", "pwd", "resource", "termios", "numpy", "torch", "triton"):
    sys.modules[name] = None
for name in ("chown", "fork", "geteuid", "getuid", "killpg", "pread", "sched_getaffinity", "setsid"):
    delattr(os, name)
del signal.SIGKILL, signal.SIGHUP
atexit.register(lambda: print("Imported:", *(name for name, found in sys.modules.items() if found)))
from warpgrade.cli.main import main
main()
"""


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    with in_process(data=(data := tmp_path_factory.mktemp("course"))) as course:
        course.hold = data / "hold"
        course.instructor = signed_in(course, tmp_path_factory.mktemp("home"), "instructor")
        yield course


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def signed_in(course, home, role):
    person, terminal = course.user(f"{role}_{next(NUMBERS)}"), Terminal(home)
    terminal("login", course.url, "--token", person.token)
    terminal.name, terminal.person = person.name, person
    return terminal


@pytest.fixture
def student(course, tmp_path):
    return signed_in(course, tmp_path / "student", "student")


def file_that(**says):
    with open(name := f"file_{next(NUMBERS)}.py", "w") as file:
        json.dump(says, file)
    return name


@contextlib.contextmanager
def started(terminal, *arguments):
    command = [sys.executable, "-c", ELSEWHERE, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # In a session of its own it has no terminal, so a password is read from the pipe.
    options = {"env": os.environ | terminal.environment, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, words):
    while words not in (line := process.stderr.readline()):
        assert line, f"it never said {words!r}"


@pytest.fixture
def dead_address():
    """Bound and not listening, so that nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_login_by_link_then_by_password(course, tmp_path):
    link, terminal = course.instructor("roster", "add", "joiner").out.strip(), Terminal(tmp_path)
    assert "10 to 256 characters" in terminal("login", link, typing="short\nshort\n", status=2).err
    assert "as joiner (student)" in terminal("login", link, typing=2 * PASSWORD).out
    assert stat.S_IMODE(terminal.login_file.stat().st_mode) == 0o600
    saved = terminal.login_file.read_text()
    assert "link" in terminal("login", link, typing=2 * PASSWORD, status=2).err
    assert "password" in terminal("login", course.url, typing="joiner\nnot that one\n", status=2).err
    assert terminal.login_file.read_text() == saved
    terminal("login", course.url, "--name", "joiner", typing=PASSWORD)
    assert terminal.login_file.read_text() != saved
    assert "No submissions" in terminal("status").out

    reset = course.instructor("roster", "invite", "joiner").out.strip()
    terminal("login", reset, typing=2 * "another long password\n")
    terminal("login", course.url, "--name", "joiner", typing=PASSWORD, status=2)


def test_a_bad_token_or_address_is_named_and_never_saved(course, tmp_path):
    terminal = Terminal(tmp_path)
    assert "Sign in first" in terminal("status", status=2).err
    assert "token" in terminal("login", course.url, "--token", "wg_unknown", status=2).err
    assert "not a token" in terminal("login", course.url, "--token", "wg_\u201cpasted\u201d", status=2).err
    assert "not a server's address" in terminal("login", "ftp://127.0.0.1", "--token", "a", status=2).err
    assert not terminal.login_file.exists()


def test_logout_revokes_the_saved_token_and_no_other(course, student):
    other = course.user("student_of_the_environment")
    student.environment["WARPGRADE_TOKEN"] = other.token
    for _ in range(2):
        assert student("logout").out == "Signed out.\n"
    assert not student.login_file.exists()
    assert [one.request("GET", "me").status_code for one in (student.person, other)] == [401, 200]


def test_the_environment_signs_in_and_a_saved_token_goes_only_to_its_own_server(
    course, student, dead_address
):
    student.environment["WARPGRADE_SERVER"] = dead_address
    assert "Sign in first" in student("status", status=2).err
    student.login_file.unlink()
    student.environment |= {"WARPGRADE_SERVER": course.url, "WARPGRADE_TOKEN": student.person.token}
    student("status")


@pytest.mark.parametrize(("verdict", "status"), [("accepted", 0), ("wrong_answer", 1), ("grader_error", 3)])
def test_submit_and_status_exit_as_grade_does(student, verdict, status):
    ran = student("submit", file_that(verdict=verdict), "--json", status=status)
    assert (ran.json["verdict"], "as practice" in ran.err) == (verdict, True)
    (latest,) = student("status", "--json").json["submissions"]
    assert f"The stand-in says {verdict}" in student("status", latest["id"], status=status).out
    assert verdict in student("status").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--problem", "../me"), "Not Found"),
        (("--problem", "nope"), "The problems are: "),
        (("--assignment", "nope"), "no such assignment"),
        (("--seed", "1"), "Only staff"),
    ],
)
def test_a_refused_submission_exits_with_2(student, arguments, words):
    assert words in student("submit", file_that(), *arguments, status=2).err
    assert student("status", "--json").json["submissions"] == []


def test_progress_is_live_and_needs_neither_torch_nor_linux(course, student):
    course.hold.touch()
    try:
        for _ in range(2):  # these take the worker's slots
            first = student("submit", file_that(), "--no-wait").out.strip()
            wait_until(lambda first=first: student.person.get(f"submissions/{first}")["status"] == "running")
        with started(student, "submit", file_that()) as process:
            read_until(process, "Waiting: place 1 in the queue.")
            course.hold.unlink()
            read_until(process, "Grading.")
            read_until(process, "example: ok")
            printed = process.stdout.read()
            assert (process.wait(), printed.split("\n")[0]) == (0, "ACCEPTED")
    finally:
        course.hold.unlink(missing_ok=True)
    assert {"docker", "fastapi", "pydantic_settings", "sqlalchemy"} & set(printed.split()) == set()


def test_login_and_the_help_need_neither_torch_nor_linux(course, tmp_path):
    link = course.instructor("roster", "add", "elsewhere").out.strip()
    with started(Terminal(tmp_path), "login", link) as process:
        printed, errors = process.communicate(2 * PASSWORD)
    assert (process.returncode, "as elsewhere" in printed) == (0, True), errors
    assert {"httpx2", "warpgrade.report", "warpgrade.cli.course"} & set(printed.split()) == {"httpx2"}
    with started(Terminal(tmp_path), "--help") as process:
        printed, errors = process.communicate()
    assert (process.returncode, "gradebook" in printed) == (0, True), errors


def test_a_server_that_is_down_exits_with_3(student, dead_address, monkeypatch):
    monkeypatch.setattr(client, "_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(client, "_PATIENCE_SECONDS", 0.5)
    assert "does not answer" in student("login", dead_address, "--token", "a", status=3).err
    student.login_file.write_text(json.dumps({"server": dead_address, "token": "a"}))
    assert "Trying again" not in student("status", status=3).err
    assert "does not answer" in student("submit", file_that(), status=3).err.split("\n")[-2]
    assert "not revoked" in student("logout", status=3).err
    assert not student.login_file.exists()


@pytest.mark.thorough
@pytest.mark.slow
def test_submit_waits_for_a_server_and_follows_through_its_restart(tmp_path):
    with Deployment({"data": tmp_path / "data"}, tmp_path) as site:
        (headers,) = site.users("student")
        token = headers["Authorization"].split()[1]
        terminal = Terminal(tmp_path, WARPGRADE_SERVER=site.url, WARPGRADE_TOKEN=token)
        site.hold()
        with started(terminal, "submit", file_that(verdict="wrong_answer")) as process:
            read_until(process, "Trying again")
            api, _ = site.start("api", "worker")
            read_until(process, "Grading.")
            api.kill()
            read_until(process, "Trying again")
            site.start("api")
            site.release()
            printed, errors = process.stdout.read(), process.stderr.read()
            assert (process.wait(), printed.split("\n")[0]) == (1, "WRONG ANSWER")
        assert "Grading." not in errors
        assert (len(site.get(headers, "submissions")), len(site.runs())) == (1, 1)


def test_the_roster_and_tokens(course, tmp_path):
    instructor = course.instructor
    link = instructor("roster", "add", "tutor", "--role", "ta", "--email", "tutor@example.edu").out.strip()
    (tutor := Terminal(tmp_path))("login", link, typing=2 * PASSWORD)
    assert "tutor@example.edu" in tutor("roster", "list", "--search", "tutor").out
    assert "Only an instructor" in tutor("roster", "set", "tutor", "--role", "instructor", status=2).err

    token = instructor("token", "create", "bulk", "--user", "tutor", "--per-minute", 500, "--days", 1).out
    (listed,) = (one for one in tutor("token", "list", "--json").json if one["label"] == "bulk")
    assert (listed["per_minute"], course.as_token(token.strip()).get("me")["name"]) == (500, "tutor")
    assert "bulk" in instructor("token", "list", "--user", "tutor").out
    tutor("token", "revoke", listed["id"])
    assert course.as_token(token.strip()).request("GET", "me").status_code == 401

    assert instructor("roster", "set", "TUTOR", "--no-active").out == "tutor: ta, switched off.\n"
    tutor("status", status=2)
    (tmp_path / "taken.csv").touch()
    assert "a new file" in instructor("roster", "invite", "--out", "taken.csv", status=2).err


def test_an_assignment_keeps_the_terms_that_are_not_given(course):
    def terms(*flags):
        course.instructor("assignment", "set", "draft", *flags)
        listed = course.instructor("assignment", "list", "--json").json
        return next(one["terms"] for one in listed if one["slug"] == "draft")

    assert "needs --problem and --due" in course.instructor("assignment", "set", "draft", status=2).err
    assert "NAME=POINTS" in course.instructor("assignment", "set", "draft", "--problem", "a=b", status=2).err
    first = terms("--problem", "matmul=8+2", "--max-attempts", 3, "--time-zone", "Asia/Tokyo", *DUE)
    assert first["problems"] == [{"problem": "matmul", "points": 8, "speed_points": 2}]
    assert (first["due_at"], first["max_attempts"]) == ("2199-01-01T03:00:00Z", 3)
    assert terms("--max-attempts", "none", "--title", "none") == first | {
        "max_attempts": None,
        "title": "none",
    }
    assert "matmul" in course.instructor("assignment", "list").out
    course.instructor("assignment", "delete", "draft")
    assert "matmul" not in course.instructor("assignment", "list").out


def test_staff_see_who_is_stuck_and_return_an_attempt(course, student, tmp_path):
    instructor, scope = course.instructor, ("--problem", "row-sum")
    instructor("assignment", "set", "sums", *scope, "--max-attempts", 3, *DUE)
    for _ in range(3):
        student("submit", file_that(verdict="wrong_answer", code="tail-dropped"), *scope, status=1)
    student("submit", file_that(), *scope, "--mode", "sample")
    student("submit", file_that(), *scope, status=2)
    assert "tail-dropped" in instructor("class", "mistakes", *scope).out
    assert student.name in instructor("class", "stuck", "--assignment", "sums").out
    assert "Only a TA" in student("class", "stuck", status=2).err
    assert "stand-in" in instructor("class", "queue").out

    flags = ("--user", student.name, "--assignment", "sums", "--limit", 2, "--json")
    last, _ = instructor("class", "submissions", *flags).json
    instructor("assignment", "return", last["id"], "--reason", "The wrong file")
    assert "10 of 10, 0 attempts left" in student("submit", file_that(name="last"), *scope).err
    assert "The wrong file" in instructor("assignment", "log", "sums").out
    assert [student.name, "10"] in map(str.split, instructor("gradebook", "show").out.split("\n"))
    assert "it is kept" in instructor("assignment", "delete", "sums", status=2).err

    instructor("class", "sources", "--assignment", "sums", "--latest")
    with zipfile.ZipFile(tmp_path / "sources.zip") as sources:
        assert sources.namelist() == [f"{student.name}/row-sum.py"]
        assert b"last" in sources.read(sources.namelist()[0])


def test_a_problem_is_pulled_hidden_and_rejudged(course, student, tmp_path):
    instructor, whole = course.instructor, find_problem("layer-norm")
    student("problem", "pull", "layer-norm")
    assert read_folder(tmp_path / "layer-norm") == whole.student_files()
    student("problem", "pull", "layer-norm", "all", "--whole", status=2)
    instructor("problem", "pull", "layer-norm", "all", "--whole")
    assert read_folder(tmp_path / "all") == whole.files

    student("submit", file_that(), "--problem", "layer-norm")
    rejudge = instructor("rejudge", "preview", "layer-norm", "--json").json["id"]
    assert (
        f"0 of 1 differ. Apply it with: warpgrade rejudge apply {rejudge}"
        in instructor("rejudge", "show", rejudge).out
    )
    instructor("rejudge", "discard", rejudge)
    assert "no such rejudge" in instructor("rejudge", "apply", rejudge, status=2).err

    assert "layer-norm" in student("problem", "list").out
    assert "practice off" in instructor("problem", "set", "layer-norm", "--no-practice").out
    assert "layer-norm" not in student("problem", "list").out
