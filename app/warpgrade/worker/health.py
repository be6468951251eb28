"""A worker's row in the database: its heartbeat, and whether its sandbox still grades."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sqlalchemy import delete

from warpgrade.errors import SandboxError, WarpgradeError
from warpgrade.grading.basics import DEFAULT_PROBLEM
from warpgrade.grading.grader import Grader
from warpgrade.problems.folder import find_problem
from warpgrade.queue.fleet import SELF_TEST_SECONDS, process_space
from warpgrade.store.database import Database
from warpgrade.store.tables import Worker

log = logging.getLogger(__name__)

_RETEST_SECONDS = 10


def self_test(grader: Grader) -> None:
    """Raises SandboxError unless a right solution is accepted."""
    if lost := [gpu.uuid for gpu in grader.machine.gpus if not gpu.answers()]:
        raise SandboxError(f"The driver no longer answers for {', '.join(lost)}.")
    problem = find_problem(DEFAULT_PROBLEM)
    solution = min(name for name in problem.files if name.startswith("solutions/accepted/"))
    report = grader.grade(problem.files[solution], problem, mode="sample")
    if not report.passed:
        raise SandboxError(f"A right solution got {report.verdict}: {report.summary}")


class Health:
    def __init__(self, database: Database, on_change: Callable[[], object]) -> None:
        self._database, self._on_change = database, on_change
        self.id = f"{socket.gethostname()[:40]}-{secrets.token_hex(4)}"
        self._row: dict[str, Any] = {
            "id": self.id,
            "host": socket.gethostname(),
            "process_space": process_space(),
            "pid": os.getpid(),
        }
        self.state, self.detail = "starting", ""
        self._passed_at: float | None = None
        self._tested_at = 0.0
        self._testing, self._beating = threading.Lock(), threading.Lock()

    def describe(self, grader: Grader) -> None:
        gpus = grader.machine.gpus
        self._row |= {
            "device": ", ".join(gpu.name for gpu in gpus) or "sim",
            "has_gpu": bool(gpus),
            "sandbox": grader.machine.launcher.name,
            "slots": grader.slots,
        }

    def beat(self) -> None:
        with self._beating, self._database.writing() as session:
            clock, passed_at = self._database.clock(session), self._passed_at
            tested_at = None if passed_at is None else clock - timedelta(seconds=time.monotonic() - passed_at)
            session.merge(
                Worker(**self._row, state=self.state, detail=self.detail, seen_at=clock, tested_at=tested_at)
            )

    def sign_out(self) -> None:
        with self._database.writing() as session:
            session.execute(delete(Worker).where(Worker.id == self.id))

    def note_success(self) -> None:
        """An accepted submission proves as much as a self-test."""
        self._passed_at = self._tested_at = time.monotonic()

    def test(self, grader: Grader) -> bool:
        """A worker that fails takes no more work, until a later test passes."""
        asked_at = time.monotonic()
        with self._testing:
            if self._tested_at < asked_at or self.state == "starting":
                try:
                    self_test(grader)
                    self.note_success()
                    self.become("ready")
                except WarpgradeError as error:
                    self._tested_at = time.monotonic()
                    self.become("failed", str(error))
            return not self.detail

    def test_if_due(self, grader: Grader) -> None:
        pause = _RETEST_SECONDS if self.state == "failed" else SELF_TEST_SECONDS
        if time.monotonic() - self._tested_at > pause and self.state != "draining":
            self.test(grader)

    def become(self, state: str, detail: str = "") -> None:
        self.detail = detail
        if self.state not in (state, "draining"):
            self.state = state
            log.log(
                logging.ERROR if detail else logging.INFO,
                "The worker is %s. %s",
                state,
                detail,
                extra={"worker": self.id},
            )
            self._on_change()
