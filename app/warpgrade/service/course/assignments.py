"""Assignments: an instructor sets them, and a student sees where they stand."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, UsageError
from warpgrade.platforms.tables import some_of
from warpgrade.service.course.hand_part import BY_HAND, HandPart
from warpgrade.service.course.mark_changes import guarding_marks
from warpgrade.service.course.marks import Mark, total_of
from warpgrade.service.course.records import Assigned, Record, assigned_named, record_of, visible_assigned
from warpgrade.service.course.sections import is_in, section_names, sections_in_use
from warpgrade.service.course.terms import Terms
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_instructor
from warpgrade.service.staleness import require_version, version_of
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import (
    Adjustment,
    Assignment,
    CurrentProblem,
    HandMark,
    MarkingTurn,
    Submission,
    User,
    WriteUp,
    now,
)

_LOOKS_LIKE_PERCENT = 10


class Progress(Shown):
    """One student's, with their section and their extension."""

    due_at: datetime
    closes_at: datetime
    is_open: bool
    is_extended: bool
    score: float | None = Field(description="The total: the marks, and the part by hand once it is released.")
    points: float
    marks: list[Mark]
    by_hand: HandPart | None = Field(None, description="If there is a rubric or a write-up.")

    @property
    def feedback(self) -> str:
        """For a gradebook that students read."""
        notes = [f"{mark.problem}: {mark.feedback}" for mark in self.marks]
        return "; ".join([*notes, f"{BY_HAND}: {self.by_hand.note}"] if self.by_hand else notes)

    @classmethod
    def of(cls, record: Record, *, for_staff: bool = False) -> "Progress":
        """The one source of a student's total, which is the same whoever asks."""
        standing, marks = record.standing, record.marks()
        by_hand = record.hand_part(marks) if standing.terms.is_marked_by_hand else None
        return cls(
            due_at=standing.due_at,
            closes_at=standing.closes_at,
            is_open=standing.is_open(now()),
            is_extended=standing.due_at > standing.usual_due_at,
            score=total_of([*(mark.score for mark in marks), by_hand.score if by_hand else None]),
            points=standing.terms.points,
            marks=marks,
            by_hand=by_hand if for_staff or not by_hand else by_hand.for_its_student(),
        )


class AssignmentView(Shown):
    slug: str
    terms: Terms
    mine: Progress
    revision: str = Field(description="It changes with the terms.")
    marks_released: bool = Field(
        False, description="Whether students see the marks by hand, and the comments."
    )

    @classmethod
    def of(cls, assigned: Assigned, record: Record) -> "AssignmentView":
        return cls(
            slug=assigned.slug,
            terms=assigned.terms,
            mine=Progress.of(record),
            revision=version_of(assigned.terms),
            marks_released=assigned.is_released,
        )


def _check_problems(session: Session, terms: Terms, earlier: Terms | None) -> None:
    is_retired = dict(session.execute(select(CurrentProblem.slug, CurrentProblem.retired)).all())
    added = [item.problem for item in terms.problems if not (earlier and earlier.item(item.problem))]
    if unknown := [name for name in added if name not in is_retired]:
        raise UsageError(f"There is no problem named {', '.join(unknown)}. Publish it first.")
    if retired := [name for name in added if is_retired[name]]:
        raise UsageError(f"The problem {', '.join(retired)} is retired. Bring it back first.")


def _warnings(terms: Terms, earlier: Terms | None) -> list[str]:
    target = terms.speed_target
    if target < _LOOKS_LIKE_PERCENT or (earlier and earlier.speed_target == target):
        return []
    return [
        f"The speed points would need {target:g} times the reference's speed. For {target:g}%, give {target / 100:g}."
    ]


def _section_warnings(session: Session, terms: Terms, earlier: Terms | None) -> list[str]:
    added = [name for name in terms.section_due_at if not (earlier and name in earlier.section_due_at)]
    texts = sections_in_use(session) if added else []
    empty = [name for name in added if not any(is_in(name, text) for text in texts)]
    known = f" The sections are {some_of(section_names(texts))}." if texts else ""
    return [f"No student is in the section {some_of(empty)}.{known}"] if empty else []


class Assignments:
    def __init__(self, database: CourseDatabase) -> None:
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

    def put(
        self,
        viewer: User,
        slug: str,
        terms: Terms,
        *,
        must_be_new: bool = False,
        expected: str | None = None,
        confirmed: str | None = None,
    ) -> AssignmentView:
        """New terms apply to work that was sent before them too."""
        require_instructor(viewer)
        taken = ConflictError(f"There is already an assignment named {slug}.")
        try:
            with self._database.writing() as session:
                named = select(Assignment).where(Assignment.slug == slug)
                row = session.scalar(named.with_for_update(key_share=True))
                earlier = Terms.model_validate(row.terms) if row else None
                if row and must_be_new:
                    raise taken
                terms = terms.replacing(earlier) if earlier else terms
                if terms != earlier:
                    require_version(expected, version_of(earlier), "The assignment")
                    _check_problems(session, terms, earlier)
                    with guarding_marks(
                        session,
                        confirmed,
                        slug,
                        warnings=_warnings(terms, earlier) + _section_warnings(session, terms, earlier),
                    ):
                        row = row or Assignment(slug=slug)
                        row.terms = terms.model_dump(mode="json")
                        session.add(row)
        except IntegrityError:
            raise taken from None
        return self.get(viewer, slug)

    def delete(self, viewer: User, slug: str, expected: str | None = None) -> None:
        require_instructor(viewer)
        with self._database.writing() as session:
            assigned = assigned_named(session, viewer, slug)
            require_version(expected, version_of(assigned.terms), "The assignment")
            if (row := session.get(Assignment, assigned.id, with_for_update=True)) is None:
                return
            for table in (Submission, Adjustment):
                if session.scalar(select(table.user_id).where(table.assignment_id == row.id).limit(1)):
                    raise ConflictError("The assignment has submissions or adjustments, so it is kept.")
            for other in (WriteUp, HandMark):
                if session.scalar(select(other.user_id).where(other.assignment_id == row.id).limit(1)):
                    raise ConflictError("The assignment has write-ups or marks by hand, so it is kept.")
            session.execute(delete(MarkingTurn).filter_by(assignment_id=row.id))
            session.delete(row)
