"""One run of the debugger on a submission."""

import gzip
import time

from sqlalchemy.orm import Session

from warpgrade.debug_text import typed_request
from warpgrade.errors import UsageError
from warpgrade.grading.running.debugging import FOR_A_SERVER
from warpgrade.grading.running.run import SLOW_SECONDS, MadeWay
from warpgrade.queue.jobs import Queue
from warpgrade.store.problems import Versions
from warpgrade.store.tables import Debugging
from warpgrade.worker.tasks.base import GAVE_UP, Means, Task
from warpgrade.worker.tasks.grading import WITH_SOURCE


class DebuggerRun(Task):
    _result: bytes | None = None
    _refusal = GAVE_UP

    def load(self, session: Session, versions: Versions) -> None:
        self._submission = session.scalars(WITH_SOURCE, {"number": self.job.submission_number}).one()
        row = session.get_one(Debugging, self.job.debugging_id)
        self._typed, self._problem = row.typed, versions.get(session, row.problem_version_id)

    def run(self, means: Means) -> None:
        started, submission = time.monotonic(), self._submission

        def on_tick() -> None:
            if time.monotonic() - started > SLOW_SECONDS and means.must_make_way():
                raise MadeWay

        try:
            request = typed_request(**self._typed)
            run = means.grader.debug(
                submission.source, self._problem, request, submission.seed, FOR_A_SERVER, on_tick
            )
            self._result = gzip.compress(run.model_dump_json().encode(), compresslevel=1)
        except UsageError as error:
            self._refusal = str(error)

    def store(self, session: Session, queue: Queue) -> None:
        row = session.get_one(Debugging, self.job.debugging_id)
        if self._result:
            row.status, row.result = "done", self._result
        else:
            row.status, row.refusal = "refused", self._refusal.replace("\0", "")

    def give_up(self, session: Session, queue: Queue) -> None:
        self.store(session, queue)
