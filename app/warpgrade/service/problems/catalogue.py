"""The problems, and how much of each a viewer may see."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, ForbiddenError, NotFoundError
from warpgrade.problems.folder import Problem
from warpgrade.problems.pulling import pulled_files
from warpgrade.report import Verdict
from warpgrade.service.course.records import Assigned, all_assigned
from warpgrade.service.course.terms import Standing
from warpgrade.service.models import Asked, Shown
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.service.staleness import require_version, version_of
from warpgrade.store.problems import Versions, current_problem
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import IS_LATEST_GRADE, Adjustment, CurrentProblem, Grade, Submission, User, now


class ProblemSummary(Shown):
    slug: str
    title: str
    version: str
    order: int
    requires_gpu: bool
    practice: bool
    released: bool
    leaderboard: bool
    retired: bool
    revision: str = Field(description="It changes with the switches.")
    progress: Literal["new", "tried", "solved"]


class ProblemDetail(ProblemSummary):
    statement: str
    background: str | None
    starter: str
    has_answers: bool  # for this viewer


class Answers(Shown):
    walkthrough: str | None
    reference: str | None


class ProblemSwitches(Asked):
    practice: bool | None = None
    released: bool | None = None
    leaderboard: bool | None = None
    retired: bool | None = Field(
        None, description="It ends practice, and no assignment can take the problem on."
    )


def _revision(row: CurrentProblem) -> str:
    return version_of([getattr(row, name) for name in ProblemSwitches.model_fields])


def _is_visible(row: CurrentProblem, viewer: User, assigned: list[Assigned], at: datetime) -> bool:
    opened = (one for one in assigned if one.terms.has_opened(at))
    return viewer.is_staff or row.practice or any(one.terms.item(row.slug) for one in opened)


def _visible_rows(
    session: Session, viewer: User, assigned: list[Assigned], at: datetime
) -> list[CurrentProblem]:
    rows = session.scalars(select(CurrentProblem))
    return sorted((row for row in rows if _is_visible(row, viewer, assigned, at)), key=lambda row: row.slug)


def visible_problem(
    session: Session,
    viewer: User,
    slug: str,
    assigned: list[Assigned] | None = None,
    at: datetime | None = None,
) -> CurrentProblem:
    assigned, at = all_assigned(session) if assigned is None else assigned, at or now()
    if (row := current_problem(session, slug)) and _is_visible(row, viewer, assigned, at):
        return row
    names = ", ".join(row.slug for row in _visible_rows(session, viewer, assigned, at)) or "none yet"
    raise NotFoundError(f"There is no such problem. The problems are: {names}.")


def _progress(session: Session, viewer: User) -> dict[str, str]:
    is_solved = (Grade.verdict == Verdict.ACCEPTED) & (Submission.mode == "full")
    query = (
        select(Submission.problem, func.count().filter(is_solved))
        .outerjoin(Grade, IS_LATEST_GRADE)
        .where(Submission.user_id == viewer.id)
        .group_by(Submission.problem)
    )
    return {slug: "solved" if solved else "tried" for slug, solved in session.execute(query)}


def _has_released(session: Session, assigned: Assigned, is_solved: bool) -> bool:
    terms = assigned.terms
    if terms.release == "solved" and is_solved:
        return True
    if terms.release_at or terms.release == "never":
        return terms.release_at is not None and terms.release_at <= now()
    return _has_closed_for_all(session, assigned)  # since answers travel between classmates


def unclosed_holders(session: Session, slug: str) -> list[Assigned]:
    return [
        one for one in all_assigned(session) if one.terms.item(slug) and not _has_closed_for_all(session, one)
    ]


def _has_closed_for_all(session: Session, assigned: Assigned) -> bool:
    extensions = (
        select(Adjustment.user_id, Adjustment.due_at)
        .join(User, User.id == Adjustment.user_id)
        .where(Adjustment.assignment_id == assigned.id, Adjustment.kind == "extension", User.active)
    )
    latest = dict(session.execute(extensions.order_by(Adjustment.id)).all())
    times = (*assigned.terms.section_due_at.values(), *latest.values())
    return all(Standing(assigned.terms, due_at).closes_at < now() for due_at in (None, *times))


class Catalogue:
    def __init__(self, database: CourseDatabase, versions: Versions) -> None:
        self._database, self._versions = database, versions

    def _summary(self, session: Session, row: CurrentProblem, progress: dict[str, str]) -> ProblemSummary:
        spec = self._versions.get(session, row.version_id).spec
        return ProblemSummary.model_validate(
            {name: getattr(row, name) for name in ("slug", *ProblemSwitches.model_fields)}
            | {name: getattr(spec, name) for name in ("title", "order", "requires_gpu")}
            | {
                "version": row.version_id,
                "revision": _revision(row),
                "progress": progress.get(row.slug, "new"),
            }
        )

    def all(self, viewer: User) -> list[ProblemSummary]:
        with self._database.reading() as session:
            progress = _progress(session, viewer)
            rows = _visible_rows(session, viewer, all_assigned(session), now())
            return [self._summary(session, row, progress) for row in rows]

    def in_order(self, viewer: User) -> list[ProblemSummary]:
        """As they are taught, where `all` goes by slug."""
        return sorted(self.all(viewer), key=lambda one: one.order)

    def detail(self, viewer: User, slug: str) -> ProblemDetail:
        with self._database.reading() as session:
            assigned = all_assigned(session)
            row = visible_problem(session, viewer, slug, assigned)
            summary = self._summary(session, row, _progress(session, viewer))
            files, is_solved = self._versions.get(session, row.version_id).files, summary.progress == "solved"
            holders = [one for one in assigned if one.terms.item(slug)]
            is_released = (
                all(_has_released(session, one, is_solved) for one in holders) if holders else is_solved
            )
            return ProblemDetail(
                **summary.model_dump(),
                statement=files["statement.md"],
                background=files.get("background.md"),
                starter=files["starter.py"],
                has_answers=viewer.is_staff or row.released or is_released,
            )

    def problem(self, viewer: User, slug: str) -> Problem:
        """Whole, answers and all: the caller must show a student only what is theirs to see."""
        with self._database.reading() as session:
            return self._versions.get(session, visible_problem(session, viewer, slug).version_id)

    def answers(self, viewer: User, slug: str) -> Answers:
        if not self.detail(viewer, slug).has_answers:
            raise ForbiddenError(
                "The walkthrough and the reference kernel have not been released to you yet."
            )
        files = self.problem(viewer, slug).files
        return Answers(walkthrough=files.get("walkthrough.md"), reference=files.get("reference.py"))

    def files(self, viewer: User, slug: str, *, whole: bool) -> dict[str, str]:
        if whole:
            require_staff(viewer)
        problem = self.problem(viewer, slug)
        return problem.files if whole else pulled_files(problem)

    def switch(
        self, viewer: User, slug: str, switches: ProblemSwitches, expected: str | None = None
    ) -> ProblemSummary:
        require_instructor(viewer)
        with self._database.writing() as session:
            session.refresh(
                row := visible_problem(session, viewer, slug), with_for_update={"key_share": True}
            )
            if new := {name: value for name, value in switches if value not in (None, getattr(row, name))}:
                require_version(expected, _revision(row), "What students see of this problem")
            if new.get("retired") and (holders := unclosed_holders(session, slug)):
                raise ConflictError(
                    f"The assignment {holders[0].slug} holds the problem, and has not closed."
                )
            for name, value in new.items():
                setattr(row, name, value)
            if row.retired and new.get("practice"):
                raise ConflictError("A retired problem cannot be open for practice. Bring it back first.")
            row.practice &= not row.retired
            return self._summary(session, row, _progress(session, viewer))
