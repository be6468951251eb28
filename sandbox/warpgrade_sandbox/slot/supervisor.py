"""Relays between the service and a child, and kills the child at a limit."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time

from warpgrade_sandbox.protocol.base import KIB, MIB
from warpgrade_sandbox.protocol.slots import FRAME_HEADER, Allowance, Ending, Frame, Limit, SlotConfig
from warpgrade_sandbox.slot import linux, signals
from warpgrade_sandbox.slot.container_memory import ContainerMemory
from warpgrade_sandbox.slot.referee import Referee
from warpgrade_sandbox.slot.usage import Meter

_REPORT_SECONDS = 0.1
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
    hurry = b""
    while (child := _Child(config, service, parent, meter, hurry)).serve() and reusable:
        hurry = child.hurry


class _Child:
    def __init__(
        self, config: SlotConfig, service: Service, parent: socket.socket, meter: Meter, hurry: bytes
    ) -> None:
        self.hurry = b""  # what STOP has said of the next child
        self._service, self._parent, self._meter = service, parent, meter
        self._folder = tempfile.mkdtemp(dir=config.scratch)
        child_reads, self._to_child = os.pipe()
        self._from_child, child_writes = os.pipe()
        self._printed, child_prints = os.pipe()
        theirs = [child_reads, child_writes, child_prints]
        parent.settimeout(None)
        try:
            socket.send_fds(parent, [hurry + os.fsencode(self._folder)], theirs)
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
        self._referee: Referee | None = None  # while a job runs
        self._has_exited = self._is_starved = self._is_paused = False
        self._container_memory = ContainerMemory() if config.confinement == "container" else None

    def serve(self) -> bool:
        """Sees one job through. Returns whether nothing of it is left."""
        limit = self._watch()
        status = self._kill()
        is_killed = self._has_exited and (status is None or signals.is_from_outside(status))
        # Closing a CUDA context takes a while, and a service that said STOP need not wait for that.
        is_gone = not self._stopped and self._hear_from_parent() is not None
        for pipe in list(self._open):
            while self._relay(pipe):
                pass
        output = self._output.decode(errors="replace")
        if self._referee is None and not self._stopped:
            if not is_killed:
                raise Refusal(f"its child ended with status {status}: {output}")
            print("Its child was killed from outside while it waited.", file=sys.stderr)
            return False
        limit = limit or self._too_much_relayed()
        if is_killed and self._container_memory and self._container_memory.ran_out():
            limit = limit or "memory"
        ending = Ending(
            status=-signal.SIGKILL if status is None else status,
            limit=limit,
            mishap=None if limit else "killed" if is_killed else "starved" if self._is_starved else None,
            lap=self._referee.allowance.lap if self._referee else None,
            output=output,
            output_cut=self._output_cut,
        )
        self._service.send(Frame.ENDED, ending.model_dump_json().encode())
        if self._stopped:
            is_gone = self._hear_from_parent() is not None
        for pipe in (self._to_child, self._from_child, self._printed, self._exit):
            os.close(pipe)
        while not self._stopped:  # what was already on its way must not reach the next child
            kind, self.hurry = self._service.receive()
            self._stopped = kind == Frame.STOP
        return is_gone and self._clean()

    def _watch(self) -> Limit | None:
        next_poll = next_report = 0.0
        while not (self._stopped or self._has_exited or self._is_starved):
            timeout = None if self._referee is None else max(0.0, next_poll - time.monotonic())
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
            self._has_exited = self._exit in readable
            if (referee := self._referee) and (self._has_exited or time.monotonic() >= next_poll):
                if limit := self._too_much_relayed() or referee.broken_limit(
                    self._has_exited, self._is_paused
                ):
                    return limit
                self._is_starved = referee.is_starved and not self._has_exited
                if (now := time.monotonic()) >= next_report:
                    self._service.send(Frame.SPENT, referee.spent.model_dump_json().encode())
                    next_report = now + _REPORT_SECONDS
                next_poll = now + referee.pause_seconds
        return "time" if self._referee and self._referee.has_overrun else None

    def _obey(self, kind: Frame, payload: bytes) -> None:
        if kind == Frame.DATA:
            self._unsent += payload
        elif kind == Frame.START:
            if self._referee is None:
                self._output.clear()  # start-up warnings are not the student's
                self._output_cut = False
            self._referee = Referee(self._pid, Allowance.model_validate_json(payload), self._meter)
        elif kind == Frame.IDLE:
            self._referee = None
        elif kind in (Frame.PAUSE, Frame.RESUME):
            self._is_paused = kind == Frame.PAUSE
        else:
            self._stopped, self.hurry = True, payload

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
            kept = (
                self._referee.allowance.limits.output_kib * KIB if self._referee else _START_UP_OUTPUT_BYTES
            )
            self._output_cut |= len(self._output) + len(data) > kept
            self._output += data[: kept - len(self._output)]
        else:
            self._relayed_bytes += len(data)
            if not (self._too_much_relayed() or (self._referee and self._referee.has_overrun)):
                self._service.send(Frame.DATA, data)
        return bool(data)

    def _too_much_relayed(self) -> Limit | None:
        is_over = self._referee and self._relayed_bytes > self._referee.allowance.limits.recording_mib * MIB
        return "recording" if is_over else None

    def _kill(self) -> int | None:
        """Has all of the job killed. Returns the status of a child that had exited, if its parent still answers."""
        # Those that outlive it are only stopped at first, so that the parent sees who had died before.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGSTOP if self._has_exited else signal.SIGKILL)
        self._parent.settimeout(_REAPING_SECONDS)
        with contextlib.suppress(OSError):
            self._parent.send(b"!")
        status = self._hear_from_parent()
        if status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
        return int(status) if status and self._has_exited else None

    def _hear_from_parent(self) -> bytes | None:
        try:
            return self._parent.recv(32) or None
        except OSError:
            self._parent.close()  # a late answer must not pass for the next one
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
