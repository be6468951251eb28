"""A child's line to the service."""

import contextlib
import os

from warpgrade_sandbox.protocol.base import Message


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = os.fdopen(incoming, "rb")
        self._outgoing = os.fdopen(outgoing, "wb")
        self.lock: contextlib.AbstractContextManager[object] = (
            contextlib.nullcontext()
        )  # among several senders

    def receive(self) -> bytes:
        line = self._incoming.readline()
        if not line:
            raise EOFError("the supervisor has gone")
        return line

    def send(self, message: Message) -> None:
        line = message.to_line()
        with self.lock:
            self._outgoing.write(line)
            self._outgoing.flush()
