"""Extensions, overridden scores and returned attempts, each logged with its author and reason."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session, aliased

from warpgrade.errors import ConflictError, NotFoundError, StaleError, UsageError
from warpgrade.service.course.mark_changes import guarding_marks
from warpgrade.service.course.records import Assigned, all_assigned, assigned_named, record_of
from warpgrade.service.course.terms import Moment, Points, Terms, in_zone
from warpgrade.service.course.users import user_named
from warpgrade.service.models import Asked, Name, Reason, Shown, Slug
from warpgrade.service.roles import require_staff
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Adjustment, Submission, User

ReturnKind = Literal["return", "reinstatement"]  # the second undoes the first

_SUBJECTS = {
    "extension": "the extension",
    "override": "this score",
    "return": "this attempt",
    "reinstatement": "this attempt",
}
_Author = aliased(User)
_NAMED = (
    select(Adjustment, User.name, _Author.name)
    .join(User, User.id == Adjustment.user_id)
    .join(_Author, _Author.id == Adjustment.author_id)
)


class Extension(Asked):
    """A part that is left out stays as it was. With neither a time nor attempts, the extension is withdrawn."""

    user: Name = Field(title="Student's login")
    due_at: Moment | None = Field(None, title="Due")
    extra_attempts: int = Field(0, ge=0, le=10_000, title="Extra attempts")
    reason: Reason


class Override(Asked):
    user: Name = Field(title="Student's login")
    problem: Slug
    score: Points | None = Field(description="Null withdraws an earlier override.")
    reason: Reason


class Return(Asked):
    reason: Reason


class AdjustmentView(Shown):
    id: int
    kind: Literal["extension", "override", "return", "reinstatement"]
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


def _with_names(assigned: Assigned) -> "Select[Adjustment, str, str]":
    return _NAMED.where(Adjustment.assignment_id == assigned.id)


def _last(session: Session, assigned: Assigned, user: User, **subject: object) -> AdjustmentView | None:
    """Also makes one student's adjustments take turns."""
    session.refresh(user, with_for_update={"key_share": True})
    same = (getattr(Adjustment, name) == value for name, value in subject.items())
    query = _with_names(assigned).where(Adjustment.user_id == user.id, *same).order_by(Adjustment.id.desc())
    return _view(*row) if (row := session.execute(query.limit(1)).first()) else None


@dataclass(frozen=True)
class _Logging:
    session: Session
    author: User
    assigned: Assigned
    user: User
    seen: int | None
    confirmed: str | None

    def after(self, last: AdjustmentView | None, **details: Any) -> AdjustmentView:
        """The same entry twice in a row is logged once."""
        if last and all(getattr(last, name) == value for name, value in details.items()):
            return last
        if last and self.seen is not None and last.id > self.seen:
            raise StaleError(
                f"{last.author} changed {_SUBJECTS[last.kind]} of {last.user} after this page was opened, so nothing was "
                "saved. The log has the change. To replace it, send this form again."
            )
        ids = {"assignment_id": self.assigned.id, "user_id": self.user.id, "author_id": self.author.id}
        warnings = [f"{self.user.name} is on the staff, and gets no marks."] * self.user.is_staff
        with guarding_marks(self.session, self.confirmed, self.assigned.slug, self.user.id, warnings):
            self.session.add(entry := Adjustment(**ids, **details))
            self.session.flush()
        return _view(entry, self.user.name, self.author.name)


def _due_time(terms: Terms, user: User, extension: Extension) -> datetime | None:
    try:
        due_at = extension.due_at and in_zone(extension.due_at, terms.time_zone)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if due_at and due_at <= (usual := terms.due_in(user.section)):
        raise UsageError(f"An extension must end after the due time, {terms.local(usual)}.")
    return due_at


class Adjustments:
    """`seen` is the id of the newest entry in the log that the author has read."""

    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def extend(
        self,
        viewer: User,
        slug: str,
        extension: Extension,
        seen: int | None = None,
        confirmed: str | None = None,
    ) -> AdjustmentView:
        require_staff(viewer)
        with self._database.writing() as session:
            assigned, user = assigned_named(session, viewer, slug), user_named(session, extension.user)
            parts = {
                "due_at": _due_time(assigned.terms, user, extension),
                "extra_attempts": extension.extra_attempts,
            }
            last = _last(session, assigned, user, kind="extension")
            if last and (given := parts.keys() & extension.model_fields_set):
                parts |= last.model_dump(include=parts.keys() - given)
            logging = _Logging(session, viewer, assigned, user, seen, confirmed)
            return logging.after(last, kind="extension", reason=extension.reason, **parts)

    def override(
        self,
        viewer: User,
        slug: str,
        override: Override,
        seen: int | None = None,
        confirmed: str | None = None,
    ) -> AdjustmentView:
        require_staff(viewer)
        with self._database.writing() as session:
            assigned, user = assigned_named(session, viewer, slug), user_named(session, override.user)
            if not assigned.terms.item(override.problem):
                raise UsageError(f"The assignment {slug} does not hold the problem {override.problem}.")
            last = _last(session, assigned, user, kind="override", problem=override.problem)
            logging = _Logging(session, viewer, assigned, user, seen, confirmed)
            return logging.after(last, kind="override", **override.model_dump(exclude={"user"}))

    def set_returned(
        self,
        viewer: User,
        submission_id: str,
        kind: ReturnKind,
        why: Return,
        seen: int | None = None,
        confirmed: str | None = None,
    ) -> AdjustmentView:
        """A returned submission is kept, but costs no attempt and earns no score. The second time does nothing."""
        require_staff(viewer)
        with self._database.writing() as session:
            submission = session.scalar(select(Submission).where(Submission.id == submission_id))
            if submission is None:
                raise NotFoundError("There is no such submission.")
            if submission.assignment_id is None:
                raise ConflictError("That submission belongs to no assignment, so it cost no attempt.")
            assigned = next(one for one in all_assigned(session) if one.id == submission.assignment_id)
            user = session.get_one(User, submission.user_id)
            last = _last(session, assigned, user, submission_id=submission.id)
            if last and last.kind == kind:
                return last
            if last is None and kind != "return":
                raise ConflictError("That attempt has not been returned.")
            details = {"submission_id": submission.id, "problem": submission.problem, "reason": why.reason}
            return _Logging(session, viewer, assigned, user, seen, confirmed).after(
                last, kind=kind, **details
            )

    def due_time_of(self, viewer: User, slug: str, login: str) -> datetime:
        require_staff(viewer)
        with self._database.reading() as session:
            assigned, user = assigned_named(session, viewer, slug), user_named(session, login)
            return record_of(session, assigned, user, with_attempts=False).standing.due_at

    def in_force(self, viewer: User, slug: str, login: str | None = None) -> list[AdjustmentView]:
        """Those that nothing has replaced or withdrawn, by student."""
        require_staff(viewer)
        with self._database.reading() as session:
            query = _with_names(assigned_named(session, viewer, slug)).order_by(Adjustment.id)
            query = query.where(Adjustment.user_id == user_named(session, login).id) if login else query
            entries = (_view(*row) for row in session.execute(query))
            latest = {(one.user, one.problem or "", one.submission_id or ""): one for one in entries}
        return [
            one
            for _, one in sorted(latest.items())
            if one.kind == "return" or one.due_at or one.extra_attempts or one.score is not None
        ]

    def last_about(self, viewer: User, submission_id: str) -> AdjustmentView | None:
        """The entry that has returned the attempt, or has undone that."""
        require_staff(viewer)
        query = _NAMED.where(Adjustment.submission_id == submission_id).order_by(Adjustment.id.desc())
        with self._database.reading() as session:
            last = session.execute(query.limit(1)).first()
        return _view(*last) if last else None

    def page(self, viewer: User, slug: str, before: int | None, limit: int) -> list[AdjustmentView]:
        """The newest first."""
        require_staff(viewer)
        with self._database.reading() as session:
            query = _with_names(assigned_named(session, viewer, slug)).order_by(Adjustment.id.desc())
            query = query.where(Adjustment.id < before) if before else query
            return [_view(*row) for row in session.execute(query.limit(limit))]
