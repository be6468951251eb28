"""Replay's questions to the service, which may come from any thread, and their answers."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future

from warpgrade_sandbox.kernels.compiler import Binary
from warpgrade_sandbox.kernels.packing import unpacked
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.binaries import MAX_IR_CHARS, FoundBinary, WantsBinary, Whose
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.kernels import KernelOptions
from warpgrade_sandbox.protocol.replay import ANSWER_STARTS, ANSWERS, GpuNews, GpuUse, WantsGpu


class Switchboard:
    """Once it is open, a thread reads the channel, and all that is no answer waits for `receive`."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self.send = channel, channel.send
        self._lines: queue.SimpleQueue[bytes | Exception] | None = None
        self._numbers = itertools.count()
        self._awaited: dict[int, Future[Binary | None]] = {}
        self._changed = threading.Condition()
        self._use: GpuUse = "none"
        self._is_granted = self._is_in_use = self._is_recalled = False

    def open(self) -> None:
        if self._lines is None:
            self._lines, self._channel.lock = queue.SimpleQueue(), threading.Lock()
            threading.Thread(target=self._read, args=(self._lines,), daemon=True).start()

    def receive(self) -> bytes:
        if isinstance(line := self._lines.get() if self._lines else self._channel.receive(), Exception):
            raise line
        return line

    def _read(self, lines: queue.SimpleQueue[bytes | Exception]) -> None:
        try:
            while True:
                if not (line := self._channel.receive()).startswith(ANSWER_STARTS):
                    lines.put(line)
                elif isinstance(answer := ANSWERS.validate_json(line), FoundBinary):
                    self._awaited.pop(answer.number).set_result(
                        unpacked(answer.binary) if answer.binary else None
                    )
                else:
                    self._hear(answer)
        except Exception as error:
            lines.put(error)

    def look_up(self, whose: Whose, program: Program, options: KernelOptions) -> Future[Binary | None]:
        found = Future[Binary | None]()
        if len(program.clean_text) > MAX_IR_CHARS:
            found.set_result(None)
        else:
            self._awaited[number := next(self._numbers)] = found
            self.send(WantsBinary(number=number, whose=whose, ir=program.clean_text, options=options))
        return found

    @contextlib.contextmanager
    def gpu(self, use: GpuUse) -> Iterator[None]:
        """Waits for a turn. One that is shared is kept afterwards, until somebody wants the GPU alone."""
        with self._changed:
            self._is_in_use = True
            if self._use != use:
                self._ask(use)
            self._changed.wait_for(lambda: self._is_granted)
        try:
            yield
        finally:
            with self._changed:
                self._is_in_use = False
                if self._is_recalled or use == "alone":
                    self._ask("none")

    def leave_gpu(self) -> None:
        with self._changed:
            if self._use != "none":
                self._ask("none")

    def _ask(self, use: GpuUse) -> None:
        self._use, self._is_granted, self._is_recalled = use, False, False
        self.send(WantsGpu(use=use))

    def _hear(self, news: GpuNews) -> None:
        with self._changed:
            if news.turn == "granted":
                self._is_granted = True
                self._changed.notify_all()
            elif self._is_granted:  # or it is about a turn that has been left
                self._is_recalled = True
                if not self._is_in_use:
                    self._ask("none")
