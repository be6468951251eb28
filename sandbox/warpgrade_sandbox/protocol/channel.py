"""A child's line to the service."""

import os

from warpgrade_sandbox.protocol.base import Message


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = os.fdopen(incoming, "rb")
        self._outgoing = os.fdopen(outgoing, "wb")

    def receive(self) -> bytes:
        line = self._incoming.readline()
        if not line:
            raise EOFError("the supervisor has gone")
        return line

    def send(self, message: Message) -> None:
        self._outgoing.write(message.to_line())
        self._outgoing.flush()
