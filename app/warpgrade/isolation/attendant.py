"""Answers what one replay asks of its station: turns on the GPU, and binaries."""

import time
from collections.abc import Callable
from typing import Protocol

from warpgrade.isolation.slot import Job
from warpgrade.isolation.turns import Turn, Turns
from warpgrade_sandbox.protocol.binaries import CompileJob, FoundBinary, PackedBinary, WantsBinary, Whose
from warpgrade_sandbox.protocol.replay import GpuNews, WantsGpu


class Binaries(Protocol):
    def find(self, whose: Whose, job: CompileJob) -> PackedBinary | None: ...


class Attendant:
    """For one thread, which must call `attend` soon after `wake` has been called, and now and then besides."""

    def __init__(self, job: Job, turns: Turns, binaries: Binaries | None, wake: Callable[[], object]) -> None:
        self._job, self._turns, self._binaries, self._wake = job, turns, binaries, wake
        self._turn: Turn | None = None
        self._told: set[str] = set()
        self._is_paused = False
        self.was_overlapped = False
        self.timing_began_at: float | None = None

    def hear(self, question: WantsGpu | WantsBinary) -> None:
        if isinstance(question, WantsBinary):
            self._job.send(FoundBinary(number=question.number, binary=self._find(question)))
            return
        left, self._turn, self._told = self._turn, None, set()
        # It asks before it leaves, so that no check slips in between its own checks and its timing.
        if question.use != "none":
            self._turn = self._turns.ask(question.use == "alone", self._wake)
        self._leave(left)
        self.attend()

    def _find(self, question: WantsBinary) -> PackedBinary | None:
        if not (self._binaries and (card := self._job.ready.card)):
            return None
        return self._binaries.find(
            question.whose, CompileJob(ir=question.ir, options=question.options, card=card)
        )

    def attend(self) -> None:
        turn = self._turn
        if turn and not turn.is_granted:
            self._turns.settle()
        is_waiting = turn is not None and not turn.is_granted
        if is_waiting != self._is_paused:
            self._is_paused = is_waiting
            self._job.pause_clock(is_waiting)
        if turn and not is_waiting and "granted" not in self._told:
            self.timing_began_at = time.monotonic() if turn.is_alone else self.timing_began_at
            self._tell(GpuNews(turn="granted"))
        if turn and not is_waiting and turn.is_recalled and "recalled" not in self._told:
            self._tell(GpuNews(turn="recalled"))

    def _tell(self, news: GpuNews) -> None:
        self._told.add(news.turn)
        self._job.send(news)

    def _leave(self, turn: Turn | None) -> None:
        if turn:
            self._turns.leave(turn)
            self.was_overlapped |= turn.overlapped

    def close(self) -> None:
        left, self._turn = self._turn, None
        self._leave(left)
