"""The only user of DBOS. Each crew has one queue, and each offer is a workflow with no arguments.

Errands, which wait on another server and need no slot, have a queue and an allowance of their own.
"""

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, error
from sqlalchemy.orm import Session

from warpgrade.store.database import Database

_APPLICATION, _WORKFLOW = "warpgrade", "job"
_ERRAND, _ERRANDS, _ERRANDS_AT_ONCE, _ERRAND_POLL_SECONDS = "errand", "errands", 4, 1.0
_VERSION = "1"  # never changed: DBOS would strand the work that an earlier release had queued
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_AT_ONCE = 500
_POLL_SECONDS = 0.1
_ANSWER_SECONDS = 0.01
_RELEASE_PAUSES = (0.006, 0.01, 0.03)  # in seconds


class Crew(NamedTuple):
    """Workers that are alike. DBOS has one allowance for all who listen to a queue, and none across queues."""

    has_gpu: bool
    slots: int

    @property
    def name(self) -> str:
        return f"{'gpu' if self.has_gpu else 'sim'}-{self.slots}"


class Offer(NamedTuple):
    """Of the job that carries this ticket, to the crew of this name."""

    ticket: str
    crew: str

    @classmethod
    def of(cls, workflow_id: str) -> Self:
        return cls(*workflow_id.partition("@")[::2])

    @property
    def workflow_id(self) -> str:
        return f"{self.ticket}@{self.crew}" if self.crew else self.ticket  # as database 0002 has them


def _url(database: Database) -> str:
    url = database.url if database.is_sqlite else database.url.set(drivername="postgresql")
    return url.render_as_string(hide_password=False)


class Producer:
    def __init__(self, database: Database) -> None:
        DBOS.migrate(_url(database))
        self._client = DBOSClient(
            system_database_url=_url(database),
            system_database_pool_size=1,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            retry_connection_errors=False,
        )

    def register(self, crew: Crew) -> None:
        self._client.register_queue(
            crew.name, worker_concurrency=crew.slots, polling_interval_sec=_POLL_SECONDS
        )
        self._client.register_queue(
            _ERRANDS, worker_concurrency=_ERRANDS_AT_ONCE, polling_interval_sec=_ERRAND_POLL_SECONDS
        )

    def enqueue(self, session: Session, offer: Offer, priority: int) -> None:
        """Commits or rolls back with the session."""
        options = EnqueueOptions(
            workflow_name=_WORKFLOW,
            queue_name=offer.crew,
            workflow_id=offer.workflow_id,
            app_version=_VERSION,
            priority=priority,
        )
        self._client.enqueue_in_transaction(session, options)

    def taken(self) -> dict[Offer, str | None]:
        return self._takers(status="PENDING")

    def ended(self) -> dict[Offer, str | None]:
        return self._takers(status=_ENDED, limit=_AT_ONCE)

    def longest_waiting(self, count: int) -> list[Offer]:
        return list(self._takers(status="ENQUEUED", limit=count))

    def missing(self, offers: list[Offer]) -> set[Offer]:
        found = self._takers(workflow_ids=[offer.workflow_id for offer in offers]) if offers else ()
        return set(offers).difference(found)

    def _takers(self, **filters: Any) -> dict[Offer, str | None]:
        """The worker that took each offer."""
        found = self._client.list_workflows(name=_WORKFLOW, **filters, load_input=False, load_output=False)
        return {Offer.of(workflow.workflow_id): workflow.executor_id for workflow in found}

    def forget(self, offers: Iterable[Offer]) -> None:
        if workflow_ids := [offer.workflow_id for offer in offers]:
            self._client.delete_workflows(workflow_ids)

    def enqueue_errand(self, session: Session, ticket: str) -> None:
        """Commits or rolls back with the session."""
        options = EnqueueOptions(
            workflow_name=_ERRAND, queue_name=_ERRANDS, workflow_id=ticket, app_version=_VERSION
        )
        self._client.enqueue_in_transaction(session, options)

    def ended_errands(self) -> list[str]:
        found = self._client.list_workflows(
            name=_ERRAND, status=_ENDED, limit=10 * _AT_ONCE, load_input=False, load_output=False
        )
        return [workflow.workflow_id for workflow in found]

    def forget_errands(self, tickets: list[str]) -> None:
        if tickets:
            self._client.delete_workflows(tickets)

    def close(self) -> None:
        self._client.destroy()


class Consumer:
    """Takes a crew's offers until it is closed. A process has one at a time."""

    def __init__(
        self,
        database: Database,
        worker_id: str,
        crew: Crew,
        run: Callable[[Offer], None],
        run_errand: Callable[[str], None] | None = None,
    ) -> None:
        self._queue_name, self._slots = crew.name, crew.slots
        self._running: set[Offer] = set()
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": _url(database),
                "application_version": _VERSION,
                "executor_id": worker_id,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 4,
                "log_level": "WARNING",
                "run_migrations": False,
            }
        )

        @DBOS.workflow(name=_WORKFLOW)
        def job() -> None:
            self._running.add(offer := Offer.of(str(DBOS.workflow_id)))
            try:
                # Outside the workflow's context, in which DBOS would refuse to queue a job again.
                contextvars.Context().run(run, offer)
            finally:
                self._release(offer)

        @DBOS.workflow(name=_ERRAND)
        def errand() -> None:
            if run_errand:
                contextvars.Context().run(run_errand, str(DBOS.workflow_id))

        try:
            DBOS.listen_queues([crew.name, _ERRANDS] if run_errand else [crew.name])
            DBOS.launch()
        except BaseException:
            self.close()
            raise
        self.wake()

    def _release(self, offer: Offer) -> None:
        if len(self._running) < self._slots:
            time.sleep(_ANSWER_SECONDS)  # or DBOS's bookkeeping would take the GIL from the answer
        was_full = len(self._running) >= self._slots
        self._running.discard(offer)
        if was_full:  # otherwise no offer was left waiting for this slot
            threading.Thread(target=self._refill, name="warpgrade-refill", daemon=True).start()

    def _refill(self) -> None:
        """DBOS frees a slot only once it has stored the workflow's end, and does not tell when that is."""
        for pause in _RELEASE_PAUSES:
            time.sleep(pause)
            if len(self._running) >= self._slots:
                return
            self.wake()

    def wake(self, *, for_errands: bool = False) -> None:
        with contextlib.suppress(error.DBOSException):  # it has closed
            DBOS.wake_queue(_ERRANDS if for_errands else self._queue_name)

    def close(self, wait_seconds: int = 0) -> None:
        """Stops taking at once, and waits for the jobs in hand. A job must therefore not call it."""
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=wait_seconds)
