"""Relays between the service and a child, and kills the child at a limit."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time

from warpgrade_sandbox.protocol.base import KIB, MIB
from warpgrade_sandbox.protocol.slots import FRAME_HEADER, Allowance, Ending, Frame, Limit, SlotConfig
from warpgrade_sandbox.slot import linux
from warpgrade_sandbox.slot.usage import CpuTimes, Meter

POLL_SECONDS = 0.02
_REAPING_SECONDS = 30
_GROWTH_BYTES, _GROWTH_SECONDS = 8 * MIB, 0.25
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
    while _Child(config, service, parent, meter).serve() and reusable:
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
        self._exit = linux.watch_exit(self._pid)
        self._open = {self._from_child, self._printed}
        self._unsent, self._output = bytearray(), bytearray()
        self._output_cut = self._stopped = False
        self._relayed_bytes = 0
        self._allowance: Allowance | None = None
        self._deadline = 0.0
        self._started = CpuTimes()

    def serve(self) -> bool:
        """Sees one job through. Returns whether nothing of it is left."""
        limit = self._watch()
        starved_seconds = self._meter.starved_seconds(self._pid, self._started) if limit == "time" else 0.0
        os.killpg(self._pid, signal.SIGKILL)
        # Closing a CUDA context takes a while, and a service that said STOP has no use for the status.
        status = None if self._stopped else self._reap()
        for pipe in list(self._open):
            while self._relay(pipe):
                pass
        output = self._output.decode(errors="replace")
        if self._allowance is None and not self._stopped:
            raise Refusal(f"its child ended with status {status}: {output}")
        ending = Ending(
            status=-signal.SIGKILL if status is None else status,
            limit=limit or self._too_much_relayed(),
            output=output,
            output_cut=self._output_cut,
            starved_seconds=starved_seconds,
        )
        self._service.send(Frame.ENDED, ending.model_dump_json().encode())
        if self._stopped:
            status = self._reap()
        for pipe in (self._to_child, self._from_child, self._printed, self._exit):
            os.close(pipe)
        while not self._stopped:  # what was already on its way must not reach the next child
            self._stopped = self._service.receive()[0] == Frame.STOP
        return status is not None and self._clean()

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
                    return self._name_the_overrun(self._allowance)
                next_poll = time.monotonic() + POLL_SECONDS
            if has_exited:
                break
        return None

    def _name_the_overrun(self, allowance: Allowance) -> Limit:
        """The job has failed. If it is filling memory, it gets the verdict that a faster host would give."""
        while time.monotonic() < self._deadline + allowance.seconds:
            before = self._meter.resident_bytes(self._pid)
            time.sleep(_GROWTH_SECONDS)
            if self._meter.broken_limit(self._pid, allowance.limits) == "memory":
                return "memory"
            if self._meter.resident_bytes(self._pid) - before < _GROWTH_BYTES:
                break
        return "time"

    def _obey(self, kind: Frame, payload: bytes) -> None:
        if kind == Frame.DATA:
            self._unsent += payload
        elif kind == Frame.START:
            if self._allowance is None:
                self._output.clear()  # start-up warnings are not the student's
                self._output_cut = False
            self._allowance = Allowance.model_validate_json(payload)
            self._deadline = time.monotonic() + self._allowance.seconds
            self._started = self._meter.cpu_times(self._pid)
        elif kind == Frame.IDLE:
            self._allowance = None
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

    def _reap(self) -> int | None:
        """Waits for the child and all that it started. None if some of them would not die."""
        self._parent.settimeout(_REAPING_SECONDS)
        try:
            self._parent.send(b"!")
            return int(self._parent.recv(32))
        except (OSError, ValueError):
            return None

    def _clean(self) -> bool:
        try:
            shutil.rmtree(self._folder)
        except (
            OSError,
            RecursionError,
        ):  # these two cope with any depth, and with folders that deny their owner
            for command in (["/bin/chmod", "-R", "u+rwx"], ["/bin/rm", "-rf"]):
                with contextlib.suppress(OSError):
                    subprocess.run([*command, self._folder], stderr=subprocess.DEVNULL, check=False)
        return not os.path.lexists(self._folder)
