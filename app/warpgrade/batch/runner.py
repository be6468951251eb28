"""Grades a batch's items in parallel, but for those whose report the journal has."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from warpgrade.batch.items import Item, Unreadable
from warpgrade.batch.journal import Journal
from warpgrade.batch.replies import code_in
from warpgrade.errors import SandboxError, UsageError
from warpgrade.grading.grader import Grader
from warpgrade.problems.folder import Problem
from warpgrade.report import GradeMode, Report, Verdict
from warpgrade_sandbox.protocol.slots import code_digest


@dataclass(frozen=True)
class Plan:
    problem: Problem | None  # None where each item has its own
    mode: GradeMode = "full"
    seed: int | None = None
    markdown: bool = False
    retime: bool = False


@dataclass(frozen=True)
class Graded:
    item: Item
    verdict: Verdict
    summary: str
    report: Report | None = None  # None if the file could not be read, or has no problem
    is_reused: bool = False
    problem: Problem | None = None


class Runner:
    def __init__(self, grader: Grader, journal: Journal, plan: Plan) -> None:
        self._grader, self._journal, self._plan = grader, journal, plan
        machine = grader.machine
        device = sorted({gpu.name for gpu in machine.gpus}) or grader.settings.sim_gpu
        # All that could change a report, beside the problem and the source.
        self._conditions = (plan.mode, plan.seed, device, machine.launcher.name, code_digest())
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
            futures = {at: pool.submit(work, items[at]) for at in _by_problem(items)}
            for at in range(len(items)):
                yield futures.pop(at).result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _grade(self, item: Item) -> Graded:
        plan = self._plan
        if not (problem := item.problem or plan.problem):
            return Graded(item, Verdict.GRADER_ERROR, item.unmatched.message if item.unmatched else "")
        try:
            if item.problem:  # one that needs a GPU must not stop the others
                self._grader.check_device(problem)
            source = code_in(item.read(), problem.spec.entry) if plan.markdown else item.read()
        except (Unreadable, UsageError) as error:
            return Graded(item, Verdict.GRADER_ERROR, str(error), problem=problem)
        key = hashlib.sha256(repr((problem.version, *self._conditions)).encode() + source).hexdigest()
        with self._lock:
            turn = self._turns[key]
        with turn:  # copies of one file share a grade
            if (kept := self._journal.get(key)) and not (plan.retime and kept.timing.disturbed):
                return Graded(item, kept.verdict, kept.summary, kept, is_reused=True, problem=problem)
            self._warm_up(problem)
            report = self._grader.grade(source, problem, mode=plan.mode, seed=plan.seed)
            if report.verdict is not Verdict.GRADER_ERROR:
                self._journal.put(key, report)
        return Graded(item, report.verdict, report.summary, report, problem=problem)

    def _warm_up(self, problem: Problem) -> None:
        """So that a sandbox that cannot start is one error, and not one for each file."""
        with self._lock:
            if not (self._is_warm or self._failure):
                try:
                    self._grader.warm_up(problem)
                    self._is_warm = True
                except SandboxError as error:
                    self._failure = error
            if self._failure:
                raise self._failure


def _by_problem(items: Sequence[Item]) -> list[int]:
    """The items' places, with those of one problem together, since a slot is warm for the last that it graded."""
    places = defaultdict[str | None, list[int]](list)
    for at, item in enumerate(items):
        places[item.problem.slug if item.problem else None].append(at)
    return [at for together in places.values() for at in together]
