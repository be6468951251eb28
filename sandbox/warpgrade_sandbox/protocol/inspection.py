"""A look inside a submission, apart from its grade. Replay is sent all of it at once, and answers once."""

from warpgrade_sandbox.protocol.base import Message
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.trace import Recording


class Inspection(Message):
    """The kernels are in literal IR. A case that capture never reached has no recording."""

    replay: ReplayJob
    kernels: list[Kernel]
    recordings: dict[str, Recording]  # by case
