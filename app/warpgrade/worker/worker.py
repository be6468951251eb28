"""Takes jobs from the queue while it is healthy, until it is told to drain."""

import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from warpgrade.errors import SandboxError
from warpgrade.grading.grader import Grader
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.queue.engine import Consumer, Crew, Offer
from warpgrade.queue.jobs import NEW_ERRANDS, NEW_JOBS, Queue
from warpgrade.queue.routine import Routine
from warpgrade.settings import Settings
from warpgrade.store import tables
from warpgrade.store.database import OUTAGES
from warpgrade.worker.claim import Claim
from warpgrade.worker.health import Health
from warpgrade.worker.sharing import Sharing
from warpgrade.worker.slow_lane import SlowLane
from warpgrade.worker.tasks.timing import queue_untimed
from warpgrade.worker.tries import Tries

log = logging.getLogger(__name__)

DRAIN_SECONDS = 60
_DEPLOYMENT_LABEL, _WORKER_LABEL = "warpgrade.deployment", "warpgrade.worker"
_NICE = 10  # taking a submission must not wait behind grading one
_SWEEP_SECONDS = 30
_UNTIMED_SECONDS = 60


def niceness(settings: Settings) -> int:
    return _NICE if settings.nice is None else settings.nice


class Worker:
    """Returns once it has graded a right solution. Raises SandboxError if it cannot."""

    def __init__(
        self,
        settings: Settings,
        queue: Queue,
        make_grader: Callable[[Settings], Grader] = Grader,
        run_errand: Callable[[str], None] | None = None,
    ) -> None:
        self._run_errand = run_errand
        self._queue, self._database = queue, queue.database
        self.health = Health(self._database, self._on_health_change)
        self.in_hand: set[Offer] = set()
        self._abandoned, self._switching = threading.Event(), threading.Lock()
        self._consumer: Consumer | None = None
        self._following: Routine | None = None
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
            self._crew = Crew(bool(self.grader.machine.gpus), self.grader.slots)
            queue.producer.register(self._crew)
            self.health.describe(self.grader)
            self.health.beat()  # from now on, jobs are offered to its crew
            self.sweep()
            log.info("The worker starts its sandboxes. On a busy machine that can take minutes.")
            self.grader.warm_up()
            if not self.health.test(self.grader):
                raise SandboxError(f"The self-test failed. {self.health.detail}")
            slow_lane = SlowLane(self._database, self._crew)
            sharing = Sharing(queue, self._crew.has_gpu, slow_lane)
            self._tries = Tries(queue, self.grader, self.health, slow_lane, sharing)
            self._background = stack.enter_context(ThreadPoolExecutor(1, "warpgrade-progress"))
            self._database.signals.listen(self._on_signal)
            repeat("self-test", lambda: self.health.test_if_due(self.grader), 1)
            repeat("sweep", self.sweep, _SWEEP_SECONDS)
            if self._crew.has_gpu:
                queue_untimed(self._database)
                repeat("search for untimed files", lambda: queue_untimed(self._database), _UNTIMED_SECONDS)
            self.health.beat()
            self._started = stack.pop_all()

    def open(self) -> None:
        self._queue.hand_over()
        self._follow_health()
        self._following = Routine("start or stop of taking jobs", self._follow_health, 1)
        self._started.callback(self._following.close)

    def stop_taking(self) -> None:
        self.health.become("draining")

    def close(self) -> None:
        """Finishes the jobs in hand. Any that outlast the wait are left to another worker."""
        self.stop_taking()
        self._follow_health()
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

    def _on_health_change(self) -> None:
        if self._following:
            self._following.hurry()

    def _follow_health(self) -> None:
        with self._switching:
            is_ready = self.health.state == "ready"
            # A new consumer would not count the jobs that an earlier one left in hand.
            if is_ready and not self._consumer and not self.in_hand:
                self._consumer = Consumer(
                    self._database, self.health.id, self._crew, self._run, self._run_errand
                )
            elif not is_ready and (consumer := self._consumer):
                self._consumer = None
                consumer.close(DRAIN_SECONDS if self.in_hand else 0)

    def _on_signal(self, topic: str) -> None:
        if topic == NEW_JOBS and (consumer := self._consumer) and len(self.in_hand) < self._crew.slots:
            consumer.wake()
        elif topic == NEW_ERRANDS and self._run_errand and (consumer := self._consumer):
            consumer.wake(for_errands=True)

    def _run(self, offer: Offer) -> None:
        self.in_hand.add(offer)
        try:
            self._tries.make(
                Claim(self._queue, offer.ticket, self.health.id, self._background, self._abandoned)
            )
        finally:
            self.in_hand.discard(offer)
