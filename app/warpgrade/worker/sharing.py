"""Shares the workers between courses.

The engine delivers offers in one order for all courses, so one course's deadline would keep every other waiting. An
offer is therefore only a turn. The worker gives it to the best job of the course that holds the fewest slots, and the
job that the offer was made for gets that one's offers in exchange.
"""

import itertools

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.queue import priorities
from warpgrade.queue.jobs import IS_IN_LINE, Queue
from warpgrade.store.tables import Course, Job
from warpgrade.worker.slow_lane import SlowLane

MAX_DEATHS = 3
_TRUSTED_TRIES = MAX_DEATHS - 2  # a job that may have killed more workers is taken only under its own offer
_CHOOSING_LOCK = select(func.pg_advisory_xact_lock(0x77677368))
_RUNNING = select(Job.course_id, func.count()).where(Job.worker_id.is_not(None)).group_by(Job.course_id)


class Sharing:
    def __init__(self, queue: Queue, has_gpu: bool, slow_lane: SlowLane) -> None:
        self._queue, self._slow_lane = queue, slow_lane
        self._turns, self._last_turn = itertools.count(1), dict[int, int]()
        self._is_eligible = IS_IN_LINE & (Job.tries <= _TRUSTED_TRIES) & Job.needs_gpu.in_({False, has_gpu})
        head = (
            select(Job.id).where(Job.course_id == Course.id, self._is_eligible).order_by(Job.priority, Job.id)
        )
        heads = select(head.limit(1).correlate(Course).scalar_subquery()).select_from(Course)
        self._heads = select(Job.id, Job.course_id, Job.is_slow, Job.priority).where(Job.id.in_(heads))

    def job_for(self, session: Session, offered: Job) -> Job:
        """The job that now carries the offered one's ticket. The caller holds the lock on that, and gets this one's."""
        job = self._deserving(session, offered) if offered.tries <= _TRUSTED_TRIES else offered
        if job is not offered:
            its_offers = job.ticket, job.offered_to
            job.ticket, job.offered_to = offered.ticket, offered.offered_to
            offered.ticket, offered.offered_to = its_offers
            if offered.ticket is None or job.needs_gpu != offered.needs_gpu:  # they went to other crews
                offered.ticket = None
                self._queue.add(session, offered)
        self._last_turn[job.course_id] = next(self._turns)
        return job

    def _deserving(self, session: Session, offered: Job) -> Job:
        heads = session.execute(self._heads).all()
        if len(heads) > 1:
            self._queue.database.lock(session, _CHOOSING_LOCK)  # or two free slots would go to one course
            running, is_lane_full = dict(session.execute(_RUNNING).all()), self._slow_lane.is_full
            heads = sorted(
                heads,
                key=lambda one: (
                    one.priority == priorities.SEARCH,  # these two would only make way again
                    one.is_slow and is_lane_full,
                    running.get(one.course_id, 0),
                    self._last_turn.get(one.course_id, 0),
                    one.priority,
                    one.id,
                ),
            )
        if not heads or heads[0].id == offered.id:
            return offered
        # Another slot may be taking the head at this moment.
        in_order = (
            select(Job)
            .where(Job.course_id == heads[0].course_id, self._is_eligible)
            .order_by(Job.priority, Job.id)
        )
        return session.scalar(in_order.limit(1).with_for_update(skip_locked=True)) or offered
