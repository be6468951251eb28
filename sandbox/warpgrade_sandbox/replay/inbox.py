"""Receives on a thread of its own, so that kernels compile while earlier cases are still being checked."""

import queue
import sys
import threading
from collections.abc import Callable, Collection

from warpgrade_sandbox.kernels.compilation import Compilation, Compilers, Lookup
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.replay import TO_REPLAY, Finish
from warpgrade_sandbox.protocol.trace import Recording
from warpgrade_sandbox.replay.kernels import Kernels

_SWITCH_SECONDS = 0.0002  # a compiler's thread takes the GIL often, and each time only briefly


class Inbox:
    def __init__(
        self,
        receive: Callable[[], bytes],
        card: Card,
        timed: Collection[str],
        compiles: bool,
        lookup: Lookup | None,
    ) -> None:
        self._arrivals, self._timed = queue.SimpleQueue[Recording | Finish | Exception | None](), timed
        self.waiting: list[Recording] = []
        self.kernels = Kernels(
            card, Compilers(lambda: self._arrivals.put(None), lookup) if compiles else None
        )
        if compiles:
            sys.setswitchinterval(_SWITCH_SECONDS)
        threading.Thread(target=self._receive, args=(receive,), daemon=True).start()

    def _receive(self, receive: Callable[[], bytes]) -> None:
        try:
            while True:
                if isinstance(message := TO_REPLAY.validate_json(receive()), Kernel):
                    self.kernels.add(message)
                    continue
                if isinstance(message, Recording) and message.case in self._timed:
                    for compilation in self._compilations(message):
                        compilation.make_exact()
                self._arrivals.put(message)
        except Exception as error:
            self._arrivals.put(error)

    def _compilations(self, recording: Recording) -> list[Compilation]:
        traces = (trace for readings in recording.calls for trace in readings)
        return self.kernels.compilations(launch for trace in traces for launch in trace.launches)

    def take(self, meanwhile: Callable[[], bool]) -> Recording | Finish:
        """The first recording whose kernels have compiled. Finish comes only when all are answered.

        While there is none, `meanwhile` is called for as long as it finds something to do.
        """
        while True:
            for position, recording in enumerate(self.waiting):
                is_ready = all(one.binary.done() for one in self._compilations(recording))
                # A later call is compared with the first ones, and needs no binary.
                if position == 0 if recording.after else is_ready:
                    return self.waiting.pop(position)
            if self._arrivals.empty() and meanwhile():
                continue
            match self._arrivals.get():
                case Recording() as recording:
                    self.waiting.append(recording)
                case Finish() as finish:
                    return finish
                case Exception() as error:
                    raise error
