import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from support.submissions import problem
from warpgrade import UsageError
from warpgrade.problems.folder import Problem
from warpgrade.store.database import FILE_NAME, Database
from warpgrade.store.problems import Problems
from warpgrade.store.submissions import Submissions
from warpgrade.store.tables import Row
from warpgrade.store.users import Users


@pytest.fixture
def database(tmp_path):
    database = Database(tmp_path)
    yield database
    database.close()


def test_the_migrations_build_the_tables_that_the_code_declares(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Row.metadata) == []


def test_a_database_from_a_newer_version_is_refused(database, tmp_path):
    with sqlite3.connect(tmp_path / FILE_NAME) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    connection.close()
    with pytest.raises(UsageError, match="newer warpgrade"):
        Database(tmp_path)


def test_a_submission_keeps_its_problems_version_and_is_finished_once(database, sim):
    users, problems, submissions = Users(database), Problems(database), Submissions(database)
    user, old = users.by_token(users.add("Zoë'); --", "student")), problem()
    problems.publish(old)
    submission_id = submissions.add(user, old, b"\xff\0", "full", seed=2**53 - 1)
    problems.publish(Problem.from_files("softmax", old.files | {"statement.md": "Changed."}))

    submission = submissions.begin(submission_id)
    assert (submission.source, submission.seed) == (b"\xff\0", 2**53 - 1)
    assert (
        problems.version(submission.problem_version_id).files
        == old.files
        != problems.current("softmax").files
    )
    report = sim.grade(submission.source, old)
    submissions.finish(submission, report)
    submissions.finish(submission, sim.grade(b"", old))
    assert submissions.detail(user, submission_id).report == report
    assert [event.kind for event in submissions.events(submission_id, 0)] == ["queued", "running", "done"]
    assert (submissions.begin(submission_id), submissions.unfinished()) == (None, [])
