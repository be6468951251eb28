"""Takes a submission. Its row, its first event and its job are committed together before it is acknowledged."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, ForbiddenError, UsageError
from warpgrade.grading.grader import new_seed
from warpgrade.grading.reading.joining import may_be_joined
from warpgrade.grading.reading.keeping import kept_of
from warpgrade.grading.reading.packing import ZIP_SIGNATURE
from warpgrade.queue.fleet import Fleet
from warpgrade.queue.following import place_of
from warpgrade.queue.jobs import Queue
from warpgrade.queue.priorities import priority_of
from warpgrade.report import Mode
from warpgrade.service.course.records import Assigned, all_assigned, assigned_named, record_of
from warpgrade.service.identity.caller import Caller
from warpgrade.service.models import made_one_line
from warpgrade.service.problems.catalogue import visible_problem
from warpgrade.service.submissions.limits import allowance_of, within_limits
from warpgrade.service.submissions.reading import SubmissionDetail, detail_of
from warpgrade.service.submissions.stakes import Stakes, require_stakes
from warpgrade.settings import Settings
from warpgrade.store.problems import Versions, current_problem
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Assignment, CurrentProblem, Event, Job, Submission, User, now

_ALWAYS_KEPT_BYTES = 16 * 1024  # spares the usual submission a query for its problem's limit
# Building a statement costs more than running it, so those that every submission needs are built once.
_ASSIGNMENT = (
    select(Assignment.id).where(Assignment.id == bindparam("id")).with_for_update(read=True, key_share=True)
)
_BY_KEY = select(Submission).where(
    Submission.idempotency_key == bindparam("key"), Submission.user_id == bindparam("user_id")
)
_NEW_SUBMISSION = insert(Submission).returning(Submission.number)
_FIRST_EVENT = insert(Event).values(number=1, kind="queued")


@dataclass(frozen=True)
class Arrival:
    problem: str
    source: bytes
    mode: Mode
    file_name: str | None = None
    assignment: str | None = None
    seed: int | None = None
    idempotency_key: str | None = None


class Intake:
    def __init__(
        self, settings: Settings, database: CourseDatabase, queue: Queue, fleet: Fleet, versions: Versions
    ) -> None:
        self._settings, self._queue, self._fleet, self._versions = settings, queue, fleet, versions
        self._database = database

    def submit(self, caller: Caller, arrival: Arrival) -> SubmissionDetail:
        return self._take(caller, arrival, _sent_before)[0]

    def submit_once(
        self, caller: Caller, arrival: Arrival, stated: Stakes | None
    ) -> tuple[SubmissionDetail, bool]:
        """For a page: the same code again is the same submission. Also tells whether it is a new one.

        `stated` is what the page said that the submission would count for.
        """
        return self._take(caller, arrival, _same_code, stated)

    def _take(
        self,
        caller: Caller,
        arrival: Arrival,
        find_earlier: Callable[[Session, User, Arrival], str | None],
        stated: Stakes | None = None,
    ) -> tuple[SubmissionDetail, bool]:
        user, at = caller.user, now()  # before any wait for a lock: deadlines go by this
        if arrival.seed is not None and not user.is_staff:
            raise ForbiddenError("Only staff may fix the seed.")
        arrival = self._as_kept(arrival)
        with self._database.writing() as session:
            self._database.lock_user(session, user.id)
            if earlier := find_earlier(session, user, arrival):
                return detail_of(session, user, earlier), False
            assigned = all_assigned(session)
            row = visible_problem(session, user, arrival.problem, assigned, at)
            if stated:
                require_stakes(session, user, row, stated, assigned, at)
            if assignment := _assignment_for(session, user, row, arrival, assigned, at):
                self._database.lock(session, _ASSIGNMENT, id=assignment.id)  # so it is not deleted
            return self._store(session, caller, arrival, row, assignment, at), True

    def _as_kept(self, arrival: Arrival) -> Arrival:
        """Before any lock is taken, since a large notebook takes a while to read."""
        is_several = arrival.source.startswith(ZIP_SIGNATURE) or may_be_joined(arrival.source)
        if len(arrival.source) <= _ALWAYS_KEPT_BYTES and not is_several:
            return arrival
        with self._database.reading() as session:
            if (row := current_problem(session, arrival.problem)) is None:
                return arrival  # it will be refused
            limits = self._versions.get(session, row.version_id).spec.limits
        return replace(arrival, source=kept_of(arrival.source, limits.source_kib))

    def _store(
        self,
        session: Session,
        caller: Caller,
        arrival: Arrival,
        row: CurrentProblem,
        assignment: Assigned | None,
        at: datetime,
    ) -> SubmissionDetail:
        user, token = caller.user, caller.token
        unfinished = within_limits(session, self._settings, caller, at)
        shown: dict[str, Any] = {
            "id": uuid.uuid4().hex,
            "problem": row.slug,
            "mode": arrival.mode,
            "status": "queued",
            "file_name": made_one_line(arrival.file_name) if arrival.file_name else None,
            "created_at": at,
        }
        stored = {
            "course_id": user.course_id,
            "user_id": user.id,
            "problem_version_id": row.version_id,
            "seed": new_seed() if arrival.seed is None else arrival.seed,
            "source": arrival.source,
            "assignment_id": assignment.id if assignment else None,
            "allowance": allowance_of(token),
            "idempotency_key": arrival.idempotency_key,
        }
        number = session.connection().execute(_NEW_SUBMISSION, shown | stored).scalar_one()
        session.connection().execute(_FIRST_EVENT, {"submission_number": number, "data": {}})
        item = assignment and assignment.terms.item(row.slug)
        wants_times = arrival.mode == "profile" or bool(item and item.speed_points)
        requires_gpu = self._versions.get(session, row.version_id).spec.requires_gpu
        job = Job(
            kind=arrival.mode,
            user_id=user.id,
            submission_number=number,
            priority=priority_of(arrival.mode, unfinished, token.priority),
            needs_gpu=requires_gpu or (wants_times and self._fleet.has_gpu(session)),
        )
        self._queue.add(session, job)
        session.flush()
        return SubmissionDetail(
            **shown,
            user=user.name,
            assignment=assignment.slug if assignment else None,
            verdict=None,
            report=None,
            place=place_of(session, job),
            needs_gpu=job.needs_gpu,
        )


def _sent_before(session: Session, user: User, arrival: Arrival) -> str | None:
    if arrival.idempotency_key is None:
        return None
    if (earlier := session.scalar(_BY_KEY, {"key": arrival.idempotency_key, "user_id": user.id})) is None:
        return None
    assignment = earlier.assignment_id and session.get_one(Assignment, earlier.assignment_id).slug
    if (
        (earlier.problem, earlier.mode, earlier.source) != (arrival.problem, arrival.mode, arrival.source)
        or arrival.seed not in (None, earlier.seed)
        or (arrival.mode == "full" and arrival.assignment not in (None, assignment))
    ):
        raise ConflictError("That Idempotency-Key was used for a different submission.")
    return earlier.id


def _same_code(session: Session, user: User, arrival: Arrival) -> str | None:
    """An earlier submission of this code that is still being graded, or that holds an attempt."""
    query = select(Submission.id, Submission.status, Submission.assignment_id).where(
        Submission.user_id == user.id,
        Submission.problem + "" == arrival.problem,  # the expression keeps the planner on the user's index
        Submission.mode == arrival.mode,
        Submission.source == arrival.source,
    )
    if not (same := session.execute(query).all()):
        return None
    assigned = next((one for one in all_assigned(session) if one.slug == arrival.assignment), None)
    if assigned is None:
        return next((one.id for one in same if one.status != "done" and not one.assignment_id), None)
    effects = record_of(session, assigned, user).effects(arrival.problem)
    held = [id for id, effect in effects.items() if effect in ("counts", "outdone", "overridden", "pending")]
    # Where the last attempt counts, earlier code must be able to become the last again.
    candidates = held[-1:] if assigned.terms.counts == "last" else held
    return next((one.id for one in same if one.id in candidates), None)


def _assignment_for(
    session: Session,
    user: User,
    row: CurrentProblem,
    arrival: Arrival,
    assigned: list[Assigned],
    at: datetime,
) -> Assigned | None:
    """The assignment that the submission counts for, or None for practice."""
    holders = [one for one in assigned if one.terms.item(row.slug) and one.terms.has_opened(at)]
    if arrival.assignment is not None:
        holders = [assigned_named(session, user, arrival.assignment)]
        if not holders[0].terms.item(row.slug):
            raise UsageError(f"The assignment {arrival.assignment} does not hold the problem {row.slug}.")
    if arrival.mode != "full" or (user.is_staff and arrival.assignment is None):
        return None
    records = [
        (one, record_of(session, one, user, with_attempts=bool(one.terms.max_attempts))) for one in holders
    ]
    open_now = [(one, record) for one, record in records if record.standing.is_open(at)]
    if len(open_now) > 1:
        names = " and ".join(one.slug for one, _ in open_now)
        raise UsageError(
            f"The open assignments {names} both hold this problem. Say which, with `assignment`."
        )
    if not open_now:
        if row.practice and arrival.assignment is None:
            return None
        last, record = records[-1]
        state = (
            f"closed on {last.terms.local(record.standing.closes_at)}"
            if last.terms.has_opened(at)
            else "is not open"
        )
        raise ForbiddenError(f"The assignment {last.slug} {state}. You can still run the example.")
    chosen, record = open_now[0]
    item = chosen.terms.item(row.slug)
    assert item
    if (mark := record.mark(item)).attempts_left == 0:
        waiting = f" {mark.pending} of them are still being graded." if mark.pending else ""
        raise ForbiddenError(
            f"You have used all {record.standing.max_attempts} attempts at this problem.{waiting}"
        )
    return chosen
