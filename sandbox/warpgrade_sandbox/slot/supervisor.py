"""Relays between the service and a child, and kills the child at a limit."""

import contextlib
import os
import select
import shutil
import signal
import socket
import tempfile
import time

from warpgrade_sandbox.protocol import FRAME_HEADER, KIB, MIB, Allowance, Ending, Frame, Limit, SlotConfig
from warpgrade_sandbox.slot.usage import Meter

POLL_SECONDS = 0.02
_REAPING_SECONDS = 30
_CHUNK_BYTES = 1 << 16
_START_UP_OUTPUT_BYTES = 16 * KIB


class Service:
    """The supervisor's end of its connection."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self._outgoing = incoming, outgoing

    def receive(self) -> tuple[Frame, bytes]:
        kind, size = FRAME_HEADER.unpack(self._read(FRAME_HEADER.size))
        return Frame(kind), self._read(size)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(self.incoming, size - len(data))):
                raise EOFError
            data += chunk
        return bytes(data)

    def send(self, kind: Frame, payload: bytes) -> None:
        data = memoryview(kind.pack(payload))
        while data:
            data = data[os.write(self._outgoing, data) :]


class Refusal(Exception):
    """Why this slot cannot work."""


def supervise(
    config: SlotConfig, service: Service, parent: socket.socket, meter: Meter, reusable: bool
) -> None:
    while _Child(config, service, parent, meter).serve(reusable):
        pass


class _Child:
    def __init__(self, config: SlotConfig, service: Service, parent: socket.socket, meter: Meter) -> None:
        self._service, self._parent, self._meter = service, parent, meter
        self._folder = tempfile.mkdtemp(dir=config.scratch)
        child_reads, self._to_child = os.pipe()
        self._from_child, child_writes = os.pipe()
        self._printed, child_prints = os.pipe()
        theirs = [child_reads, child_writes, child_prints]
        parent.settimeout(None)
        try:
            socket.send_fds(parent, [os.fsencode(self._folder)], theirs)
            self._pid = int(parent.recv(32))
        except (OSError, ValueError):
            raise Refusal("its warm parent did not start") from None
        for pipe in theirs:
            os.close(pipe)
        for pipe in (self._to_child, self._from_child, self._printed):
            os.set_blocking(pipe, False)
        self._exit = os.pidfd_open(self._pid)
        self._open = {self._from_child, self._printed}
        self._unsent, self._output = bytearray(), bytearray()
        self._output_cut = self._stopped = False
        self._relayed_bytes = 0
        self._allowance: Allowance | None = None
        self._deadline = 0.0

    def serve(self, reusable: bool) -> bool:
        """Sees one job through. Returns whether the slot can take another."""
        limit = self._watch()
        status = self._kill()
        if self._allowance is None and not self._stopped:
            raise Refusal(f"its child ended with status {status}: {self._output.decode(errors='replace')}")
        limit = limit or self._too_much_relayed()
        for pipe in (self._to_child, self._from_child, self._printed, self._exit):
            os.close(pipe)
        reusable = reusable and limit is None and status is not None and self._clean()
        ending = Ending(
            status=-signal.SIGKILL if status is None else status,
            limit=limit,
            output=self._output.decode(errors="replace"),
            output_cut=self._output_cut,
            reusable=reusable,
        )
        self._service.send(Frame.ENDED, ending.model_dump_json().encode())
        while not self._stopped:  # what was already on its way must not reach the next child
            self._stopped = self._service.receive()[0] == Frame.STOP
        return reusable

    def _watch(self) -> Limit | None:
        next_poll = 0.0
        while not self._stopped:
            timeout = None if self._allowance is None else max(0.0, next_poll - time.monotonic())
            watched = [self._service.incoming, self._exit, *self._open]
            readable, writable, _ = select.select(
                watched, [self._to_child] if self._unsent else [], [], timeout
            )
            if self._service.incoming in readable:
                self._obey(*self._service.receive())
            if writable:
                self._feed()
            for pipe in self._open.intersection(readable):
                self._relay(pipe)
            has_exited = self._exit in readable
            if self._allowance and (has_exited or time.monotonic() >= next_poll):
                if limit := self._too_much_relayed() or self._meter.broken_limit(
                    self._pid, self._allowance.limits
                ):
                    return limit
                if time.monotonic() > self._deadline and not has_exited:
                    return "time"
                next_poll = time.monotonic() + POLL_SECONDS
            if has_exited:
                break
        return None

    def _obey(self, kind: Frame, payload: bytes) -> None:
        if kind == Frame.DATA:
            self._unsent += payload
        elif kind == Frame.START:
            if self._allowance is None:
                self._output.clear()  # start-up warnings are not the student's
                self._output_cut = False
            self._allowance = Allowance.model_validate_json(payload)
            self._deadline = time.monotonic() + self._allowance.seconds
        else:
            self._stopped = True

    def _feed(self) -> None:
        try:
            del self._unsent[: os.write(self._to_child, self._unsent[:_CHUNK_BYTES])]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()

    def _relay(self, pipe: int) -> bool:
        """Returns whether there may be more."""
        try:
            data = os.read(pipe, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._open.discard(pipe)
        elif pipe == self._printed:
            kept = self._allowance.limits.output_kib * KIB if self._allowance else _START_UP_OUTPUT_BYTES
            self._output_cut |= len(self._output) + len(data) > kept
            self._output += data[: kept - len(self._output)]
        else:
            self._relayed_bytes += len(data)
            if not self._too_much_relayed():
                self._service.send(Frame.DATA, data)
        return bool(data)

    def _too_much_relayed(self) -> Limit | None:
        is_over = self._allowance and self._relayed_bytes > self._allowance.limits.recording_mib * MIB
        return "recording" if is_over else None

    def _kill(self) -> int | None:
        """Ends the child and all that it started. None if some of them would not die."""
        self._parent.settimeout(_REAPING_SECONDS)
        try:
            self._parent.send(b"!")
            status = int(self._parent.recv(32))
        except (OSError, ValueError):
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
            return None
        for pipe in list(self._open):
            while self._relay(pipe):
                pass
        return status

    def _clean(self) -> bool:
        try:
            shutil.rmtree(self._folder)
        except (OSError, RecursionError):
            return False
        return True
