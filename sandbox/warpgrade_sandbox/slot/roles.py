"""What a child does, by its slot's role."""

import functools
from collections.abc import Callable

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.protocol.binaries import CompileJob
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.debugging import DebugJob
from warpgrade_sandbox.protocol.problem_check import FIRST_TO_REPLAY, ProblemCheckJob
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.search import Screening, Search
from warpgrade_sandbox.protocol.slots import SlotConfig
from warpgrade_sandbox.slot.warm_up import compile_again, warm_up

# Readies a new child, and if the flag is set spends time on making it quick. The result serves its job.
Prepare = Callable[[Channel, Device, bool], Callable[[], None]]


def load(config: SlotConfig) -> Prepare:
    """Imports that role's code alone."""
    return _capture(config) if config.role == "capture" else _replay(config)


def _capture(config: SlotConfig) -> Prepare:
    from warpgrade_sandbox.capture.job import prepare

    def prepare_capture(channel: Channel, device: Device, is_warm: bool) -> Callable[[], None]:
        lightly = functools.partial(warm_up, device, compiles=False)
        serve = prepare(channel, device, config.assistants if is_warm else 0, lightly)
        if is_warm:
            warm_up(device)
        return serve

    return prepare_capture


def _replay(config: SlotConfig) -> Prepare:
    from warpgrade_sandbox.debugging.job import debug
    from warpgrade_sandbox.kernelbench.job import survey
    from warpgrade_sandbox.kernels.packing import compile_and_pack
    from warpgrade_sandbox.problem_check.job import check_authors_code
    from warpgrade_sandbox.replay.job import Replayer
    from warpgrade_sandbox.replay.loading import load_common_kernels
    from warpgrade_sandbox.replay.locating.search import answer
    from warpgrade_sandbox.replay.switchboard import Switchboard

    def serve(channel: Channel, device: Device) -> None:
        replayer = Replayer(switchboard := Switchboard(channel), device)
        while isinstance(job := FIRST_TO_REPLAY.validate_json(switchboard.receive()), ReplayJob):
            if not replayer.serve(job):
                return
        if isinstance(job, ProblemCheckJob):
            check_authors_code(job, channel, device)
        elif isinstance(job, DebugJob):
            channel.send(debug(job))
        elif isinstance(job, Screening | Search):
            channel.send(answer(job))
        elif isinstance(job, CompileJob):
            channel.send(compile_and_pack(job))
        else:
            channel.send(survey(job))

    def prepare_replay(channel: Channel, device: Device, is_warm: bool) -> Callable[[], None]:
        if device.runs_binaries and not config.once:
            load_common_kernels(device)
        if device.runs_binaries and is_warm:
            compile_again()
        return functools.partial(serve, channel, device)

    return prepare_replay
