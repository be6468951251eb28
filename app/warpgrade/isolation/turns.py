"""Grants turns on one GPU: checks may share the card, and a timing has it alone."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from warpgrade.isolation.slot import TICK_SECONDS

# Nobody waits longer than this for a turn that should have ended, or one endless loop would hold up every grade.
PATIENCE_SECONDS = 3.0


@dataclass(eq=False)
class Turn:
    is_alone: bool
    on_change: Callable[[], object]  # it must not block
    is_recallable: bool  # otherwise its holder keeps it to the end of its work
    is_granted: bool = False
    is_recalled: bool = False
    due_since: float = 0.0
    overlapped: bool = (
        False  # whether another turn was in hand at any moment of this one, which was to be alone
    )


class Turns:
    """Whoever waits must call `settle` now and then, for patience to run out."""

    def __init__(self, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self._patience_seconds = patience_seconds
        self._lock = threading.RLock()
        self._holders: set[Turn] = set()
        self._timings: deque[Turn] = deque()  # they go before the checks
        self._checks: deque[Turn] = deque()

    def ask(self, is_alone: bool, on_change: Callable[[], object], is_recallable: bool = True) -> Turn:
        turn = Turn(is_alone, on_change, is_recallable and not is_alone)
        with self._lock:
            (self._timings if is_alone else self._checks).append(turn)
            self.settle()
        return turn

    def leave(self, turn: Turn) -> None:
        with self._lock:
            self._holders.discard(turn)
            for line in (self._timings, self._checks):
                with contextlib.suppress(ValueError):
                    line.remove(turn)
            self.settle()

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """For a sandbox that uses the GPU when it likes."""
        is_granted = threading.Event()
        turn = self.ask(False, is_granted.set, is_recallable=False)
        try:
            while not is_granted.wait(TICK_SECONDS):
                self.settle()
            yield
        finally:
            self.leave(turn)

    def settle(self) -> None:
        with self._lock:
            now = time.monotonic()
            for holder in self._holders if self._timings else ():
                if holder.is_recallable and not holder.is_recalled:
                    holder.is_recalled, holder.due_since = True, now
                    holder.on_change()
            awaited = [one for one in self._holders if now < one.due_since + self._patience_seconds]
            if self._timings and not awaited:
                self._grant(self._timings.popleft(), now)
            elif not self._timings and not any(one.is_alone for one in awaited):
                while self._checks:
                    self._grant(self._checks.popleft(), now)

    def _grant(self, turn: Turn, now: float) -> None:
        turn.is_granted, turn.due_since = True, now
        self._holders.add(turn)
        for holder in self._holders:
            holder.overlapped |= holder.is_alone and len(self._holders) > 1
        turn.on_change()
