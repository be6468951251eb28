"""A course is copied to a new term, moved to another server, and erased; and so is a student erased."""

import contextlib
import itertools
import json
import lzma
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select

from support.course import in_process
from support.deployment import script, wait_until
from support.homework import RUBRIC, Homework
from support.site import browsers
from warpgrade.service.course.new_term import shifted
from warpgrade.service.course.terms import Terms
from warpgrade.store.ownership import Reach, reaching, rows_of_course
from warpgrade.store.tables import Row

FIXTURES = Path(__file__).parents[1] / "fixtures/databases"
NUMBERS = itertools.count()
WHY = {"reason": "A reason."}


@pytest.fixture(scope="module")
def server(new_storage):
    with in_process(**new_storage()) as server, browsers(server) as server.browser:
        server.admin = server.user("instructor_admin")
        yield server


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    with in_process(None, data=tmp_path_factory.mktemp("elsewhere")) as elsewhere:
        elsewhere.admin = elsewhere.user("instructor_admin")
        elsewhere.admin.submit(script(), wait=0)  # so that numbers differ between the servers
        yield elsewhere


def played(server):
    """A course with some of everything."""
    course = server.another(f"played-{next(NUMBERS)}")
    course.instructor, course.ta = (course.user(f"{role}_{course.slug}") for role in ("instructor", "ta"))
    course.homework = homework = Homework(course)
    homework.publish(**{"statement.md": f"Only in {course.slug}."})
    homework.set(
        opens_at="2020-01-10 09:00",
        due_at="2199-01-20 23:59",
        time_zone="Europe/Berlin",
        rubric=RUBRIC,
        write_up=True,
    )
    course.classmate = course.user(f"student_beside_{course.slug}")
    course.classmate.submit(script(), homework.slug)
    course.sent = [
        homework.submit(script(verdict=one, name=f"code of {homework.slug}"))["id"]
        for one in ("wrong_answer", "accepted")
    ]
    course.ta.post(f"submissions/{course.sent[0]}/return", WHY)
    course.ta.post(f"{homework.path}/extensions", WHY | {"user": homework.student.name, "extra_attempts": 1})
    course.write_up = homework.hand_in(f"write-up of {homework.slug}")["id"]
    course.ta.post(
        f"submissions/{course.sent[1]}/comments", {"line": 1, "text": f"comment in {homework.slug}"}
    )
    homework.give({"clarity": 3, "analysis": 5}, feedback=f"feedback in {homework.slug}")
    course.ta.post(f"{homework.path}/turns")
    homework.release()
    course.rejudge = "rejudges/" + course.instructor.post(f"problems/{homework.slug}/rejudges")["id"]
    wait_until(lambda: course.instructor.get(course.rejudge)["status"] == "ready")
    course.instructor.post(f"{course.rejudge}/apply")
    server.browser(homework.student.name).post(
        f"/problems/{homework.slug}/draft", source="A draft"
    ).raise_for_status()
    server.browser(course.instructor.name).post(
        f"/course/problems/{homework.slug}/autosave", path="a.md", text="A"
    )
    return course


def counts(server, slug=None):
    deployment = server.service.deployment
    every = dict.fromkeys(Row.metadata.sorted_tables, True)
    rows = reaching(rows_of_course(deployment.courses.named(slug).id), Reach.EXPORT) if slug else every
    with deployment.database.reading() as session:
        counted = (one for one in rows.items() if one[0].name not in ("sent_forms", "workers"))
        return {
            table.name: session.scalar(select(func.count()).select_from(table).where(its))
            for table, its in counted
        }


def without(answer, *names):
    if isinstance(answer, dict):
        return {name: without(value, *names) for name, value in answer.items() if name not in names}
    return [without(one, *names) for one in answer] if isinstance(answer, list) else answer


def take_in(server, data, **params):
    return server.admin.request("POST", "course-imports", files={"file": ("a", data)}, params=params)


def person_of(server, name, slug):
    deployment = server.service.deployment
    return server.as_token(deployment.credentials.grant(deployment.accounts.named(name)).token).within(slug)


def erase(person, path):
    return person.call("DELETE", path, confirmed=person.get(f"{path}/erasure")["confirmation"])


def test_a_new_term_has_the_problems_the_instructors_and_later_dates(server):
    old = played(server)
    homework = old.homework
    old.instructor.call("PATCH", f"problems/{homework.slug}", {"released": True})
    path, before = f"courses/{old.slug}/copies", counts(server, old.slug)
    assert "either" in server.admin.refused("POST", path, {"title": "Next"})
    assert "cannot be moved" in server.admin.refused("POST", path, {"title": "Next", "shift_days": 800})
    made = server.admin.post(path, {"title": "Next", "first_due_on": "2199-07-21"})
    staff = old.instructor.within(made["slug"])
    terms = staff.get(homework.path)["terms"]
    assert (terms["opens_at"], terms["due_at"]) == ("2020-07-10T07:00:00Z", "2199-07-21T21:59:00Z")
    assert ([one["title"] for one in terms["rubric"]], terms["write_up"]) == (["Clarity", "Analysis"], True)
    assert not staff.get(homework.path)["marks_released"]
    problem = staff.get(f"problems/{homework.slug}")
    assert (problem["statement"], problem["released"]) == (f"Only in {old.slug}.", False)
    assert [one["name"] for one in staff.get("users")] == [staff.name]
    assert staff.get("submissions") == staff.get(f"{homework.path}/adjustments") == []
    assert staff.submit(script(), homework.slug)["verdict"] == "accepted"
    assert counts(server, old.slug) == before


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)), st.integers(-300, 800)
)
def test_a_shift_keeps_the_time_of_day_outside_the_hour_of_a_clock_change(due_at, days):
    old = Terms(
        title="A",
        problems=[{"problem": "a"}],
        due_at=due_at,
        section_due_at={"B": due_at},
        time_zone="America/New_York",
    )
    new = shifted(old, days)
    assert new.section_due_at == {"B": new.due_at}
    assert abs((new.due_at - old.due_at).total_seconds() - days * 86_400) <= 3600
    before, after = (one.local(one.due_at)[17:22] for one in (old, new))
    assert before == after or before.startswith("02")


def test_an_export_answers_alike_on_another_server_and_beside_its_original(server, elsewhere):
    old = played(server)
    homework, data = old.homework, old.instructor.get(f"courses/{old.slug}/export")
    assert b"instructor_admin" not in data
    paths = [
        "users",
        "gradebook",
        "submissions",
        "rejudges",
        "class/mistakes",
        f"{homework.path}/adjustments",
    ]
    paths += [f"problems/{homework.slug}{part}" for part in ("", "/versions")]

    assert take_in(elsewhere, data).json()["warnings"] == []
    staff = person_of(elsewhere, old.instructor.name, old.slug)
    assert counts(elsewhere, old.slug) == counts(server, old.slug)
    for path in [
        *paths,
        *(
            f"submissions/{one}/{part}"
            for one in old.sent
            for part in ("grades", "source", "events", "comments")
        ),
        f"write-ups/{old.write_up}",
    ]:
        assert without(staff.get(path), "id", "user_id") == without(
            old.instructor.get(path), "id", "user_id"
        ), path

    assert "already a course" in take_in(server, data).text
    back = take_in(server, staff.get(f"courses/{old.slug}/export"), slug=f"{old.slug}-back").json()
    assert "had an account here" in back["warnings"][0]
    twin, ids = (
        old.instructor.within(back["course"]["slug"]),
        ("id", "user_id", "submission", "submission_id", "example"),
    )
    for path in paths:
        assert without(twin.get(path), *ids) == without(old.instructor.get(path), *ids), path
    assert not {one["id"] for one in twin.get("submissions")} & set(old.sent)
    assert homework.student.within(twin.course).submit(script(), homework.slug)["verdict"] == "accepted"


@pytest.mark.parametrize("fixture", ["0001", "0003"])
def test_an_old_servers_database_becomes_a_course_and_its_waiting_work_is_graded(server, fixture):
    kept = json.loads((FIXTURES / f"{fixture}.sqlite3.json").read_text())
    made = take_in(
        server, lzma.decompress((FIXTURES / f"{fixture}.sqlite3.xz").read_bytes()), title=f"Old {fixture}"
    ).json()
    server.admin.post(f"courses/{made['course']['slug']}/instructors", {"name": server.admin.name})
    staff = server.admin.within(made["course"]["slug"])
    assert staff.get(f"submissions/{kept['waiting']}", wait=60)["status"] == "done"
    assert len(staff.get("submissions")) == made["submissions"] > 1
    for name, password in kept["passwords"].items():
        assert server.nobody.post("sign-in", {"name": name, "password": password})["token"]
    erase(server.admin, f"courses/{staff.course}")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: b"", "not a whole course"),
        (lambda data: b"login,name\n" * 500, "not a whole course"),
        (lambda data: data[: len(data) // 2], "not a whole course"),
        ("UPDATE alembic_version SET version_num = '9999'", "newer warpgrade"),
        ("DROP TABLE events", "damaged"),
        ("UPDATE submissions SET user_id = 99", "damaged"),
        ("UPDATE users SET role = 'dean'", "damaged"),
        ("UPDATE write_ups SET kind = 'html'", "damaged"),
        ("UPDATE hand_marks SET scores = json_object('clarity', 'many')", "damaged"),
        ("UPDATE problem_versions SET files = '['", "damaged"),
        (
            "UPDATE problem_versions SET files = json_set(files, '$.\"statement.md\"', 'Forged')",
            "not those that were",
        ),
        ("INSERT INTO courses SELECT 2, 'b', title, NULL, created_at FROM courses", "holds 2 courses"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_nothing_is_stored(
    elsewhere, small_export, tmp_path, change, words
):
    (path := tmp_path / "export").write_bytes(change(small_export) if callable(change) else small_export)
    if not callable(change):
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(change)
    before, answer = counts(elsewhere), take_in(elsewhere, path.read_bytes(), slug="bad")
    assert (answer.status_code, words in answer.text, counts(elsewhere)) == (400, True, before), answer.text


@pytest.fixture(scope="module")
def small_export(tmp_path_factory):
    with in_process(None, data=tmp_path_factory.mktemp("small")) as course:
        course.instructor = course.user("instructor")
        (homework := Homework(course)).set(rubric=RUBRIC, write_up=True)
        homework.hand_in("A write-up.")
        course.instructor.call("PATCH", homework.sheet, {"scores": {"clarity": 1}})
        homework.submit(script(), wait=0)
        return course.instructor.get("courses/main/export")


def on_disk(server):
    database = server.service.deployment.database
    return (
        b"".join(one.read_bytes() for one in server.service.settings.data.glob("*.sqlite3*"))
        if database.is_sqlite
        else None
    )


def test_a_student_is_erased_as_the_preview_said_and_the_class_keeps_its_marks(server):
    course = played(server)
    homework, staff = course.homework, course.instructor
    student, others = homework.student, staff.get("gradebook", search="beside")
    path = f"users/{student.get('me')['id']}"
    preview, before = staff.get(f"{path}/erasure"), counts(server)
    expected = {"users": 1, "submissions": 2, "grades": 4, "adjustments": 2, "drafts": 1}
    expected |= {"write-ups": 1, "hand marks": 1, "line comments": 1}
    assert (preview["rows"], preview["accounts"]) == (expected, 1)
    assert staff.refused("DELETE", path) == f"409 {preview['summary']}"
    assert counts(server) == before
    homework.submit(script())
    assert staff.refused("DELETE", path, confirmed=preview["confirmation"]).startswith("409")
    traces = [
        student.name.encode(),
        *(
            f"{one} {homework.slug}".encode()
            for one in ("code of", "write-up of", "comment in", "feedback in")
        ),
    ]
    assert on_disk(server) is None or all(one in on_disk(server) for one in traces)

    staff.call("PATCH", f"courses/{course.slug}", {"archived": True})
    erase(staff, path)
    assert student.refused("GET", "me").startswith("401")
    assert staff.get("gradebook") == others
    assert [staff.get(course.rejudge)[name] for name in ("total", "done")] == [1, 1]
    assert [one for one in traces if one in (on_disk(server) or b"")] == []


def test_erasing_leaves_a_persons_other_course_and_what_they_did_as_staff(server):
    course = played(server)
    sent = server.user(course.ta.name, "student").submit(script())["id"]
    path = f"users/{course.ta.get('me')['id']}"
    assert "on the staff" in course.instructor.refused("GET", f"{path}/erasure")
    course.instructor.call("PATCH", path, {"role": "student"})
    assert erase(course.instructor, path)["accounts"] == 0
    assert [one["author"][:7] for one in course.instructor.get(f"{course.homework.path}/adjustments")] == [
        "erased-"
    ] * 2
    assert [one["id"] for one in course.ta.within(None).get("submissions")] == [sent]


def test_an_erased_course_leaves_the_server_as_it_was_even_while_its_work_is_graded(server):
    before, course = counts(server), played(server)
    (hold := server.service.settings.data / "until-erased").touch()
    for _ in range(4):
        course.homework.submit(script(waits=hold.name), wait=0)
    wait_until(lambda: course.ta.get("queue")["running"])
    assert erase(server.admin, f"courses/{course.slug}")["accounts"] == 4
    hold.unlink()
    assert counts(server) == before
    assert server.admin.submit(script())["verdict"] == "accepted"


def test_the_server_goes_on_without_its_first_course(tmp_path):
    with in_process(None, data=tmp_path) as first, browsers(first) as browser:
        admin = first.user("instructor")
        erase(admin, "courses/main")
        assert "none yet" in admin.refused("GET", "problems")
        assert "No courses yet" in browser("instructor").open("/").text
        assert "Tokens" in browser("instructor").open("/account").text
        assert not admin.post("courses", {"title": "main"})["is_first"]
        assert admin.get("problems/softmax")["practice"]
