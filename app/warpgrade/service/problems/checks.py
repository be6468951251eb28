"""A problem on its way to being published. A worker checks it; only one that passed can be published."""

import contextlib
import uuid
from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session, aliased

from warpgrade.authoring.findings import CheckReport, error
from warpgrade.errors import ConflictError, InvalidProblemError, NotFoundError, TooManyError
from warpgrade.problems.archive import check_files, files_left_out, unpack
from warpgrade.problems.folder import Problem, check_slug
from warpgrade.queue import priorities
from warpgrade.queue.fleet import Fleet
from warpgrade.queue.jobs import Queue
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.models import Shown, made_one_line
from warpgrade.service.problems.history import replacement_warnings
from warpgrade.service.roles import require_instructor
from warpgrade.store.problems import current_problem, publish_checked
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Job, ProblemCheck, User

MAX_WAITING = 20
_MAX_LEFT_OUT = 50
_NEWEST = select(ProblemCheck).order_by(ProblemCheck.created_at.desc(), ProblemCheck.id)


class CheckView(Shown):
    id: str
    slug: str
    author: str
    status: Literal["queued", "running", "done"]
    progress: str
    created_at: datetime
    check: CheckReport | None
    cancelled: bool
    left_out: list[str] | None = Field(description="Files in the zip that a problem cannot hold.")
    base_version_id: str | None = Field(description="The version that its files are an edit of.")
    version_id: str | None = Field(description="Set once it is published.")


def _view(session: Session, check: ProblemCheck) -> CheckView:
    stored = {name: getattr(check, name) for name in CheckView.model_fields.keys() - {"author"}}
    return CheckView(author=session.get_one(User, check.user_id).name, **stored)


def _check(session: Session, viewer: User, check_id: str) -> ProblemCheck:
    require_instructor(viewer)
    if check := session.get(ProblemCheck, check_id):
        return check
    raise NotFoundError("There is no such check.")


class Checks:
    def __init__(self, database: CourseDatabase, queue: Queue, fleet: Fleet) -> None:
        self._queue, self._fleet, self._database = queue, fleet, database

    def add(
        self,
        viewer: User,
        slug: str,
        files: dict[str, str],
        *,
        publishes: bool,
        base: str | None = None,
        left_out: list[str] | None = None,
    ) -> CheckView:
        """While the same check still waits or runs, that one is the answer."""
        require_instructor(viewer)
        check_slug(slug)
        files, requires_gpu = check_files(files), False
        with contextlib.suppress(InvalidProblemError):  # the check says what is wrong, and where
            requires_gpu = Problem.from_files(slug, files).spec.requires_gpu
        details = {"slug": slug, "user_id": viewer.id, "publishes": publishes, "base_version_id": base}
        with self._database.writing() as session:
            self._database.lock_user(session, viewer.id)
            last = session.scalar(_NEWEST.filter_by(**details).limit(1))
            if last and last.status != "done" and last.files == files:
                return _view(session, last)
            if session.scalars(select(func.count(Job.id)).where(Job.kind == "check")).one() >= MAX_WAITING:
                raise TooManyError(f"{MAX_WAITING} problems are waiting for their check already.", 30)
            check = ProblemCheck(
                id=uuid.uuid4().hex, files=files, left_out=left_out, status="queued", **details
            )
            session.add(check)
            session.flush()
            # With no GPU to wait for, the check itself says that the problem needs one.
            needs_gpu = requires_gpu and self._fleet.has_gpu(session)
            job = Job(
                kind="check",
                user_id=viewer.id,
                check_id=check.id,
                priority=priorities.CHECK,
                needs_gpu=needs_gpu,
            )
            self._queue.add(session, job)
            return _view(session, check)

    def add_archive(self, viewer: User, slug: str | None, archive: bytes, *, publishes: bool) -> CheckView:
        """With no slug, the folder in the zip names the problem."""
        require_instructor(viewer)
        folder, files = unpack(archive)
        if not (name := slug or folder):
            raise InvalidProblemError(
                "The zip has no enclosing folder to name the problem by. Give it a name."
            )
        left_out = [made_one_line(path) for path in files_left_out(archive)[:_MAX_LEFT_OUT]]
        return self.add(viewer, name, files, publishes=publishes, left_out=left_out)

    def get(self, viewer: User, check_id: str) -> CheckView:
        with self._database.reading() as session:
            return _view(session, _check(session, viewer, check_id))

    def files(self, viewer: User, check_id: str) -> dict[str, str]:
        with self._database.reading() as session:
            return _check(session, viewer, check_id).files

    def page(self, viewer: User, problem: str | None, skip: int, limit: int) -> list[CheckView]:
        """The newest first."""
        require_instructor(viewer)
        query = _NEWEST.where(ProblemCheck.slug == problem) if problem else _NEWEST
        with self._database.reading() as session:
            return [_view(session, one) for one in session.scalars(query.offset(skip).limit(limit)).all()]

    def unpublished(self, viewer: User, problem: str | None = None) -> list[CheckView]:
        """Each author's last check of each problem, unless it was published or discarded."""
        require_instructor(viewer)
        later = aliased(ProblemCheck)
        is_followed = select(later.id).where(
            later.slug == ProblemCheck.slug,
            later.user_id == ProblemCheck.user_id,
            later.created_at > ProblemCheck.created_at,
        )
        query = _NEWEST.where(
            ProblemCheck.version_id.is_(None), ~ProblemCheck.discarded, ~is_followed.exists()
        )
        query = query.where(ProblemCheck.slug == problem) if problem else query
        with self._database.reading() as session:
            return [_view(session, one) for one in session.scalars(query).all()]

    def publish(self, viewer: User, check_id: str, confirmed: str | None = None) -> CheckView:
        """Publishing an earlier check again brings its version back."""
        with self._database.writing() as session:
            check = _check(session, viewer, check_id)
            if not (check.check and check.check["passed"]):
                raise ConflictError("Only files that have passed their check can be published.")
            live = current_problem(session, check.slug, locked=True)
            warnings = replacement_warnings(session, check.slug, check.files, check.base_version_id)
            require_confirmed(confirmed, warnings, about=live and live.version_id)
            publish_checked(session, check)
            return _view(session, check)

    def cancel(self, viewer: User, check_id: str) -> CheckView:
        """Its files are kept."""
        with self._database.writing() as session:
            check = _check(session, viewer, check_id)
            # A worker whose job is gone stops, and stores nothing.
            if session.scalar(delete(Job).where(Job.check_id == check.id).returning(Job.id)):
                fault = error(None, f"{viewer.name} cancelled the check.")
                check.check = CheckReport(slug=check.slug, faults=[fault], device="none").model_dump(
                    mode="json"
                )
                check.status, check.progress, check.cancelled = "done", "", True
                session.flush()
            session.refresh(check)
            if not check.cancelled:
                raise ConflictError("The check has finished already.")
            return _view(session, check)

    def discard(self, viewer: User, check_id: str) -> None:
        """It no longer counts as unpublished work. Its files are kept."""
        with self._database.writing() as session:
            _check(session, viewer, check_id).discarded = True
