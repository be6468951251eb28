"""Runs of the debugger on a submission. Each is a job for a worker, and is no attempt."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from warpgrade.debug_text import typed_request
from warpgrade.errors import ConflictError, NotFoundError, TooManyError
from warpgrade.problems.folder import Problem
from warpgrade.problems.hidden import visible_part
from warpgrade.problems.own_cases import at_one_case
from warpgrade.problems.spec import ProblemSpec
from warpgrade.queue import priorities
from warpgrade.queue.jobs import Queue
from warpgrade.service.problems.catalogue import visible_problem
from warpgrade.store.database import Database
from warpgrade.store.problems import Versions
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import IS_LATEST_GRADE, Debugging, Grade, Job, Submission, User, now

PER_MINUTE = 12
SWEEP_SECONDS = 60
KEPT_FOR = timedelta(hours=1)
KEPT_FOR_A_USER, KEPT_IN_ALL = 4, 400
_MOST_RUNNING = 2  # of one user's
_MINUTE = timedelta(minutes=1)
_EXPIRE = update(Debugging).values(status="expired", result=None)
_NEWEST_FIRST = Debugging.created_at.desc()


@dataclass(frozen=True)
class Subject:
    """What a submission can be debugged at."""

    spec: ProblemSpec  # without its hidden cases
    shapes: dict[str, dict[str, int]]  # by case


def sweep(database: Database) -> None:
    old = select(Debugging.id).where(Debugging.created_at < now() - KEPT_FOR)
    surplus = (
        select(Debugging.id).where(Debugging.status == "done").order_by(_NEWEST_FIRST).offset(KEPT_IN_ALL)
    )
    with database.reading() as session:
        if not (session.scalar(old.limit(1)) or session.scalar(surplus.limit(1))):
            return
    with database.writing() as session:
        gone = session.scalars(old).all()
        session.execute(delete(Job).where(Job.debugging_id.in_(gone)))
        session.execute(delete(Debugging).where(Debugging.id.in_(gone)))
        session.execute(_EXPIRE.where(Debugging.id.in_(session.scalars(surplus).all())))


class Debuggings:
    def __init__(self, database: CourseDatabase, queue: Queue, versions: Versions) -> None:
        self._database, self._queue, self._versions = database, queue, versions

    def _submission(self, session: Session, viewer: User, submission_id: str) -> tuple[Submission, Problem]:
        """With the version of its problem on which it was last graded."""
        query = select(Submission, Grade.problem_version_id).outerjoin(Grade, IS_LATEST_GRADE)
        row = session.execute(query.where(Submission.id == submission_id)).first()
        if row is None or not (viewer.is_staff or row[0].user_id == viewer.id):
            raise NotFoundError("There is no such submission.")
        visible_problem(session, viewer, row[0].problem)
        return row[0], self._versions.get(session, row[1] or row[0].problem_version_id)

    def subject(self, viewer: User, submission_id: str) -> Subject:
        with self._database.reading() as session:
            submission, problem = self._submission(session, viewer, submission_id)
        spec = visible_part(problem).spec
        return Subject(spec, {case.name: spec.case(case, submission.seed).shape for case in spec.cases})

    def start(self, viewer: User, submission_id: str, typed: Mapping[str, str]) -> str:
        """Returns the run's id. The same request again is the same run, while that is kept."""
        typed = {name: text.strip() for name, text in typed.items() if text.strip()}
        request = typed_request(**typed)
        with self._database.writing() as session:
            self._database.lock_user(session, viewer.id)
            submission, problem = self._submission(session, viewer, submission_id)
            at_one_case(problem, request, submission.seed)
            own = session.scalars(
                select(Debugging)
                .where(Debugging.user_id == viewer.id)
                .order_by(_NEWEST_FIRST)
                .limit(PER_MINUTE)
            ).all()
            for row in own:
                is_alike = (row.submission_number, row.problem_version_id, row.typed) == (
                    submission.number,
                    problem.version,
                    typed,
                )
                if is_alike and row.status in ("waiting", "done"):
                    return row.id
            if (
                len(own) == PER_MINUTE
                and (seconds := math.ceil((own[-1].created_at + _MINUTE - now()).total_seconds())) > 0
            ):
                raise TooManyError(
                    f"The limit is {PER_MINUTE} runs of the debugger a minute. Try again in {seconds} s.",
                    seconds,
                )
            self._make_room(session, viewer)
            shared = {"user_id": viewer.id, "submission_number": submission.number}
            row = Debugging(
                id=uuid.uuid4().hex,
                problem_version_id=problem.version,
                typed=typed,
                status="waiting",
                **shared,
            )
            session.add(row)
            session.flush()
            self._queue.add(
                session, Job(kind="debug", debugging_id=row.id, priority=priorities.DEBUG, **shared)
            )
            return row.id

    def _make_room(self, session: Session, viewer: User) -> None:
        """A new run takes the place of the user's that have not begun, and of their oldest results."""
        jobs = session.scalars(
            select(Job).where(Job.kind == "debug", Job.user_id == viewer.id).with_for_update()
        ).all()
        if sum(bool(job.worker_id) for job in jobs) >= _MOST_RUNNING:
            raise TooManyError(
                f"{_MOST_RUNNING} runs of yours are under way. Try again when one has ended.", 5
            )
        done = select(Debugging.id).where(Debugging.user_id == viewer.id, Debugging.status == "done")
        replaced = list(session.scalars(done.order_by(_NEWEST_FIRST).offset(KEPT_FOR_A_USER - 1)))
        for job in (job for job in jobs if not job.worker_id):
            replaced.append(str(job.debugging_id))
            session.delete(job)
        session.execute(_EXPIRE.where(Debugging.id.in_(replaced)))

    def _find(
        self, session: Session, viewer: User, submission_id: str, debugging_id: str
    ) -> Debugging | None:
        submission, _ = self._submission(session, viewer, submission_id)
        row = session.get(Debugging, debugging_id)
        return row if row and row.submission_number == submission.number else None

    def find(self, viewer: User, submission_id: str, debugging_id: str) -> Debugging | None:
        """Whoever may see the submission may see its runs, so a student can send staff the address."""
        with self._database.reading() as session:
            return self._find(session, viewer, submission_id, debugging_id)

    def result(self, viewer: User, submission_id: str, debugging_id: str) -> bytes | None:
        """JSON, in gzip. None while it waits or runs."""
        with self._database.reading() as session:
            row = self._find(session, viewer, submission_id, debugging_id)
            if row is None or row.status == "expired":
                raise NotFoundError(
                    "This run of the debugger is no longer kept. Reload the page to run it again."
                )
            if row.status == "refused":
                raise ConflictError(row.refusal)
            return row.result if row.status == "done" else None
