"""Takes a submission. Its row, its first event and its job are committed together before it is acknowledged."""

import math
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, ForbiddenError, TooManyError, UsageError
from warpgrade.grading.grader import new_seed
from warpgrade.queue.fleet import Fleet
from warpgrade.queue.jobs import SUBMITTED, Queue
from warpgrade.queue.priorities import priority_of
from warpgrade.report import Mode
from warpgrade.service.catalogue import visible_problem
from warpgrade.service.credentials import Caller
from warpgrade.service.models import made_one_line
from warpgrade.service.records import Assigned, all_assigned, assigned_named, record_of
from warpgrade.settings import Settings
from warpgrade.store.problems import Versions
from warpgrade.store.tables import Assignment, CurrentProblem, Job, Submission, User, now

STAFF_FACTOR = 20
_MINUTE = timedelta(minutes=1)
_RETRY_WHEN_QUEUED_SECONDS = 5


@dataclass(frozen=True)
class Entry:
    problem: str
    source: bytes
    mode: Mode
    file_name: str | None = None
    assignment: str | None = None
    seed: int | None = None
    idempotency_key: str | None = None


class Intake:
    def __init__(self, settings: Settings, queue: Queue, fleet: Fleet, versions: Versions) -> None:
        self._settings, self._queue, self._fleet, self._versions = settings, queue, fleet, versions

    def submit(self, caller: Caller, entry: Entry) -> str:
        """Returns the submission's id."""
        user, token, at = caller.user, caller.token, now()  # before any wait for a lock: deadlines go by this
        if entry.seed is not None and not user.is_staff:
            raise ForbiddenError("Only staff may fix the seed.")
        with self._queue.database.writing() as session:
            # One user's requests take turns, so that no limit can be raced.
            session.execute(select(User.id).where(User.id == user.id).with_for_update(key_share=True))
            if earlier := _sent_before(session, user, entry):
                return earlier
            assigned = all_assigned(session)
            row = visible_problem(session, user, entry.problem, assigned)
            assignment = _assignment_for(session, user, row, entry, assigned, at)
            allowance = token.id if token.per_minute or token.max_queued else None
            unfinished = self._within_limits(session, caller, allowance, at)
            submission = Submission(
                id=uuid.uuid4().hex,
                user_id=user.id,
                problem=row.slug,
                problem_version_id=row.version_id,
                mode=entry.mode,
                seed=new_seed() if entry.seed is None else entry.seed,
                status="queued",
                source=entry.source,
                file_name=made_one_line(entry.file_name) if entry.file_name else None,
                assignment_id=assignment.id if assignment else None,
                allowance=allowance,
                idempotency_key=entry.idempotency_key,
                created_at=at,
            )
            session.add(submission)
            session.flush()
            self._queue.add_events(session, submission, [("queued", {})])
            item = assignment and assignment.terms.item(row.slug)
            wants_times = entry.mode == "profile" or bool(item and item.speed_points)
            requires_gpu = self._versions.get(session, row.version_id).spec.requires_gpu
            job = Job(
                kind=entry.mode,
                user_id=user.id,
                submission_number=submission.number,
                priority=priority_of(entry.mode, unfinished, token.priority),
                needs_gpu=requires_gpu or (wants_times and self._fleet.has_gpu(session)),
            )
            self._queue.add(session, job)
        return submission.id

    def _within_limits(
        self, session: Session, caller: Caller, allowance: int | None, at: datetime
    ) -> Counter[str]:
        """Returns the user's unfinished submissions, by mode. A token with limits of its own is counted apart."""
        factor = STAFF_FACTOR if caller.user.is_staff else 1
        per_minute = caller.token.per_minute or factor * self._settings.submissions_per_minute
        max_queued = caller.token.max_queued or factor * self._settings.max_queued
        mine = (Submission.user_id == caller.user.id) & Submission.allowance.is_not_distinct_from(allowance)
        recent = select(Submission.created_at).where(mine, Submission.created_at > at - _MINUTE)
        if oldest := session.scalar(
            recent.order_by(Submission.created_at.desc()).offset(per_minute - 1).limit(1)
        ):
            seconds = max(1, math.ceil((oldest + _MINUTE - at).total_seconds()))
            raise TooManyError(
                f"The limit is {per_minute} submissions a minute. Try again in {seconds} s.", seconds
            )
        jobs = (
            select(Job.kind, Submission.allowance, func.count())
            .join(Submission, Submission.number == Job.submission_number)
            .where(SUBMITTED, Job.user_id == caller.user.id)
            .group_by(Job.kind, Submission.allowance)
        )
        unfinished, counted = Counter[str](), 0
        for mode, its_allowance, count in session.execute(jobs):
            unfinished[mode] += count
            counted += count * (its_allowance == allowance)
        if counted >= max_queued:
            message = (
                f"You have {counted} submissions waiting, which is the limit. Try again when one is graded."
            )
            raise TooManyError(message, _RETRY_WHEN_QUEUED_SECONDS)
        return unfinished


def _sent_before(session: Session, user: User, entry: Entry) -> str | None:
    if entry.idempotency_key is None:
        return None
    same_key = (Submission.idempotency_key == entry.idempotency_key) & (Submission.user_id == user.id)
    if (earlier := session.scalar(select(Submission).where(same_key))) is None:
        return None
    assignment = earlier.assignment_id and session.get_one(Assignment, earlier.assignment_id).slug
    if (
        (earlier.problem, earlier.mode, earlier.source) != (entry.problem, entry.mode, entry.source)
        or entry.seed not in (None, earlier.seed)
        or (entry.mode == "full" and entry.assignment not in (None, assignment))
    ):
        raise ConflictError("That Idempotency-Key was used for a different submission.")
    return earlier.id


def _assignment_for(
    session: Session, user: User, row: CurrentProblem, entry: Entry, assigned: list[Assigned], at: datetime
) -> Assigned | None:
    """The assignment that the submission counts for, or None for practice."""
    holders = [one for one in assigned if one.terms.item(row.slug) and one.terms.has_opened(at)]
    if entry.assignment is not None:
        holders = [assigned_named(session, user, entry.assignment)]
        if not holders[0].terms.item(row.slug):
            raise UsageError(f"The assignment {entry.assignment} does not hold the problem {row.slug}.")
    if entry.mode != "full" or (user.is_staff and entry.assignment is None):
        return None
    records = [(one, record_of(session, one, user)) for one in holders]
    open_now = [(one, record) for one, record in records if record.standing.is_open(at)]
    if len(open_now) > 1:
        names = " and ".join(one.slug for one, _ in open_now)
        raise UsageError(
            f"The open assignments {names} both hold this problem. Say which, with `assignment`."
        )
    if not open_now:
        if row.practice and entry.assignment is None:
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
    session.get(
        Assignment, chosen.id, with_for_update={"read": True, "key_share": True}
    )  # so it is not deleted
    return chosen
