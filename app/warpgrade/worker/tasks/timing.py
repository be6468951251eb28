"""Timing a right file that has points for speed, and was graded when no fair time could be taken."""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.grading.running.run import Request
from warpgrade.queue import priorities
from warpgrade.queue.jobs import TIMING, Queue
from warpgrade.report import Report, Verdict
from warpgrade.store.database import Database
from warpgrade.store.problems import Versions
from warpgrade.store.tables import AWAITS_TIME, IS_LATEST_GRADE, Assignment, Course, Grade, Job, Submission
from warpgrade.worker.tasks.base import PAUSES_ON_A_BUSY_HOST, Means, Task, next_pause
from warpgrade.worker.tasks.grading import WITH_SOURCE, log_graded, outcome_of

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 3600


def queue_untimed(database: Database) -> None:
    """Whatever left them untimed: no GPU at the time, a disturbance, a rejudge, or a change of terms."""
    has_job = select(Job.id).where(Job.submission_number == Submission.number, Job.kind == TIMING).exists()
    untimed = select(Submission.number, Submission.user_id, Submission.course_id).join(Grade, IS_LATEST_GRADE)
    with database.reading() as session:
        found = [
            row
            for number, terms in session.execute(
                select(Assignment.id, Assignment.terms).join(Course).where(Course.archived_at.is_(None))
            ).all()
            if (timed := [item["problem"] for item in terms["problems"] if item.get("speed_points")])
            for row in session.execute(
                untimed.where(Submission.assignment_id == number, Submission.problem.in_(timed))
                .where(AWAITS_TIME, ~has_job)
                .order_by(Submission.number)
            )
        ]
    if found:
        shared = {"kind": TIMING, "priority": priorities.TIMING, "needs_gpu": True}
        with database.writing() as session:
            session.add_all(
                Job(**shared, submission_number=number, user_id=user, course_id=course)
                for number, user, course in found
            )


class Timing(Task):
    """It never changes the verdict, on which the student has relied."""

    def _untimed_grade(self, session: Session) -> Grade | None:
        latest = select(Grade).select_from(Submission).join(Grade, IS_LATEST_GRADE)
        return session.scalar(latest.where(Submission.number == self.job.submission_number, AWAITS_TIME))

    def load(self, session: Session, versions: Versions) -> None:
        self._submission = session.scalars(WITH_SOURCE, {"number": self.job.submission_number}).one()
        grade = self._untimed_grade(session)
        self._problem = grade and versions.get(session, grade.problem_version_id)

    def run(self, means: Means) -> None:
        if self._problem:
            request = Request(self._problem, "full", self._submission.seed, None)
            self.report = means.grader.grade_request(self._submission.source, request, means.must_make_way)
            log_graded(self._submission, TIMING, self.report)

    def pause_before_retry(self) -> float | None:
        if self.report and _is_inconclusive(self.report):
            return next_pause(PAUSES_ON_A_BUSY_HOST, self.job) or _LONGEST_PAUSE_SECONDS
        return None

    def store(self, session: Session, queue: Queue) -> None:
        grade = self._untimed_grade(session)
        if not (
            grade and self._problem and self.report and grade.problem_version_id == self._problem.version
        ):
            return  # a rejudge has overtaken it
        if self.report.passed:
            session.add(
                Grade(submission_number=grade.submission_number, **outcome_of(self.report, self._problem))
            )
        else:
            self.give_up(session, queue)

    def give_up(self, session: Session, queue: Queue) -> None:
        if grade := self._untimed_grade(session):
            grade.speed, grade.timed_version_id = None, grade.problem_version_id
            submission = session.get_one(Submission, grade.submission_number)
            log.warning("A right file failed when it was timed.", extra={"submission": submission.id})


def _is_inconclusive(report: Report) -> bool:
    is_unfair = report.passed and (report.timing.disturbed or report.timing.simulated)
    return is_unfair or report.verdict is Verdict.GRADER_ERROR
