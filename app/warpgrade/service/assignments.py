"""Assignments: an instructor sets them, and a student sees where they stand."""

import math
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from warpgrade.errors import ConflictError, UsageError
from warpgrade.service.marks import Mark
from warpgrade.service.models import Shown
from warpgrade.service.records import Assigned, Record, assigned_named, record_of, visible_assigned
from warpgrade.service.roles import require_instructor
from warpgrade.service.terms import Terms
from warpgrade.store.database import Database
from warpgrade.store.tables import Adjustment, Assignment, CurrentProblem, Submission, User, now


class Progress(Shown):
    """One student's, with their extension."""

    due_at: datetime
    closes_at: datetime
    is_open: bool
    score: float | None
    points: float
    marks: list[Mark]

    @classmethod
    def of(cls, record: Record) -> "Progress":
        standing = record.standing
        marks = [record.mark(item) for item in standing.terms.problems]
        scores = [mark.score for mark in marks if mark.score is not None]
        return cls(
            due_at=standing.due_at,
            closes_at=standing.closes_at,
            is_open=standing.is_open(now()),
            score=round(math.fsum(scores), 2) if scores else None,
            points=standing.terms.points,
            marks=marks,
        )


class AssignmentView(Shown):
    slug: str
    terms: Terms
    mine: Progress

    @classmethod
    def of(cls, assigned: Assigned, record: Record) -> "AssignmentView":
        return cls(slug=assigned.slug, terms=assigned.terms, mine=Progress.of(record))


class Assignments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, viewer: User, problem: str | None = None) -> list[AssignmentView]:
        with self._database.reading() as session:
            found = (
                one for one in visible_assigned(session, viewer) if problem is None or one.terms.item(problem)
            )
            return [AssignmentView.of(one, record_of(session, one, viewer)) for one in found]

    def get(self, viewer: User, slug: str) -> AssignmentView:
        with self._database.reading() as session:
            assigned = assigned_named(session, viewer, slug)
            return AssignmentView.of(assigned, record_of(session, assigned, viewer))

    def put(self, viewer: User, slug: str, terms: Terms, *, must_be_new: bool = False) -> AssignmentView:
        """New terms apply to work that was sent before them too."""
        require_instructor(viewer)
        taken = ConflictError(f"There is already an assignment named {slug}.")
        try:
            with self._database.writing() as session:
                known = set(session.scalars(select(CurrentProblem.slug)))
                if unknown := [item.problem for item in terms.problems if item.problem not in known]:
                    raise UsageError(f"There is no problem named {', '.join(unknown)}. Publish it first.")
                if (row := session.scalar(select(Assignment).where(Assignment.slug == slug))) and must_be_new:
                    raise taken
                row = row or Assignment(slug=slug)
                row.terms = terms.model_dump(mode="json")
                session.add(row)
        except IntegrityError:
            raise taken from None
        return self.get(viewer, slug)

    def delete(self, viewer: User, slug: str) -> None:
        require_instructor(viewer)
        with self._database.writing() as session:
            row = session.get_one(Assignment, assigned_named(session, viewer, slug).id, with_for_update=True)
            for table in (Submission, Adjustment):
                if session.scalar(select(table.user_id).where(table.assignment_id == row.id).limit(1)):
                    raise ConflictError("The assignment has submissions or adjustments, so it is kept.")
            session.delete(row)
