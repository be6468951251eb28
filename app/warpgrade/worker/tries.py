"""One try at a job: it ends with its result stored, or with the job back in the queue."""

import contextlib
import logging
import threading

from sqlalchemy.orm import Session

from warpgrade.grading.grader import Grader
from warpgrade.grading.running.run import MadeWay
from warpgrade.isolation.mishaps import BusyError
from warpgrade.queue.jobs import SEARCH, TIMING, Queue
from warpgrade.store.problems import Versions
from warpgrade.store.tables import Job
from warpgrade.worker.claim import Claim
from warpgrade.worker.health import Health
from warpgrade.worker.sharing import MAX_DEATHS, Sharing
from warpgrade.worker.slow_lane import SlowLane
from warpgrade.worker.tasks import timing
from warpgrade.worker.tasks.base import PAUSES_AFTER_A_FAILURE, PAUSES_ON_A_BUSY_HOST, Means, Task, next_pause
from warpgrade.worker.tasks.checking import Checking
from warpgrade.worker.tasks.debugging import DebuggerRun
from warpgrade.worker.tasks.grading import Grading
from warpgrade.worker.tasks.searching import Searching

log = logging.getLogger(__name__)


def _task_for(job: Job) -> Task:
    if job.kind == SEARCH:
        return Searching(job)
    if job.debugging_id:
        return DebuggerRun(job)
    return Checking(job) if job.check_id else timing.Timing(job) if job.kind == TIMING else Grading(job)


class Tries:
    def __init__(
        self, queue: Queue, grader: Grader, health: Health, slow_lane: SlowLane, sharing: Sharing
    ) -> None:
        self._queue, self._grader, self._health, self._slow_lane = queue, grader, health, slow_lane
        self._sharing, self._versions = sharing, Versions()
        self._last_chance = threading.Lock()

    def make(self, claim: Claim) -> None:
        if (job := claim.read()) is None:
            return
        # Jobs that saw two deaths together take turns, so that only the guilty one sees the third.
        with self._last_chance if job.tries == MAX_DEATHS - 1 else contextlib.nullcontext():
            if self._health.state != "ready":
                self._put_back(claim, job)
            elif job.tries >= MAX_DEATHS:
                self._give_up(claim, job)
            elif taken := claim.take(self._sharing.job_for):
                self._make_safely(claim, taken)

    def _make_safely(self, claim: Claim, job: Job) -> None:
        try:
            self._do(claim, job)
        except MadeWay:
            job.is_slow = True
            self._put_back(claim, job)
        except BusyError as error:
            log.warning("%s", error, extra={"job": job.id, "kind": job.kind})
            self._retry_or_give_up(claim, job, PAUSES_ON_A_BUSY_HOST)
        except Exception:
            log.exception("A job failed.", extra={"job": job.id, "kind": job.kind})
            if self._health.test(self._grader):
                self._retry_or_give_up(claim, job, PAUSES_AFTER_A_FAILURE)
            else:
                self._put_back(claim, job)

    def _retry_or_give_up(self, claim: Claim, job: Job, pauses: tuple[int, ...]) -> None:
        if (pause := next_pause(pauses, job)) is None:
            self._give_up(claim, job)
        else:
            self._retry(claim, job, pause)

    def _do(self, claim: Claim, job: Job) -> None:
        task = _task_for(job)
        if not claim.load(job, lambda session: task.load(session, self._versions)):
            return
        with self._slow_lane.beside(job) as must_make_way:
            task.run(Means(self._grader, claim, must_make_way))
        if not self._health.vouches_for(task.report, self._grader):
            self._put_back(claim, job)
        elif (pause := task.pause_before_retry()) is not None:
            self._retry(claim, job, pause)
        else:
            claim.finish(lambda session: task.store(session, self._queue))

    def _give_up(self, claim: Claim, job: Job) -> None:
        claim.finish(lambda session: _task_for(job).give_up(session, self._queue))

    def _retry(self, claim: Claim, job: Job, pause: float) -> None:
        job.failures += 1
        self._put_back(claim, job, pause)

    def _put_back(self, claim: Claim, job: Job, pause: float = 0) -> None:
        """`job` is as it was read, before this try was counted."""

        def change(session: Session, held: Job) -> None:
            if held.id == job.id:  # until a job is taken, its ticket can go to another
                held.tries, held.failures, held.is_slow = job.tries, job.failures, job.is_slow
            self._queue.put_back(session, held, pause)

        claim.write(change)
