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
from warpgrade.report import Report, Verdict
from warpgrade.store.database import Database
from warpgrade.store.tables import Worker

log = logging.getLogger(__name__)

_RETEST_SECONDS = 10
_HOPELESS_SECONDS = 120  # of a GPU's silence


def _lost_gpus(grader: Grader) -> list[str]:
    return [gpu.uuid for gpu in grader.machine.gpus if not gpu.answers()]


def _has_code(report: Report, *codes: str) -> bool:
    return any(finding.code in codes for finding in report.findings)


def self_test(grader: Grader) -> bool:
    """Whether a right solution was accepted. Raises SandboxError, unless the host was only too busy to tell."""
    if lost := _lost_gpus(grader):
        raise SandboxError(f"The driver no longer answers for {', '.join(lost)}.")
    problem = find_problem(DEFAULT_PROBLEM)
    solution = min(name for name in problem.files if name.startswith("solutions/accepted/"))
    report = grader.grade(problem.files[solution], problem, mode="sample")
    if not (report.passed or _has_code(report, "grader-busy")):
        raise SandboxError(f"A right solution got {report.verdict}: {report.summary}")
    return report.passed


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
        self._tested_at, self._answered_at = 0.0, time.monotonic()
        self.is_hopeless = threading.Event()  # only a new process, or a new container, gets a lost GPU back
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

    def vouches_for(self, report: Report | None, grader: Grader) -> bool:
        """False if the report may come of this worker's own breakdown."""
        if report and report.passed:  # which proves as much as a self-test
            self._passed_at = self._tested_at = time.monotonic()
            return True
        is_unexplained = (
            report
            and report.verdict is Verdict.GRADER_ERROR
            and not _has_code(report, "grader-busy", "problem-broken")
        )
        # A GPU that falls off the bus looks like a crash of the student's kernel.
        return not (is_unexplained or _lost_gpus(grader)) or self.test(grader)

    def test(self, grader: Grader) -> bool:
        """A worker that fails takes no more work, until a later test passes."""
        asked_at = time.monotonic()
        with self._testing:
            if self._tested_at < asked_at or self.state == "starting":
                try:
                    if self_test(grader):
                        self._passed_at = time.monotonic()
                    self.become("ready")
                except WarpgradeError as error:
                    self.become("failed", str(error))
                self._tested_at = time.monotonic()
            return not self.detail

    def test_if_due(self, grader: Grader) -> None:
        pause = _RETEST_SECONDS if self.state == "failed" else SELF_TEST_SECONDS
        if time.monotonic() - self._tested_at > pause and self.state != "draining":
            self.test(grader)
        if self.state != "failed" or not _lost_gpus(grader):
            self._answered_at = time.monotonic()
        elif time.monotonic() - self._answered_at > _HOPELESS_SECONDS:
            self.is_hopeless.set()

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
