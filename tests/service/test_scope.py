"""What keeps a new table or query from slipping out of its course."""

import contextlib
import re

import pytest
from sqlalchemy import delete, event, func, insert, literal, select, update
from sqlalchemy.orm import aliased

from warpgrade import Settings
from warpgrade.service.course.courses import CourseName, Courses
from warpgrade.store.database import Database
from warpgrade.store.ownership import REACH, USERS, Reach, rows_of_course
from warpgrade.store.scope import CourseDatabase, across_courses
from warpgrade.store.tables import Assignment, Row, Submission

TABLES = Row.metadata.sorted_tables
# Columns that look like keys, and name nothing that moves or is erased with a course.
NO_KEYS = {"canvas_id", "sis_id", "base_version_id", "timed_version_id", "workflow_id", "worker_id"}


def test_every_table_says_how_far_it_goes_with_its_course():
    assert REACH.keys() == Row.metadata.tables.keys()
    found = {table.name for table in rows_of_course(1)}
    assert found == {name for name, reach in REACH.items() if reach is not Reach.SERVER}


def test_every_reference_of_what_travels_is_a_foreign_key_to_what_travels_as_far():
    for table in (one for one in TABLES if REACH[one.name] in (Reach.EXPORT, Reach.NEW_TERM)):
        loose = {one.name for one in table.c if re.search("_(id|number)$", one.name) and not one.foreign_keys}
        assert loose <= NO_KEYS, table.name
        for key in table.foreign_keys:
            target = key.column.table.name
            goes_along = target in ("courses", "accounts", "problem_versions")
            assert goes_along or key.parent.nullable or REACH[target].value >= REACH[table.name].value, key


def test_every_key_to_a_user_says_whether_the_row_is_erased_with_them():
    keys = [key for table in TABLES for key in table.foreign_keys if key.column.table is USERS]
    assert [key.parent for key in keys if "is_owner" not in key.info] == [] != keys


@pytest.fixture(scope="module")
def twins(new_storage):
    with contextlib.closing(Database.of(Settings(**new_storage()))) as database:
        courses = Courses(database)
        both = [
            CourseDatabase(database, one)
            for one in (courses.named(None), courses.add(CourseName(title="b"), None))
        ]
        for one in both:
            with one.writing() as session:
                session.add(Assignment(slug="same", terms={"of": one.course.slug}))
        yield both


def test_a_courses_session_sees_and_changes_only_its_own_rows(twins):
    other = aliased(Assignment)
    counts = [
        select(func.count(Assignment.id)),
        select(func.count()).select_from(Assignment),
        select(func.count()).where(Assignment.slug == "same"),
        select(func.count()).select_from(Assignment).join(other, other.slug == Assignment.slug),
        select(func.count()).select_from(select(Assignment.id).subquery()),
    ]
    for number, one in enumerate(twins, 1):
        with one.reading() as session:
            assert session.scalars(select(Assignment.terms)).all() == [{"of": one.course.slug}]
            assert [session.scalar(query) for query in counts] == [1] * len(counts)
            assert (session.get(Assignment, number).id, session.get(Assignment, 3 - number)) == (number, None)
            with across_courses(session):
                assert session.scalar(counts[0]) == 2
    with twins[0].writing() as session:
        copies = select(Assignment.course_id, literal("copy"), Assignment.terms)
        session.execute(insert(Assignment).from_select(["course_id", "slug", "terms"], copies))
        assert session.execute(delete(Assignment).where(Assignment.slug == "copy")).rowcount == 1
        assert session.execute(update(Assignment).values(slug="new")).rowcount == 1
        assert session.execute(delete(Assignment)).rowcount == 1
    with twins[1].reading() as session:
        assert session.scalars(select(Assignment.slug)).all() == ["same"]


def test_sqlite_finds_many_ids_without_reading_the_whole_course(tmp_path):
    with contextlib.closing(Database.of(Settings(data=tmp_path))) as database:
        course, sent = CourseDatabase(database, Courses(database).named(None)), []
        event.listen(database.engine, "before_cursor_execute", lambda _, __, *more: sent.append(more[:2]))
        with course.reading() as session:
            session.execute(select(Submission.problem).where(Submission.id.in_(map(str, range(200)))))
            statement, values = sent[-1]
            (step,) = session.connection().exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values)
    assert step.detail.endswith("(id=?)")
