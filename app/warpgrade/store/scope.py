"""Confines a session to one course.

Such a session adds the course to every statement that reads or changes an `InCourse` table, and gives it to every
new row. It cannot do so for a statement that is sent through `session.connection()`.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from sqlalchemy import FunctionElement, event
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import ORMExecuteState, Session, with_loader_criteria
from sqlalchemy.orm.interfaces import ORMOption
from sqlalchemy.sql.compiler import SQLCompiler

from warpgrade.errors import ConflictError
from warpgrade.store.database import COURSE_KEY, Database
from warpgrade.store.tables import Course, InCourse


def confine(session: Session, course_id: int) -> Session:
    session.info[COURSE_KEY] = course_id
    return session


def course_id_of(session: Session) -> int:
    return int(session.info[COURSE_KEY])


@contextlib.contextmanager
def across_courses(session: Session) -> Iterator[None]:
    """For the few questions that are about an account or the queue, and not about the course."""
    session.flush()
    course_id = session.info.pop(COURSE_KEY, None)
    try:
        yield
    finally:
        if course_id is not None:
            confine(session, course_id)


class _Often(FunctionElement[bool]):
    """Tells SQLite that many rows pass. It would take a course for ten rows, and read it whole to find twenty ids."""

    inherit_cache = True


@compiles(_Often)
def _plain(element: _Often, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(element.clauses, **options)


@compiles(_Often, "sqlite")
def _hinted(element: _Often, compiler: SQLCompiler, **options: Any) -> str:
    return f"likelihood({_plain(element, compiler, **options)}, 0.02)"


@functools.lru_cache(maxsize=1024)
def _only(course_id: int) -> ORMOption:
    return with_loader_criteria(
        InCourse,
        lambda table: _Often(table.course_id == course_id),
        include_aliases=True,
        propagate_to_loaders=False,
    )


@event.listens_for(Session, "do_orm_execute")
def _filter(state: ORMExecuteState) -> None:
    if COURSE_KEY in state.session.info:
        state.statement = state.statement.options(_only(course_id_of(state.session)))


@event.listens_for(Session, "transient_to_pending")
def _fill_in(session: Session, row: object) -> None:
    if COURSE_KEY in session.info and isinstance(row, InCourse):
        row.course_id = course_id_of(session)


def require_unarchived(course: Course) -> None:
    if course.archived_at:
        raise ConflictError(f"{course.title} is archived, so it can be read but not changed.")


class CourseDatabase:
    """The database, as one course sees it."""

    def __init__(self, database: Database, course: Course) -> None:
        self._database, self.course = database, course
        self.lock, self.lock_user, self.clock = database.lock, database.lock_user, database.clock

    def reading(self, *, streams: bool = False) -> Session:
        return confine(self._database.reading(streams=streams), self.course.id)

    @contextlib.contextmanager
    def writing(self, *, even_if_archived: bool = False) -> Iterator[Session]:
        if not even_if_archived:
            require_unarchived(self.course)
        with self._database.writing() as session:
            yield confine(session, self.course.id)
