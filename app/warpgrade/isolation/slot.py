"""The service's handle on one slot. All that arrives from it is bounded and validated."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from warpgrade.errors import SandboxError
from warpgrade.isolation.launcher import Connection
from warpgrade_sandbox.protocol.base import MIB, Message
from warpgrade_sandbox.protocol.slots import FRAME_HEADER, Allowance, Ending, Frame, Limits, Ready

_MAX_FRAME_BYTES = 4 * MIB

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
        self.has_worked = False
        self.failure: SandboxError | None = None
        self._reader = threading.Thread(target=self._read, name="warpgrade-slot", daemon=True)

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

    def __init__(self, slot: Slot) -> None:
        assert slot.ready
        self.ready = slot.ready
        self._slot: Slot | None = slot

    def start(self, seconds: float, limits: Limits, listener: Callable[[Event], None]) -> None:
        assert self._slot
        self._slot.listen(listener, limits.recording_mib * MIB)
        self.restart_clock(seconds, limits)

    def restart_clock(self, seconds: float, limits: Limits) -> None:
        self._write(Frame.START, Allowance(seconds=seconds, limits=limits).model_dump_json().encode())

    def stop_clock(self) -> None:
        self._write(Frame.IDLE, b"")

    def send(self, message: Message) -> None:
        self._write(Frame.DATA, message.to_line())

    def stop(self) -> None:
        self._write(Frame.STOP, b"")
        self._slot = None

    def abandon(self) -> None:
        """Ends a slot that no longer answers."""
        if self._slot:
            self._slot.hang_up()

    def _write(self, kind: Frame, payload: bytes) -> None:
        if self._slot:
            self._slot.write(kind.pack(payload))
