"""Grading a submission, for the first time or in a rejudge."""

import dataclasses
import logging
from typing import Any, cast

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, undefer

from warpgrade import scoring
from warpgrade.grading.findings.codes import BARE_LINES, finding
from warpgrade.grading.running.run import Request
from warpgrade.problems.folder import Problem
from warpgrade.problems.hidden import as_reported
from warpgrade.queue import priorities
from warpgrade.queue.jobs import SEARCH, Queue
from warpgrade.report import CaseResult, Mode, Report, Timing, Verdict
from warpgrade.store.problems import Versions
from warpgrade.store.tables import Grade, Job, Regrade, Rejudge, Submission, now
from warpgrade.worker.tasks.base import (
    GAVE_UP,
    PAUSES_AFTER_A_FAILURE,
    PAUSES_ON_A_BUSY_HOST,
    Means,
    Task,
    next_pause,
)

log = logging.getLogger(__name__)

WITH_SOURCE = (
    select(Submission).options(undefer(Submission.source)).where(Submission.number == bindparam("number"))
)
_PAUSES_WHILE_WATCHED = 2  # nobody wants the result of a Run minutes later


def mistake_of(report: Report) -> str | None:
    """A bare line is no kind of mistake, so there its symptom stands for it."""
    errors = (item.code for item in report.findings if item.severity == "error")
    return next((code for code in errors if code not in BARE_LINES), None)


def outcome_of(report: Report, problem: Problem | None) -> dict[str, Any]:
    """The columns of `tables.Outcome`. A report that earns nothing needs no problem."""
    is_timed = report.passed and not (report.timing.simulated or report.timing.disturbed)
    version_id = problem.version if problem else report.problem_version
    spec = as_reported(problem.spec) if problem else None
    return {
        "problem_version_id": version_id,
        "verdict": report.verdict.value,
        "mistake": mistake_of(report),
        "share_groups": scoring.share(report, spec, "groups") if spec else 0.0,
        "share_example": scoring.share(report, spec, "example") if spec else 0.0,
        "device": report.timing.device,
        "speed": scoring.speed_vs(report, scoring.baseline_of(problem), spec) if problem else None,
        "timed_version_id": version_id if is_timed else None,
        "report": report.model_dump(mode="json"),
    }


def log_graded(submission: Submission, kind: str, report: Report) -> None:
    fields = {
        "submission": submission.id,
        "problem": submission.problem,
        "mode": kind,
        "verdict": report.verdict,
        "wall_ms": report.timing.wall_ms,
        "since_ack_ms": round(1000 * (now() - submission.created_at).total_seconds()),
    }
    log.info("Graded.", extra=fields)


class Grading(Task):
    report: Report

    def load(self, session: Session, versions: Versions) -> None:
        self._submission = session.scalars(WITH_SOURCE, {"number": self.job.submission_number}).one()
        self._problem = versions.get(session, self._version_id(session, self._submission))

    def _version_id(self, session: Session, submission: Submission) -> str:
        owner = session.get_one(Rejudge, self.job.rejudge_id) if self.job.rejudge_id else submission
        return owner.problem_version_id

    def run(self, means: Means) -> None:
        def on_case(case: CaseResult) -> None:
            means.claim.tell("case", case.model_dump(mode="json"))

        def grade(request: Request) -> Report:
            return means.grader.grade_request(submission.source, request, means.must_make_way)

        submission, watcher = self._submission, None if self.job.rejudge_id else on_case
        request = Request(self._problem, cast(Mode, submission.mode), submission.seed, watcher)
        self.report = grade(request)
        # A disturbed time may cost points, through no fault of the file.
        if self.job.needs_gpu and self.report.timing.disturbed:
            again = grade(dataclasses.replace(request, on_case=None))
            self.report = again if again.passed else self.report
        log_graded(submission, self.job.kind, self.report)

    def pause_before_retry(self) -> float | None:
        if self.report.verdict is not Verdict.GRADER_ERROR or mistake_of(self.report) == "problem-broken":
            return None
        if mistake_of(self.report) != "grader-busy":
            return next_pause(PAUSES_AFTER_A_FAILURE, self.job)
        count = None if self._submission.mode == "full" else _PAUSES_WHILE_WATCHED
        return next_pause(PAUSES_ON_A_BUSY_HOST[:count], self.job)

    def store(self, session: Session, queue: Queue) -> None:
        self._store(session, queue, outcome_of(self.report, self._problem))
        if self.report.search == "pending" and not self.job.rejudge_id:
            self._queue_the_search(session, queue)

    def _queue_the_search(self, session: Session, queue: Queue) -> None:
        """It takes the place of any that still waits for an earlier Run of the same student and problem."""
        job = self.job
        earlier_runs = (
            select(Job)
            .join(Submission, Submission.number == Job.submission_number)
            .where(Job.kind == SEARCH, Job.user_id == job.user_id, Job.worker_id.is_(None))
            .where(Submission.problem == self._submission.problem, Submission.mode == "sample")
        )
        for waiting in session.scalars(earlier_runs.with_for_update(of=Job, skip_locked=True)).all():
            session.delete(waiting)
        its_own = {"submission_number": job.submission_number, "user_id": job.user_id}
        queue.add(session, Job(kind=SEARCH, priority=priorities.SEARCH, **its_own))

    def give_up(self, session: Session, queue: Queue) -> None:
        submission = session.get_one(Submission, self.job.submission_number)
        report = Report(
            problem=submission.problem,
            problem_version=self._version_id(session, submission),
            mode=cast(Mode, submission.mode),
            verdict=Verdict.GRADER_ERROR,
            summary=GAVE_UP,
            findings=[finding("grader-error", GAVE_UP)],
            timing=Timing(device="none", simulated=False, wall_ms=0),
            seed=submission.seed,
            sandbox="unknown",
            versions={},
        )
        self._store(session, queue, outcome_of(report, None))

    def _store(self, session: Session, queue: Queue, outcome: dict[str, Any]) -> None:
        job = self.job
        if job.rejudge_id:
            session.add(
                Regrade(rejudge_id=job.rejudge_id, submission_number=job.submission_number, **outcome)
            )
        else:
            session.add(Grade(submission_number=job.submission_number, **outcome))
            queue.set_status(session, job, "done", {"verdict": outcome["verdict"]})
