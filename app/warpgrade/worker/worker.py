"""Takes jobs from the queue and does them, until it is told to drain."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.errors import SandboxError
from warpgrade.grading.grader import Grader
from warpgrade.grading.running.run import MadeWay
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.queue import priorities
from warpgrade.queue.engine import Consumer
from warpgrade.queue.jobs import NEW_JOBS, Queue
from warpgrade.queue.routine import Routine
from warpgrade.report import Verdict
from warpgrade.settings import Settings
from warpgrade.store import tables
from warpgrade.store.database import OUTAGES
from warpgrade.store.problems import Versions
from warpgrade.store.tables import Job, now
from warpgrade.worker import tasks
from warpgrade.worker.claim import Claim
from warpgrade.worker.gate import Gate
from warpgrade.worker.health import Health

log = logging.getLogger(__name__)

MAX_TRIES = 3
DRAIN_SECONDS = 60
_DEPLOYMENT_LABEL, _WORKER_LABEL = "warpgrade.deployment", "warpgrade.worker"
_NICE = 10  # taking a submission must not wait behind grading one
_SWEEP_SECONDS = 30
_BACKLOG_SECONDS = 1.0


def niceness(settings: Settings) -> int:
    return _NICE if settings.nice is None else settings.nice


class Worker:
    """Returns once it has graded a right solution. Raises SandboxError if it cannot."""

    def __init__(
        self, settings: Settings, queue: Queue, make_grader: Callable[[Settings], Grader] = Grader
    ) -> None:
        self._queue, self._database, self._versions = queue, queue.database, Versions()
        self.health = Health(self._database, self._set_intake)
        self.in_hand: set[str] = set()
        self._gate, self._abandoned = Gate(), threading.Event()
        self._consumer: Consumer | None = None
        self._backlog = (0.0, False)
        self._deployment = f"{_DEPLOYMENT_LABEL}={self._database.secret('deployment')}"
        labels = [*settings.docker_labels, self._deployment, f"{_WORKER_LABEL}={self.health.id}"]
        with contextlib.ExitStack() as stack:

            def repeat(name: str, chore: Callable[[], object], seconds: float) -> None:
                stack.callback(Routine(name, chore, seconds).close)

            self.health.beat()
            stack.callback(self._sign_out)
            repeat("heartbeat", self.health.beat, min(2, settings.worker_timeout_seconds / 5))
            own = {"docker_labels": labels, "nice": niceness(settings)}
            self.grader = stack.enter_context(make_grader(settings.model_copy(update=own)))
            self.health.describe(self.grader)
            self.sweep()
            self.grader.warm_up()
            if not self.health.test(self.grader):
                raise SandboxError(f"The self-test failed. {self.health.detail}")
            self._background = stack.enter_context(ThreadPoolExecutor(1, "warpgrade-progress"))
            self._consumer = Consumer(
                self._database, self.health.id, bool(self.grader.machine.gpus), self._run
            )
            stack.callback(self._consumer.close)
            self._database.signals.listen(self._on_signal)
            repeat("self-test", lambda: self.health.test_if_due(self.grader), 1)
            repeat("sweep", self.sweep, _SWEEP_SECONDS)
            self.health.beat()
            self._started = stack.pop_all()

    def open(self) -> None:
        self._set_intake()

    def stop_taking(self) -> None:
        self.health.become("draining")

    def close(self) -> None:
        """Finishes the jobs in hand. Any that outlast the wait are left to another worker."""
        self.stop_taking()
        deadline = time.monotonic() + DRAIN_SECONDS
        while self.in_hand and time.monotonic() < deadline:
            time.sleep(0.05)
        self._abandoned.set()
        self._started.close()

    def sweep(self) -> None:
        """Removes the containers of this deployment's workers that are gone."""
        if isinstance(launcher := self.grader.machine.launcher, DockerLauncher):
            containers = launcher.labelled(self._deployment)
            with self._database.reading() as session:
                alive = set(session.scalars(select(tables.Worker.id))) | {self.health.id}
            for container, labels in containers.items():
                if labels.get(_WORKER_LABEL) not in alive:
                    log.warning("An orphaned container was removed.", extra={"container": container[:12]})
                    launcher.remove(container)

    def _sign_out(self) -> None:
        with contextlib.suppress(*OUTAGES):
            self.health.sign_out()

    def _set_intake(self) -> None:
        if self._consumer:
            self._consumer.take(self.grader.slots if self.health.state == "ready" else 0)

    def _on_signal(self, topic: str) -> None:
        if topic == NEW_JOBS and self._consumer and len(self.in_hand) <= self.grader.slots:
            self._consumer.wake()

    def _has_backlog(self) -> bool:
        """Whether a quick grade has been waiting for a slot."""
        if time.monotonic() - self._backlog[0] > _BACKLOG_SECONDS / 4:
            waiting = select(Job.id).where(
                Job.priority < priorities.CHECK,
                Job.worker_id.is_(None),
                Job.needs_gpu.in_({False, bool(self.grader.machine.gpus)}),
                ~Job.is_slow,
                Job.created_at < now() - timedelta(seconds=_BACKLOG_SECONDS),
            )
            with contextlib.suppress(*OUTAGES), self._database.reading() as session:
                self._backlog = (time.monotonic(), session.scalar(waiting.limit(1)) is not None)
        return self._backlog[1]

    def _run(self, workflow_id: str) -> None:
        self.in_hand.add(workflow_id)
        try:
            claim = Claim(self._queue, workflow_id, self._background, self._abandoned)
            if job := claim.read():
                # A job that was in hand when a worker died runs alone, so that only the guilty one dies again.
                with self._gate.alone() if job.tries else self._gate.together():
                    self._do(claim, job)
        finally:
            self.in_hand.discard(workflow_id)

    def _do(self, claim: Claim, job: Job) -> None:
        def begin(session: Session, held: Job) -> tasks.Task:
            held.worker_id, held.tries = self.health.id, job.tries + 1
            self._queue.set_status(session, held, "running")
            return tasks.load(session, self._versions, held)

        def put_back(tries: int, is_slow: bool = job.is_slow) -> None:
            def change(session: Session, held: Job) -> None:
                held.tries, held.is_slow = tries, is_slow
                self._queue.put_back(session, held)

            claim.write(change)

        def finish(session: Session, held: Job) -> None:
            assert task
            task.store(session, self._queue, held)
            session.delete(held)

        if self.health.state != "ready":
            return put_back(job.tries)
        if (task := claim.write(begin)) is None:
            return None
        if job.tries < MAX_TRIES:
            try:
                verdict = task.run(self.grader, claim, None if job.is_slow else self._has_backlog)
            except MadeWay:
                return put_back(job.tries, is_slow=True)
            if self._is_broken(verdict):
                return put_back(job.tries)
            if verdict is Verdict.GRADER_ERROR and job.tries + 1 < MAX_TRIES:
                return put_back(job.tries + 1)
        return claim.write(finish)

    def _is_broken(self, verdict: Verdict | None) -> bool:
        if verdict is Verdict.ACCEPTED:
            self.health.note_success()
            return False
        # A GPU that falls off the bus looks like a crash of the student's kernel.
        is_suspect = verdict is Verdict.GRADER_ERROR or not all(
            gpu.answers() for gpu in self.grader.machine.gpus
        )
        return is_suspect and not self.health.test(self.grader)
