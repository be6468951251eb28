"""Extensions, overridden scores and returned attempts, each logged with its author and reason."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from warpgrade.errors import ConflictError, NotFoundError, UsageError
from warpgrade.service.accounts import user_named
from warpgrade.service.models import Asked, Name, Reason, Shown, Slug
from warpgrade.service.records import assigned_named
from warpgrade.service.roles import require_staff
from warpgrade.service.terms import Moment, Points, in_zone
from warpgrade.store.database import Database
from warpgrade.store.tables import Adjustment, Submission, User


class Extension(Asked):
    """It replaces the student's earlier one. With neither a time nor attempts, it withdraws that."""

    user: Name
    due_at: Moment | None = None
    extra_attempts: Annotated[int, Field(ge=0, le=10_000)] = 0
    reason: Reason


class Override(Asked):
    user: Name
    problem: Slug
    score: Points | None = Field(description="Null withdraws an earlier override.")
    reason: Reason


class Return(Asked):
    reason: Reason


class AdjustmentView(Shown):
    id: int
    kind: Literal["extension", "override", "return"]
    user: str
    author: str
    reason: str
    created_at: datetime
    due_at: datetime | None
    extra_attempts: int | None
    problem: str | None
    score: float | None
    submission_id: str | None


def _view(entry: Adjustment, user: str, author: str) -> AdjustmentView:
    stored = {name: getattr(entry, name) for name in AdjustmentView.model_fields.keys() - {"user", "author"}}
    return AdjustmentView(user=user, author=author, **stored)


def _log(session: Session, author: User, user: User, assignment_id: int, **details: Any) -> AdjustmentView:
    session.add(
        entry := Adjustment(assignment_id=assignment_id, user_id=user.id, author_id=author.id, **details)
    )
    session.flush()
    return _view(entry, user.name, author.name)


class Adjustments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def extend(self, viewer: User, slug: str, extension: Extension) -> AdjustmentView:
        require_staff(viewer)
        with self._database.writing() as session:
            assigned, user = assigned_named(session, viewer, slug), user_named(session, extension.user)
            terms = assigned.terms
            try:
                due_at = extension.due_at and in_zone(extension.due_at, terms.time_zone)
            except ValueError as error:
                raise UsageError(f"{error}.") from None
            if due_at and due_at <= terms.due_at:
                raise UsageError(f"An extension must end after the due time, {terms.local(terms.due_at)}.")
            details = extension.model_dump(include={"extra_attempts", "reason"})
            return _log(session, viewer, user, assigned.id, kind="extension", due_at=due_at, **details)

    def override(self, viewer: User, slug: str, override: Override) -> AdjustmentView:
        require_staff(viewer)
        with self._database.writing() as session:
            assigned, user = assigned_named(session, viewer, slug), user_named(session, override.user)
            if not assigned.terms.item(override.problem):
                raise UsageError(f"The assignment {slug} does not hold the problem {override.problem}.")
            return _log(
                session, viewer, user, assigned.id, kind="override", **override.model_dump(exclude={"user"})
            )

    def return_attempt(self, viewer: User, submission_id: str, why: Return) -> AdjustmentView:
        """The submission is kept, but no longer costs an attempt or earns a score."""
        require_staff(viewer)
        with self._database.writing() as session:
            submission = session.scalar(select(Submission).where(Submission.id == submission_id))
            if submission is None:
                raise NotFoundError("There is no such submission.")
            if submission.assignment_id is None:
                raise ConflictError("That submission belongs to no assignment, so it cost no attempt.")
            user = session.get_one(User, submission.user_id)
            details = {"submission_id": submission.id, "problem": submission.problem, "reason": why.reason}
            return _log(session, viewer, user, submission.assignment_id, kind="return", **details)

    def page(self, viewer: User, slug: str, before: int | None, limit: int) -> list[AdjustmentView]:
        """The newest first."""
        require_staff(viewer)
        author = aliased(User)
        query = (
            select(Adjustment, User.name, author.name)
            .join(User, User.id == Adjustment.user_id)
            .join(author, author.id == Adjustment.author_id)
            .order_by(Adjustment.id.desc())
            .limit(limit)
        )
        query = query.where(Adjustment.id < before) if before else query
        with self._database.reading() as session:
            query = query.where(Adjustment.assignment_id == assigned_named(session, viewer, slug).id)
            return [_view(*row) for row in session.execute(query)]
