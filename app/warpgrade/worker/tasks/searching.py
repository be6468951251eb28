"""Looking for a wrong kernel's mistake, after its grade. What is found goes into the stored report."""

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from warpgrade.grading.running.run import MadeWay
from warpgrade.queue.jobs import Queue
from warpgrade.report import Report
from warpgrade.store.problems import Versions
from warpgrade.store.tables import IS_LATEST_GRADE, Grade, Submission
from warpgrade.worker.tasks.base import Means, Task
from warpgrade.worker.tasks.grading import WITH_SOURCE, mistake_of


class Searching(Task):
    def _latest_grade(self, session: Session) -> Grade:
        latest = (
            select(Grade).options(undefer(Grade.report)).select_from(Submission).join(Grade, IS_LATEST_GRADE)
        )
        return session.scalars(latest.where(Submission.number == self.job.submission_number)).one()

    def load(self, session: Session, versions: Versions) -> None:
        self._submission = session.scalars(WITH_SOURCE, {"number": self.job.submission_number}).one()
        grade = self._latest_grade(session)
        self._grade_id, self._found = grade.id, Report.model_validate(grade.report)
        self._problem = versions.get(session, grade.problem_version_id)

    def run(self, means: Means) -> None:
        def on_tick() -> None:
            if means.must_make_way():
                raise MadeWay

        self._found = means.grader.search(self._submission.source, self._problem, self._found, on_tick)

    def store(self, session: Session, queue: Queue) -> None:
        grade = session.get_one(Grade, self._grade_id)
        grade.report, grade.mistake = self._found.model_dump(mode="json"), mistake_of(self._found)
        if grade is self._latest_grade(session):
            session.get_one(Submission, grade.submission_number).mistake = grade.mistake

    def give_up(self, session: Session, queue: Queue) -> None:
        """The grade's own report stands."""
