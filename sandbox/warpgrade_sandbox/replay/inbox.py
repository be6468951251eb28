"""Receives on a thread of its own, so that kernels compile while earlier cases are still being checked."""

import queue
import sys
import threading

from warpgrade_sandbox.kernels.compilation import Compilers
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.replay import TO_REPLAY, Finish
from warpgrade_sandbox.protocol.trace import Recording
from warpgrade_sandbox.replay.kernels import Kernels

_SWITCH_SECONDS = 0.0002  # a compiler's thread takes the GIL often, and each time only briefly


class Inbox:
    def __init__(self, channel: Channel, card: Card, compiles: bool) -> None:
        self._arrivals = queue.SimpleQueue[Recording | Finish | Exception | None]()
        self._waiting: list[Recording] = []
        self.kernels = Kernels(card, Compilers(lambda: self._arrivals.put(None)) if compiles else None)
        if compiles:
            sys.setswitchinterval(_SWITCH_SECONDS)
        threading.Thread(target=self._receive, args=(channel,), daemon=True).start()

    def _receive(self, channel: Channel) -> None:
        try:
            while True:
                message = TO_REPLAY.validate_json(channel.receive())
                self.kernels.add(message) if isinstance(message, Kernel) else self._arrivals.put(message)
        except Exception as error:
            self._arrivals.put(error)

    def take(self) -> Recording | Finish:
        """The first recording whose kernels have compiled. Finish comes only when all are answered."""
        while True:
            for position, recording in enumerate(self._waiting):
                # A later call is compared with the first ones, and needs no binary.
                if (
                    position == 0
                    if recording.after
                    else all(
                        c.binary.done()
                        for c in self.kernels.compilations(
                            l for r in recording.calls for t in r for l in t.launches
                        )
                    )
                ):
                    return self._waiting.pop(position)
            match self._arrivals.get():
                case Recording() as recording:
                    self._waiting.append(recording)
                case Finish() as finish:
                    return finish
                case Exception() as error:
                    raise error
