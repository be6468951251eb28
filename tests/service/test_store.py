"""Migrations, the databases that releases wrote, and backups."""

import contextlib
import json
import lzma
import sqlite3
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from support.course import in_process
from support.deployment import script, wait_until
from support.events import events_in
from support.server import warpgrade
from support.site import browsers
from warpgrade import Report, Settings, UsageError
from warpgrade.service.identity.credentials import digest
from warpgrade.store.backup import back_up, restore
from warpgrade.store.database import FILE_NAME, Database
from warpgrade.store.tables import Grade, Row

FIXTURES = Path(__file__).parents[1] / "fixtures/databases"


def opened(storage):
    return contextlib.closing(Database.of(Settings(**storage)))


def test_the_migrations_build_the_tables_that_the_code_declares(new_storage):
    with opened(new_storage()) as database, database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Row.metadata) == []


def test_a_database_from_a_newer_version_is_refused(new_storage):
    with opened(storage := new_storage()) as database, database.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UsageError, match="newer warpgrade"):
        opened(storage)


@pytest.mark.parametrize("name", ["a b", "50%", "why?", "#1", "Zoë", "a%20b"])
def test_a_data_folder_may_have_any_name(tmp_path, name):
    with in_process(data=tmp_path / name) as course:
        assert course.user("student").submit(script())["verdict"] == "accepted"
    assert [path.name for path in tmp_path.iterdir()] == [name]


def holds(whole, part):
    """Later releases may add fields, and nothing else."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def assert_it_answers_as_it_did(storage, fixture):
    """The fixture's JSON has what its release answered to GETs, and a submission that it left waiting."""
    kept = json.loads((FIXTURES / f"{fixture}.json").read_text())
    with in_process(**storage) as course:
        staff = course.as_token(kept["tokens"]["instructor"])
        wait_until(lambda: staff.get(f"submissions/{kept['waiting']}")["status"] == "done")
        assert len(staff.get(f"submissions/{kept['waiting']}/grades")) == 1
        for who, path, answer in kept["answers"]:
            response = course.as_token(kept["tokens"][who]).request("GET", path)
            if path.endswith("/events"):
                assert events_in(response.text) == events_in(answer) != [], path
            else:
                assert holds(response.text if isinstance(answer, str) else response.json(), answer), path
        with browsers(course) as browser:
            for name, path, typed in kept.get("pages", ()):
                assert typed in browser(name).open(path).text
        for name, password in kept["passwords"].items():
            assert course.nobody.post("sign-in", {"name": name, "password": password})["token"]
        student = course.as_token(kept["tokens"]["student"])
        assert Report.model_validate(student.submit(script(), "vector-add")["report"]).passed


def unpacked(fixture, folder):
    (path := folder / FILE_NAME).write_bytes(lzma.decompress((FIXTURES / f"{fixture}.xz").read_bytes()))
    return path


RELEASES = sorted(path.stem for path in FIXTURES.glob("*.sqlite3.xz"))


LAST_RELEASED = "0003"  # raise it when a release goes out, and write that format's fixtures


def test_the_last_released_format_has_its_fixtures():
    names = {f"{LAST_RELEASED}.{kind}.xz" for kind in ("sqlite3", "postgres")}
    assert names <= {path.name for path in FIXTURES.iterdir()}


@pytest.mark.parametrize("fixture", RELEASES)
def test_a_releases_sqlite_database_opens_whole(tmp_path, fixture):
    unpacked(fixture, tmp_path)
    assert_it_answers_as_it_did({"data": tmp_path}, fixture)


@pytest.mark.postgres
@pytest.mark.parametrize("fixture", sorted(path.stem for path in FIXTURES.glob("*.postgres.xz")))
def test_a_releases_postgres_database_opens_whole(tmp_path, postgres_server, fixture):
    postgres_server.load(unpacked(fixture, tmp_path), url := postgres_server.new_database())
    assert_it_answers_as_it_did({"data": tmp_path, "database_url": url}, fixture)


def test_a_server_from_before_courses_keeps_its_links_and_sessions_and_shows_no_chooser(
    tmp_path, new_storage, request
):
    if "database_url" in (storage := new_storage()):
        request.getfixturevalue("postgres_server").load(
            unpacked("0002.postgres", tmp_path), storage["database_url"]
        )
    else:
        storage["data"].mkdir(exist_ok=True)
        unpacked("0002.sqlite3", storage["data"])
    new_token = """INSERT INTO tokens (user_id, sha256, kind, label, expires_at, created_at)
        SELECT min(id), :sha256, :kind, '', '2199-01-01 00:00:00', min(created_at) FROM users WHERE role = :role"""
    with contextlib.closing(Database.of(Settings(**storage), None)) as old, old.writing() as session:
        for kind, role in (("link", "student"), ("session", "instructor")):
            session.execute(text(new_token), {"sha256": digest(f"old-{kind}"), "kind": kind, "role": role})
    with in_process(None, **storage) as course, browsers(course) as browser:
        student, staff = browser(), browser()
        staff.client.cookies.set("warpgrade_session", "old-session", domain="127.0.0.1")
        joined = student.post("/join/old-link", password="a long password", repeated="a long password")
        assert (joined.status_code, joined.url.path) == (200, "/")
        pages = [student.open(path) for path in ("/", "/problems/own", "/submissions")]
        pages += [
            staff.open(f"/course/{path}") for path in ("assignments/one", "gradebook", "people", "class")
        ]
        links = {one.get("href", "") for page in pages for _, one in page.elements}
        assert "/course/gradebook" in links
        assert not [one for one in links if one.startswith("/c/") or one == "/courses"]
        kind = "postgres" if "database_url" in storage else "sqlite3"
        kept = json.loads((FIXTURES / f"0002.{kind}.json").read_text())
        token = course.as_token(kept["tokens"]["instructor"])
        assert [(one["slug"], one["role"]) for one in token.get("courses")] == [("main", "instructor")]
        assert token.post("courses", {"title": "Next"})["role"] == "instructor"
        assert [one["slug"] for one in token.get("assignments")] == ["one"]


@pytest.mark.thorough("sqlite-0002.sqlite3", "postgres-0001.sqlite3", "sqlite-0003.sqlite3")
@pytest.mark.parametrize("fixture", RELEASES)
def test_a_backup_goes_to_either_database_and_back(tmp_path, new_storage, fixture):
    unpacked(fixture, tmp_path)
    rows = back_up(Settings(data=tmp_path), tmp_path / "first")
    first, second = new_storage(), new_storage()
    assert holds(restore(Settings(**first), tmp_path / "first"), {"submissions": rows["submissions"]})
    back_up(Settings(**first), tmp_path / "second")
    restore(Settings(**second), tmp_path / "second")
    assert_it_answers_as_it_did(second, fixture)


@pytest.mark.thorough("postgres")
def test_a_backup_of_a_running_service_is_one_moments(tmp_path, new_storage):
    storage, target = new_storage(), new_storage()
    with in_process(**storage) as course:
        staff = course.user("instructor")
        sent = [staff.submit(script(seconds=0.02), wait=0)["id"] for _ in range(40)]
        back_up(Settings(**storage), tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
    restore(Settings(**target), tmp_path / "backup")
    with in_process(**target) as course:
        staff = course.as_token(staff.token)
        assert {staff.get(f"submissions/{one}", wait=60)["verdict"] for one in sent} == {"accepted"}
        with course.service.database.reading() as session:
            assert session.scalar(select(func.count()).select_from(Row.metadata.tables["grades"])) == 40


def test_the_commands_overwrite_nothing_and_name_a_bad_file(tmp_path):
    data, backup, other = tmp_path / "data", tmp_path / "backup", tmp_path / "other"

    def refusal(*arguments):
        result = warpgrade(*arguments)
        assert result.returncode == 2, result
        return result.stderr

    assert "no database" in refusal("backup", backup, "--data", data)
    warpgrade("user", "add", "one", "--data", data, check=True)
    assert "1 users" in warpgrade("backup", backup, "--data", data).stdout
    assert "exists already" in refusal("backup", backup, "--data", data)
    assert "users in" in refusal("restore", backup, "--data", data)
    (tmp_path / "text").write_text("Not a database, but long enough to be read as one." * 100)
    assert "not a database" in refusal("restore", tmp_path / "text", "--data", other)
    with contextlib.closing(sqlite3.connect(tmp_path / "foreign")) as connection:
        connection.execute("CREATE TABLE other (one)")
    assert "not a backup" in refusal("restore", tmp_path / "foreign", "--data", other)
    assert "Restored 1 users" in warpgrade("restore", backup, "--data", other).stdout


def test_an_old_sqlite_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(UsageError, match=r"has SQLite 3\.34\.1, and the service needs 3\.35 or later"):
        Database.of(Settings(data=tmp_path))
    assert not any(tmp_path.iterdir())


def test_a_speed_that_a_rejudge_copied_goes_back_to_the_version_that_measured_it(tmp_path):
    with contextlib.closing(sqlite3.connect(unpacked("0002.sqlite3", tmp_path))) as connection, connection:
        (first, old), (second, _) = connection.execute(
            "SELECT id, problem_version_id FROM grades WHERE submission_number = 1 ORDER BY id"
        )
        (new,) = connection.execute("SELECT id FROM problem_versions WHERE id != ?", [old]).fetchone()
        connection.execute("UPDATE grades SET speed = 0.7 WHERE submission_number = 1")
        connection.execute("UPDATE grades SET problem_version_id = ? WHERE id = ?", [new, second])
    with opened({"data": tmp_path}) as database, database.reading() as session:
        timed = select(Grade.id, Grade.timed_version_id).where(Grade.timed_version_id.is_not(None))
        assert dict(session.execute(timed).all()) == {first: old, second: old}
