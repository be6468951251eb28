"""Grants the timed section on one GPU: checks may share the card, and a timing has it alone."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

# Nobody waits for a turn older than this, or one endless loop would hold up every grade.
PATIENCE_SECONDS = 3.0


@dataclass(eq=False)
class Turn:
    since: float
    is_timing: bool = False
    overlapped: bool = False  # whether another turn was in hand at any moment of its timing


class Turns:
    def __init__(self, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self._patience_seconds = patience_seconds
        self._changed = threading.Condition()
        self._holders: set[Turn] = set()
        self._in_line: deque[Turn] = deque()  # for the timed section; they go before new checks

    @contextlib.contextmanager
    def checking(self) -> Iterator[Turn]:
        turn = Turn(0)
        with self._changed:
            while (seconds := self._longest_wait(timing_only=True)) or self._in_line:
                self._changed.wait(seconds or None)
            self._enter(turn)
        try:
            yield turn
        finally:
            with self._changed:
                self._holders.discard(turn)
                self._changed.notify_all()

    def begin_timing(self, turn: Turn) -> None:
        with self._changed:
            self._holders.remove(turn)
            self._in_line.append(turn)
            self._changed.notify_all()
            while (seconds := self._longest_wait(timing_only=False)) or self._in_line[0] is not turn:
                self._changed.wait(seconds or None)
            self._in_line.popleft().is_timing = True
            self._enter(turn)
            self._changed.notify_all()

    def _enter(self, turn: Turn) -> None:
        turn.since = time.monotonic()
        self._holders.add(turn)
        for holder in self._holders:
            holder.overlapped |= holder.is_timing and len(self._holders) > 1

    def _longest_wait(self, timing_only: bool) -> float:
        starts = [holder.since for holder in self._holders if holder.is_timing or not timing_only]
        return max(0.0, max(starts) + self._patience_seconds - time.monotonic()) if starts else 0.0
