"""Grades a batch's items in parallel, but for those whose report the journal has."""

import hashlib
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from warpgrade.batch.items import Item, Unreadable
from warpgrade.batch.journal import Journal
from warpgrade.batch.replies import code_in
from warpgrade.errors import SandboxError
from warpgrade.grading.grader import Grader
from warpgrade.problems.folder import Problem
from warpgrade.report import GradeMode, Report, Verdict
from warpgrade_sandbox.protocol.slots import code_digest


@dataclass(frozen=True)
class Plan:
    problem: Problem
    mode: GradeMode = "full"
    seed: int | None = None
    markdown: bool = False
    retime: bool = False


@dataclass(frozen=True)
class Graded:
    item: Item
    verdict: Verdict
    summary: str
    report: Report | None = None  # None if the file could not be read
    is_reused: bool = False


class Runner:
    def __init__(self, grader: Grader, journal: Journal, plan: Plan) -> None:
        self._grader, self._journal, self._plan = grader, journal, plan
        machine = grader.machine
        device = sorted({gpu.name for gpu in machine.gpus}) or grader.settings.sim_gpu
        # All that could change a report, beside the source.
        self._conditions = repr(
            (plan.problem.version, plan.mode, plan.seed, device, machine.launcher.name, code_digest())
        ).encode()
        self._turns = defaultdict[str, threading.Lock](threading.Lock)
        self._lock = threading.Lock()
        self._is_warm = False
        self._failure: SandboxError | None = None

    def grade(self, items: Sequence[Item], on_done: Callable[[], object]) -> Generator[Graded, None, None]:
        """In the items' order. When it is stopped early, the files in hand are finished and kept."""

        def work(item: Item) -> Graded:
            graded = self._grade(item)
            on_done()
            return graded

        pool = ThreadPoolExecutor(self._grader.slots, "warpgrade-batch")
        try:
            futures = deque(pool.submit(work, item) for item in items)
            while futures:
                yield futures.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _grade(self, item: Item) -> Graded:
        plan = self._plan
        try:
            source = code_in(item.read(), plan.problem.spec.entry) if plan.markdown else item.read()
        except Unreadable as error:
            return Graded(item, Verdict.GRADER_ERROR, str(error))
        key = hashlib.sha256(self._conditions + source).hexdigest()
        with self._lock:
            turn = self._turns[key]
        with turn:  # copies of one file share a grade
            if (kept := self._journal.get(key)) and not (plan.retime and kept.timing.disturbed):
                return Graded(item, kept.verdict, kept.summary, kept, is_reused=True)
            self._warm_up()
            report = self._grader.grade(source, plan.problem, mode=plan.mode, seed=plan.seed)
            if report.verdict is not Verdict.GRADER_ERROR:
                self._journal.put(key, report)
        return Graded(item, report.verdict, report.summary, report)

    def _warm_up(self) -> None:
        """So that a sandbox that cannot start is one error, and not one for each file."""
        with self._lock:
            if not (self._is_warm or self._failure):
                try:
                    self._grader.warm_up(self._plan.problem)
                    self._is_warm = True
                except SandboxError as error:
                    self._failure = error
            if self._failure:
                raise self._failure
