"""The only user of DBOS. A job is one workflow with no arguments, found by the workflow's id."""

import contextlib
import contextvars
import threading
from collections.abc import Callable

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, error
from dbos._dbos import _get_or_create_dbos_registry
from sqlalchemy.orm import Session

from warpgrade.store.database import Database

_APPLICATION, _WORKFLOW = "warpgrade", "job"
_VERSION = "1"  # never changed: DBOS would strand the work that an earlier release had queued
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_AT_ONCE = 500
_POLL_SECONDS, _SLOW_POLL_SECONDS = 0.1, 1.0
_RELEASE_SECONDS = 0.002


def _queue_name(needs_gpu: bool, is_slow: bool) -> str:
    return ("gpu" if needs_gpu else "any") + ("-slow" if is_slow else "")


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

    def enqueue(
        self, session: Session, workflow_id: str, priority: int, needs_gpu: bool, is_slow: bool
    ) -> None:
        """Commits or rolls back with the session."""
        options = EnqueueOptions(
            workflow_name=_WORKFLOW,
            queue_name=_queue_name(needs_gpu, is_slow),
            workflow_id=workflow_id,
            app_version=_VERSION,
            priority=priority,
        )
        self._client.enqueue_in_transaction(session, options)

    def taken(self) -> dict[str, str | None]:
        """The worker that holds each workflow."""
        found = self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {workflow.workflow_id: workflow.executor_id for workflow in found}

    def ended(self) -> list[str]:
        found = self._client.list_workflows(
            status=_ENDED, limit=_AT_ONCE, load_input=False, load_output=False
        )
        return [workflow.workflow_id for workflow in found]

    def missing(self, workflow_ids: list[str]) -> set[str]:
        found = self._client.list_workflows(workflow_ids=workflow_ids, load_input=False, load_output=False)
        return set(workflow_ids).difference(workflow.workflow_id for workflow in found)

    def forget(self, workflow_ids: list[str]) -> None:
        self._client.delete_workflows(workflow_ids)

    def close(self) -> None:
        self._client.destroy()


class Consumer:
    """One to a process. It takes nothing until `take` gives it slots."""

    def __init__(self, database: Database, worker_id: str, has_gpu: bool, run: Callable[[str], None]) -> None:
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
            try:
                # Outside the workflow's context, in which DBOS would refuse to queue a job again.
                contextvars.Context().run(run, str(DBOS.workflow_id))
            finally:  # DBOS frees the slot only once this has returned
                threading.Timer(_RELEASE_SECONDS, self.wake).start()

        # A public DBOS queue has one concurrency for all workers. Ours differ in slots, and drop to none when
        # they fail, so each declares the queues in its own memory. That is private, hence the narrow pin.
        self._queues = {
            _get_or_create_dbos_registry()._register_internal_queue(
                _queue_name(needs_gpu, is_slow),
                worker_concurrency=0,
                polling_interval_sec=_SLOW_POLL_SECONDS if is_slow else _POLL_SECONDS,
            ): is_slow
            for needs_gpu in {False, has_gpu}
            for is_slow in (False, True)
        }
        DBOS.launch()

    def take(self, slots: int) -> None:
        for queue, is_slow in self._queues.items():
            queue._worker_concurrency = min(slots, max(1, slots // 2)) if is_slow else slots
        self.wake()

    def wake(self) -> None:
        with contextlib.suppress(error.DBOSException):  # it has closed
            for queue in self._queues:
                DBOS.wake_queue(queue.name)

    def close(self) -> None:
        DBOS.destroy(destroy_registry=True)
