"""The kinds of job: what each reads, does and stores."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, undefer

from warpgrade import scoring
from warpgrade.authoring.findings import CheckReport, error
from warpgrade.grading.findings.codes import finding
from warpgrade.grading.grader import Grader
from warpgrade.grading.running.run import Request
from warpgrade.problems.folder import Problem
from warpgrade.queue.jobs import Queue
from warpgrade.report import CaseResult, Mode, Report, Timing, Verdict
from warpgrade.store.problems import Versions, publish_checked
from warpgrade.store.tables import CurrentProblem, Grade, Job, ProblemCheck, Regrade, Rejudge, Submission, now
from warpgrade.worker.claim import Claim

log = logging.getLogger(__name__)

_GAVE_UP = "The grader failed on this several times; its log has the cause."
_SUBMISSION = (
    select(Submission).options(undefer(Submission.source)).where(Submission.number == bindparam("number"))
)


class Task(Protocol):
    def run(self, grader: Grader, claim: Claim, has_backlog: Callable[[], bool] | None) -> Verdict | None:
        """Keeps its result for `store`."""

    def store(self, session: Session, queue: Queue, job: Job) -> None:
        """Without a result, stores that the grader gave up."""


def load(session: Session, versions: Versions, job: Job) -> Task:
    if job.check_id:
        check = session.get_one(ProblemCheck, job.check_id)
        return _Check(check.slug, check.files)
    submission = session.scalars(_SUBMISSION, {"number": job.submission_number}).one()
    owner = session.get_one(Rejudge, job.rejudge_id) if job.rejudge_id else submission
    problem = versions.get(session, owner.problem_version_id)
    return _Grading(submission, problem, is_watched=not job.rejudge_id, needs_time=job.needs_gpu)


def outcome_of(report: Report, problem: Problem) -> dict[str, Any]:
    """The columns of `tables.Outcome`."""
    return {
        "problem_version_id": problem.version,
        "verdict": report.verdict.value,
        "mistake": next((item.code for item in report.findings if item.severity == "error"), None),
        "share_groups": scoring.share(report, problem.spec, "groups"),
        "share_example": scoring.share(report, problem.spec, "example"),
        "device": report.timing.device,
        "speed": scoring.speed_vs(report, "reference"),
        "report": report.model_dump(mode="json"),
    }


@dataclass
class _Grading:
    submission: Submission
    problem: Problem
    is_watched: bool
    needs_time: bool
    report: Report | None = None

    def run(self, grader: Grader, claim: Claim, has_backlog: Callable[[], bool] | None) -> Verdict:
        def on_case(case: CaseResult) -> None:
            claim.tell("case", case.model_dump(mode="json"))

        submission = self.submission
        request = Request(
            self.problem, cast(Mode, submission.mode), submission.seed, on_case if self.is_watched else None
        )
        self.report = grader.grade_request(submission.source, request, has_backlog)
        # A disturbed time may cost points, through no fault of the file.
        if self.needs_time and self.report.timing.disturbed:
            again = grader.grade_request(
                submission.source, dataclasses.replace(request, on_case=None), has_backlog
            )
            self.report = again if again.passed else self.report
        fields = {
            "submission": submission.id,
            "problem": self.problem.slug,
            "mode": submission.mode if self.is_watched else "rejudge",
            "verdict": self.report.verdict,
            "wall_ms": self.report.timing.wall_ms,
            "since_ack_ms": round(1000 * (now() - submission.created_at).total_seconds()),
        }
        log.info("Graded.", extra=fields)
        return self.report.verdict

    def store(self, session: Session, queue: Queue, job: Job) -> None:
        outcome = outcome_of(self.report or self._failure(), self.problem)
        if job.rejudge_id:
            session.add(
                Regrade(rejudge_id=job.rejudge_id, submission_number=job.submission_number, **outcome)
            )
        else:
            session.add(Grade(submission_number=job.submission_number, **outcome))
            queue.set_status(session, job, "done", {"verdict": outcome["verdict"]})

    def _failure(self) -> Report:
        return Report(
            problem=self.problem.slug,
            problem_version=self.problem.version,
            mode=cast(Mode, self.submission.mode),
            verdict=Verdict.GRADER_ERROR,
            summary=_GAVE_UP,
            findings=[finding("grader-error", _GAVE_UP)],
            timing=Timing(device="none", simulated=False, wall_ms=0),
            seed=self.submission.seed,
            sandbox="unknown",
            versions={},
        )


class _CancelledError(Exception):
    pass


@dataclass
class _Check:
    slug: str
    files: dict[str, str]
    report: CheckReport | None = None

    def run(self, grader: Grader, claim: Claim, has_backlog: Callable[[], bool] | None) -> None:
        from warpgrade.authoring.check import check_problem

        def on_progress(text: str) -> None:
            if claim.is_lost:
                raise _CancelledError
            claim.tell("progress", {"text": text})

        with contextlib.suppress(_CancelledError):
            self.report = check_problem(self.slug, self.files, grader, on_progress=on_progress)

    def store(self, session: Session, queue: Queue, job: Job) -> None:
        report = self.report or CheckReport(slug=self.slug, faults=[error(None, _GAVE_UP)], device="none")
        check = session.get_one(ProblemCheck, job.check_id)
        check.status, check.progress, check.check = "done", "", report.model_dump(mode="json")
        overtaking = select(ProblemCheck.id).where(
            ProblemCheck.slug == check.slug,
            ProblemCheck.created_at > check.created_at,
            ProblemCheck.version_id.is_not(None),
        )
        if report.passed and check.publishes:
            session.get(CurrentProblem, check.slug, with_for_update=True)
            if not session.scalar(overtaking.limit(1)):  # a slow check must not undo a later push
                publish_checked(session, check)
