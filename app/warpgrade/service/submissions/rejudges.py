"""Grades a problem's submissions again, with their own seeds. Nothing counts until it is applied."""

import uuid
from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Select, false, func, insert, literal, or_, select, update
from sqlalchemy.orm import Session, aliased

from warpgrade.errors import ConflictError, NotFoundError
from warpgrade.queue import priorities
from warpgrade.queue.fleet import Fleet
from warpgrade.queue.jobs import Queue
from warpgrade.report import Verdict
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.mark_changes import MarkChange
from warpgrade.service.course.records import assigned_named
from warpgrade.service.models import Shown
from warpgrade.service.problems.catalogue import visible_problem
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.service.submissions.rejudged_marks import IS_USABLE, is_grade_before, marks_moved_by
from warpgrade.store.problems import Versions
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import (
    CurrentProblem,
    Grade,
    Job,
    Outcome,
    Regrade,
    Rejudge,
    Submission,
    User,
    UtcTime,
    now,
)

Status = Literal["running", "ready", "applied", "superseded"]


class RejudgeView(Shown):
    id: str
    problem: str
    version: str
    status: Status = Field(
        description="It is superseded once the problem grades otherwise, or later rejudges have replaced all of it."
    )
    created_at: datetime
    total: int
    done: int
    changed: int
    failed: int  # by the grader's fault; these keep their grade


class Change(Shown):
    submission: str
    user: str
    created_at: datetime
    verdict_before: str
    verdict_after: str
    share_before: float | None
    share_after: float | None


def _changes(rejudge: Rejudge) -> "Select[*tuple[Any, ...]]":
    differs = or_(
        Grade.verdict != Regrade.verdict,
        Grade.share_groups != Regrade.share_groups,
        Grade.share_example != Regrade.share_example,
    )
    return (
        select(Submission.id.label("submission"), User.name.label("user"), Submission.created_at)
        .add_columns(Grade.verdict.label("verdict_before"), Regrade.verdict.label("verdict_after"))
        .add_columns(Grade.share_groups.label("share_before"), Regrade.share_groups.label("share_after"))
        .select_from(Regrade)
        .join(Submission, Submission.number == Regrade.submission_number)
        .join(User, User.id == Submission.user_id)
        .join(Grade, is_grade_before(rejudge))
        .where(Regrade.rejudge_id == rejudge.id, IS_USABLE, differs)
    )


def _is_superseded(session: Session, versions: Versions, rejudge: Rejudge) -> bool:
    live = session.scalars(
        select(CurrentProblem.version_id).where(CurrentProblem.slug == rejudge.problem)
    ).one()
    if not versions.get(session, live).grades_as(versions.get(session, rejudge.problem_version_id)):
        return True
    later, its = aliased(Rejudge), aliased(Regrade)
    is_replaced = (
        select(its.rejudge_id)
        .join(later, later.id == its.rejudge_id)
        .where(its.submission_number == Regrade.submission_number, its.earlier_grade_id.is_not(None))
        .where(later.created_at > rejudge.created_at)
        .exists()
    )
    states = select(is_replaced).select_from(Regrade).where(Regrade.rejudge_id == rejudge.id, IS_USABLE)
    return set(session.scalars(states.distinct())) == {True}


def _status(session: Session, versions: Versions, rejudge: Rejudge, done: int) -> Status:
    if rejudge.applied_at:
        return "applied"
    if _is_superseded(session, versions, rejudge):
        return "superseded"
    return "ready" if done == rejudge.total else "running"


def _view(session: Session, versions: Versions, rejudge: Rejudge) -> RejudgeView:
    counts = select(func.count(), func.count().filter(~IS_USABLE)).where(Regrade.rejudge_id == rejudge.id)
    done, failed = session.execute(counts).one()
    return RejudgeView(
        id=rejudge.id,
        problem=rejudge.problem,
        version=rejudge.problem_version_id,
        status=_status(session, versions, rejudge, done),
        created_at=rejudge.created_at,
        total=rejudge.total,
        done=done,
        changed=session.scalars(select(func.count()).select_from(_changes(rejudge).subquery())).one(),
        failed=failed,
    )


def _rejudge(session: Session, rejudge_id: str, *, locked: bool = False) -> Rejudge:
    if rejudge := session.get(Rejudge, rejudge_id, with_for_update=locked or None):
        return rejudge
    raise NotFoundError("There is no such rejudge.")


def _drop(session: Session, rejudge: Rejudge) -> None:
    for table in (Job, Regrade):  # a workflow whose job is gone does nothing
        session.query(table).where(table.rejudge_id == rejudge.id).delete()
    session.delete(rejudge)


class Rejudges:
    def __init__(self, database: CourseDatabase, queue: Queue, fleet: Fleet, versions: Versions) -> None:
        self._queue, self._fleet, self._versions, self._database = queue, fleet, versions, database

    def start(self, viewer: User, slug: str, assignment: str | None = None) -> RejudgeView:
        require_instructor(viewer)
        with self._database.writing() as session:
            row = visible_problem(session, viewer, slug)
            session.refresh(row, with_for_update={"key_share": True})
            others = select(Rejudge).join(Job, Job.rejudge_id == Rejudge.id).where(Rejudge.problem == slug)
            if running := session.scalar(others.limit(1)):
                if not _is_superseded(session, self._versions, running):
                    raise ConflictError(
                        f"The rejudge {running.id} of this problem is still running. Wait for it, or discard it."
                    )
                _drop(session, running)
            chosen = (Submission.problem == slug) & (Submission.mode == "full")
            if assignment is not None:
                chosen &= Submission.assignment_id == assigned_named(session, viewer, assignment).id
            rejudge = Rejudge(
                id=uuid.uuid4().hex,
                problem=slug,
                problem_version_id=row.version_id,
                user_id=viewer.id,
                total=0,
            )
            session.add(rejudge)
            session.flush()
            # Where there is a GPU, the new grades must have times as the old ones did.
            needs_gpu = self._versions.get(session, row.version_id).spec.requires_gpu or self._fleet.has_gpu(
                session
            )
            job = {
                "kind": literal("rejudge"),
                "course_id": Submission.course_id,
                "user_id": Submission.user_id,
                "submission_number": Submission.number,
                "rejudge_id": literal(rejudge.id),
                "priority": literal(priorities.REJUDGE),
                "needs_gpu": literal(needs_gpu),
                "is_slow": false(),
                "tries": literal(0),
                "created_at": literal(now(), UtcTime),
            }
            session.execute(
                insert(Job).from_select(
                    list(job), select(*job.values()).where(chosen).order_by(Submission.number)
                )
            )
            rejudge.total = session.scalars(select(func.count()).where(Job.rejudge_id == rejudge.id)).one()
            view = _view(session, self._versions, rejudge)
        self._queue.hand_over()
        return view

    def get(self, viewer: User, rejudge_id: str) -> RejudgeView:
        require_staff(viewer)
        with self._database.reading() as session:
            return _view(session, self._versions, _rejudge(session, rejudge_id))

    def recent(
        self, viewer: User, limit: int, problem: str | None = None, skip: int = 0
    ) -> list[RejudgeView]:
        require_staff(viewer)
        with self._database.reading() as session:
            newest = select(Rejudge).order_by(Rejudge.created_at.desc()).limit(limit).offset(skip)
            newest = newest.where(Rejudge.problem == problem) if problem else newest
            return [_view(session, self._versions, rejudge) for rejudge in session.scalars(newest).all()]

    def changes(self, viewer: User, rejudge_id: str, after: str | None, limit: int) -> list[Change]:
        require_staff(viewer)
        with self._database.reading() as session:
            last = session.scalar(select(Submission.number).where(Submission.id == after)) or 0
            query = (
                _changes(_rejudge(session, rejudge_id))
                .where(Submission.number > last)
                .order_by(Submission.number)
            )
            return [Change.model_validate(row) for row in session.execute(query.limit(limit))]

    def marks(self, viewer: User, rejudge_id: str) -> list[MarkChange]:
        """Those that its grades move, under today's terms and adjustments."""
        require_staff(viewer)
        with self._database.reading() as session:
            return marks_moved_by(session, _rejudge(session, rejudge_id))

    def apply(self, viewer: User, rejudge_id: str, confirmed: str | None = None) -> RejudgeView:
        """Adds the new grades after the old, which are kept. Does nothing the second time."""
        require_instructor(viewer)
        with self._database.writing() as session:
            rejudge = _rejudge(session, rejudge_id, locked=True)
            if (view := _view(session, self._versions, rejudge)).status == "applied":
                return view
            if view.status == "superseded":
                raise ConflictError(
                    "The problem has changed since this rejudge began, or a later one has been applied. Start another."
                )
            ours = (Regrade.rejudge_id == rejudge.id) & IS_USABLE
            ungraded = select(Submission.id).join(Regrade).where(ours, Submission.status != "done")
            if view.status == "running" or session.scalar(ungraded.limit(1)):
                raise ConflictError(f"The rejudge is not finished: {view.done} of {view.total} are graded.")
            if confirmed is not None:
                require_confirmed(
                    confirmed, [], [one for one in marks_moved_by(session, rejudge) if one.is_lowered]
                )
            latest = select(func.max(Grade.id)).where(Grade.submission_number == Regrade.submission_number)
            session.execute(update(Regrade).where(ours).values(earlier_grade_id=latest.scalar_subquery()))
            # A disturbed or simulated regrade must not take away the points that a right kernel's time earned.
            # The time keeps the name of its own version, and so is taken again once a GPU can.
            earlier = select(Grade).where(Grade.id == Regrade.earlier_grade_id, Grade.speed.is_not(None))
            is_untimed = (
                (Regrade.verdict == Verdict.ACCEPTED) & Regrade.timed_version_id.is_(None) & earlier.exists()
            )
            kept = {
                one.key: earlier.with_only_columns(one).scalar_subquery()
                for one in (Grade.speed, Grade.device, Grade.timed_version_id)
            }
            session.execute(update(Regrade).where(ours, is_untimed).values(kept))
            rejudge.applied_at = now()
            names = ["submission_number", *Outcome.__annotations__]
            rows = select(
                *(getattr(Regrade, name) for name in names), literal(rejudge.applied_at, UtcTime)
            ).where(ours)
            session.execute(insert(Grade).from_select([*names, "created_at"], rows))
            outcome = {"verdict": Regrade.verdict, "mistake": Regrade.mistake}
            session.execute(
                update(Submission).where(Submission.number == Regrade.submission_number, ours).values(outcome)
            )
            return _view(session, self._versions, rejudge)

    def discard(self, viewer: User, rejudge_id: str) -> None:
        require_instructor(viewer)
        with self._database.writing() as session:
            if (rejudge := _rejudge(session, rejudge_id, locked=True)).applied_at:
                raise ConflictError("That rejudge has been applied, so it is kept.")
            _drop(session, rejudge)
