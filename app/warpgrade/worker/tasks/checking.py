"""Checking a problem, and publishing it if that was asked for."""

import contextlib

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.authoring.findings import CheckReport, error
from warpgrade.grading.running.run import MadeWay
from warpgrade.queue.jobs import Queue
from warpgrade.store.problems import Versions, current_problem, publish_checked
from warpgrade.store.tables import ProblemCheck
from warpgrade.worker.tasks.base import GAVE_UP, Means, Task


class _CancelledError(Exception):
    pass


class Checking(Task):
    def load(self, session: Session, versions: Versions) -> None:
        check = session.get_one(ProblemCheck, self.job.check_id)
        self._slug, self._files = check.slug, check.files

    def run(self, means: Means) -> None:
        from warpgrade.authoring.check import check_problem

        def on_progress(text: str) -> None:
            if means.claim.is_lost:
                raise _CancelledError
            if means.must_make_way():
                raise MadeWay
            means.claim.tell("progress", {"text": text})

        with contextlib.suppress(_CancelledError):  # its job is gone, so nothing is stored
            self._result = check_problem(
                self._slug, self._files, means.grader, on_progress=on_progress, slots=1
            )

    def store(self, session: Session, queue: Queue) -> None:
        check = session.get_one(ProblemCheck, self.job.check_id)
        _finish(check, self._result)
        overtaking = select(ProblemCheck.id).where(
            ProblemCheck.slug == check.slug,
            ProblemCheck.created_at > check.created_at,
            ProblemCheck.version_id.is_not(None),
        )
        if self._result.passed and check.publishes:
            current_problem(session, check.slug, locked=True)
            if not session.scalar(overtaking.limit(1)):  # a slow check must not undo a later push
                publish_checked(session, check)

    def give_up(self, session: Session, queue: Queue) -> None:
        check = session.get_one(ProblemCheck, self.job.check_id)
        _finish(check, CheckReport(slug=check.slug, faults=[error(None, GAVE_UP)], device="none"))


def _finish(check: ProblemCheck, result: CheckReport) -> None:
    check.status, check.progress, check.check = "done", "", result.model_dump(mode="json")
