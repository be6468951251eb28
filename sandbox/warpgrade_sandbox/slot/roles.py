"""What a child does, by its slot's role."""

from collections.abc import Callable

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.debugging import DebugJob
from warpgrade_sandbox.protocol.problem_check import FIRST_TO_REPLAY, ProblemCheckJob
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.search import Screening, Search
from warpgrade_sandbox.protocol.slots import Role


def load(role: Role) -> Callable[[Channel, Device], None]:
    """Imports that role's code alone."""
    if role == "capture":
        from warpgrade_sandbox.capture.job import serve

        return serve

    from warpgrade_sandbox.debugging.job import debug
    from warpgrade_sandbox.kernelbench.job import survey
    from warpgrade_sandbox.problem_check.job import check_authors_code
    from warpgrade_sandbox.replay.job import Replayer
    from warpgrade_sandbox.replay.locating.search import answer

    def serve_replay(channel: Channel, device: Device) -> None:
        replayer = Replayer(channel, device)
        while isinstance(job := FIRST_TO_REPLAY.validate_json(channel.receive()), ReplayJob):
            if not replayer.serve(job):
                return
        if isinstance(job, ProblemCheckJob):
            check_authors_code(job, channel, device)
        elif isinstance(job, DebugJob):
            channel.send(debug(job))
        elif isinstance(job, Screening | Search):
            channel.send(answer(job))
        else:
            channel.send(survey(job))

    return serve_replay
