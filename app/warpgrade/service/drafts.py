"""A problem on its way to being published. A worker checks it; only one that passed can be published."""

import contextlib
import uuid
from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.authoring.findings import CheckReport
from warpgrade.errors import ConflictError, InvalidProblemError, NotFoundError, TooManyError
from warpgrade.problems.archive import check_files, unpack
from warpgrade.problems.folder import Problem, check_slug
from warpgrade.queue import priorities
from warpgrade.queue.fleet import Fleet
from warpgrade.queue.jobs import Queue
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_instructor
from warpgrade.store.problems import publish
from warpgrade.store.tables import Draft, Job, User

MAX_WAITING = 20


class DraftView(Shown):
    id: str
    slug: str
    status: Literal["queued", "running", "done"]
    progress: str
    created_at: datetime
    check: CheckReport | None
    version_id: str | None = Field(description="Set once it is published.")


def _draft(session: Session, viewer: User, draft_id: str) -> Draft:
    require_instructor(viewer)
    if draft := session.get(Draft, draft_id):
        return draft
    raise NotFoundError("There is no such draft.")


class Drafts:
    def __init__(self, queue: Queue, fleet: Fleet) -> None:
        self._queue, self._fleet, self._database = queue, fleet, queue.database

    def add(self, viewer: User, slug: str, files: dict[str, str], *, publishes: bool) -> DraftView:
        require_instructor(viewer)
        check_slug(slug)
        files, requires_gpu = check_files(files), False
        with contextlib.suppress(InvalidProblemError):  # the check says what is wrong, and where
            requires_gpu = Problem.from_files(slug, files).spec.requires_gpu
        draft = Draft(
            id=uuid.uuid4().hex,
            slug=slug,
            user_id=viewer.id,
            files=files,
            publishes=publishes,
            status="queued",
        )
        with self._database.writing() as session:
            if session.scalars(select(func.count()).where(Job.kind == "check")).one() >= MAX_WAITING:
                raise TooManyError(f"{MAX_WAITING} problems are waiting for their check already.", 30)
            session.add(draft)
            session.flush()
            # With no GPU to wait for, the check itself says that the problem needs one.
            needs_gpu = requires_gpu and self._fleet.has_gpu(session)
            job = Job(
                kind="check",
                user_id=viewer.id,
                draft_id=draft.id,
                priority=priorities.CHECK,
                needs_gpu=needs_gpu,
            )
            self._queue.add(session, job)
            return DraftView.model_validate(draft)

    def add_archive(self, viewer: User, slug: str | None, archive: bytes, *, publishes: bool) -> DraftView:
        """With no slug, the folder in the zip names the problem."""
        require_instructor(viewer)
        folder, files = unpack(archive)
        if not (name := slug or folder):
            raise InvalidProblemError(
                "The zip has no enclosing folder to name the problem by. Give it a name."
            )
        return self.add(viewer, name, files, publishes=publishes)

    def get(self, viewer: User, draft_id: str) -> DraftView:
        with self._database.reading() as session:
            return DraftView.model_validate(_draft(session, viewer, draft_id))

    def files(self, viewer: User, draft_id: str) -> dict[str, str]:
        with self._database.reading() as session:
            return _draft(session, viewer, draft_id).files

    def recent(self, viewer: User, limit: int) -> list[DraftView]:
        require_instructor(viewer)
        with self._database.reading() as session:
            drafts = session.scalars(select(Draft).order_by(Draft.created_at.desc()).limit(limit))
            return [DraftView.model_validate(draft) for draft in drafts]

    def publish(self, viewer: User, draft_id: str) -> DraftView:
        """Publishing an earlier draft again brings its version back."""
        with self._database.writing() as session:
            draft = _draft(session, viewer, draft_id)
            if not (draft.check and draft.check["passed"]):
                raise ConflictError("Only a draft that has passed its check can be published.")
            publish(session, problem := Problem.from_files(draft.slug, draft.files))
            draft.version_id = problem.version
            return DraftView.model_validate(draft)
