"""The service's handle on one slot. All that arrives from it is bounded and validated."""

import contextlib
import itertools
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from warpgrade.errors import SandboxError
from warpgrade.isolation.launcher import Connection
from warpgrade.isolation.mishaps import BusyError
from warpgrade_sandbox.protocol.base import MIB, Message
from warpgrade_sandbox.protocol.slots import (
    FRAME_HEADER,
    IN_A_HURRY,
    Allowance,
    Ending,
    Frame,
    Limits,
    Ready,
    Spent,
    TimeLimit,
)

_MAX_FRAME_BYTES = 4 * MIB
# By the wall's clock, a job may take this many times its limit, and these seconds more. One ordinary process
# on its core leaves a worker's sandbox a tenth of it, and an endless loop must still reach its limit then.
CEILING_FACTOR, CEILING_SECONDS = 20, 30.0
STOPPED_SECONDS = 30.0  # after which a job that was stopped from outside gives its slot up
GRACE_SECONDS = 60.0  # past the ceiling, for the supervisor to say so
TICK_SECONDS = 0.25
_LAPS = itertools.count()

T = TypeVar("T")

# A line from the child, the job's end, or the slot's.
Event = bytes | Ending | SandboxError


class Slot:
    """A thread reads the slot for as long as it lives, and calls `on_ready` for each new child."""

    def __init__(
        self, connection: Connection, on_ready: Callable[["Slot"], None], on_gone: Callable[["Slot"], None]
    ) -> None:
        self._connection, self._on_ready, self._on_gone = connection, on_ready, on_gone
        self._listener: Callable[[Event], None] = lambda event: None
        self._allowed_bytes = MIB
        self._writing = threading.Lock()
        self.ready: Ready | None = None  # from the present child, until its job ends
        self.spent: Spent | None = None
        self.has_worked = False
        self.failure: SandboxError | None = None
        self._reader = threading.Thread(target=self._read, name="warpgrade-slot", daemon=True)

    @property
    def is_warm(self) -> bool:
        return self.ready is not None and self.ready.is_warm

    def open(self) -> None:
        self._reader.start()

    def listen(self, listener: Callable[[Event], None], allowed_bytes: int) -> None:
        self._listener, self._allowed_bytes = listener, allowed_bytes
        if self.failure:
            listener(self.failure)

    def hang_up(self) -> None:
        self._connection.hang_up()

    def join(self) -> None:
        self._reader.join()

    def write(self, frame: bytes) -> None:
        # The reader reports a slot that has gone.
        with self._writing, contextlib.suppress(OSError, ValueError):
            self._connection.write(frame)

    def _frames(self) -> Iterator[tuple[Frame, bytes]]:
        buffer = bytearray()
        while chunk := self._connection.read():
            buffer += chunk
            while len(buffer) >= FRAME_HEADER.size:
                kind, size = FRAME_HEADER.unpack_from(buffer)
                if size > _MAX_FRAME_BYTES:
                    raise ValueError("an oversized frame")
                if len(buffer) < (end := FRAME_HEADER.size + size):
                    break
                yield Frame(kind), bytes(buffer[FRAME_HEADER.size : end])
                del buffer[:end]

    def _read(self) -> None:
        try:
            reason = self._dispatch()
        except (OSError, ValueError) as error:
            reason = f"its connection broke ({error})"
        details = self._connection.diagnostics().strip()
        state = "broke down" if self.has_worked else "did not start"
        self.failure = SandboxError(f"The sandbox {state}: {reason}." + (f"\n{details}" if details else ""))
        self._listener(self.failure)
        self._connection.close()
        self._on_gone(self)

    def _dispatch(self) -> str:
        """Returns why the slot ended."""
        partial, received = bytearray(), 0
        for kind, payload in self._frames():
            if kind == Frame.REFUSED:
                self.has_worked = False
                return payload.decode(errors="replace").strip()
            if kind == Frame.SPENT:
                self.spent = Spent.model_validate_json(payload)
                continue
            if kind == Frame.ENDED:
                ending = Ending.model_validate_json(payload)
                listener, self._listener = self._listener, lambda event: None
                partial, received, self.ready = bytearray(), 0, None
                listener(ending)
                continue
            if (received := received + len(payload)) > self._allowed_bytes + MIB:
                raise ValueError("more data than a supervisor lets through")
            *lines, rest = payload.split(b"\n")
            for line in lines:
                self._deliver(bytes(partial + line))
                partial.clear()
            partial += rest
        return "it exited"

    def _deliver(self, line: bytes) -> None:
        if self.ready is None:
            self.ready, self.has_worked = Ready.model_validate_json(line), True
            self._on_ready(self)
        else:
            self._listener(line)


class Job:
    """The use of a slot's present child. Once stopped, it can no longer reach the slot."""

    def __init__(self, slot: Slot, is_crowded: Callable[[], bool] = lambda: False) -> None:
        assert slot.ready
        self._is_crowded = is_crowded
        self.ready = slot.ready
        self._slot: Slot | None = slot
        self._spent_seconds = 0.0
        self._answer_by = math.inf
        self.lap: int | None = None  # of the clock's last start

    def start(self, seconds: float | None, limits: Limits, listener: Callable[[Event], None]) -> None:
        """With no seconds, only the other limits hold until the clock is restarted."""
        assert self._slot
        self._slot.listen(listener, limits.recording_mib * MIB)
        self.restart_clock(seconds, limits)

    def restart_clock(self, seconds: float | None, limits: Limits) -> None:
        self.lap, self._spent_seconds, self._answer_by, limit = next(_LAPS), 0.0, math.inf, None
        if seconds is not None:
            limit = TimeLimit(seconds=seconds, ceiling_seconds=CEILING_FACTOR * seconds + CEILING_SECONDS)
            self._answer_by = time.monotonic() + limit.ceiling_seconds + GRACE_SECONDS
        allowance = Allowance(lap=self.lap, time=limit, stopped_seconds=STOPPED_SECONDS, limits=limits)
        self._write(Frame.START, allowance.model_dump_json().encode())

    def stop_clock(self) -> None:
        self._answer_by = math.inf
        self._write(Frame.IDLE, b"")

    def pause_clock(self, is_paused: bool) -> None:
        self._write(Frame.PAUSE if is_paused else Frame.RESUME, b"")

    def spent_seconds(self) -> float:
        """The job's own time since its clock was last started, as last heard."""
        if self._slot and (spent := self._slot.spent) and spent.lap == self.lap:
            self._spent_seconds = spent.seconds
        return self._spent_seconds

    def abandon_if_overdue(self) -> None:
        """Raises BusyError if the supervisor has let the ceiling pass. Ask only while its Ending is awaited."""
        if time.monotonic() > self._answer_by:
            if self._slot:
                self._slot.hang_up()
            raise BusyError("A sandbox stopped answering.")

    def next_event(self, events: "queue.SimpleQueue[T]") -> T | None:
        """None if there was none for a moment. May raise as `abandon_if_overdue` does."""
        try:
            return events.get(timeout=TICK_SECONDS)
        except queue.Empty:
            self.abandon_if_overdue()
            return None

    def send(self, message: Message) -> None:
        self._write(Frame.DATA, message.to_line())

    def stop(self) -> None:
        self.spent_seconds()
        self._write(Frame.STOP, IN_A_HURRY if self._is_crowded() else b"")
        self._slot = None

    def _write(self, kind: Frame, payload: bytes) -> None:
        if self._slot:
            self._slot.write(kind.pack(payload))
