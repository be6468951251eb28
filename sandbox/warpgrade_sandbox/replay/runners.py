"""Runs one sequence of configs in an arena, on the executor or on the GPU."""

import math
from collections.abc import Callable, Hashable, Sequence

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.sim.frame import Wrap
from warpgrade_sandbox.devices.work import Address, BoundLaunch, Watch
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.trace import Config, Launch, Pointer
from warpgrade_sandbox.replay.arena import Arena
from warpgrade_sandbox.replay.choices import Choice
from warpgrade_sandbox.replay.kernels import Kernels

Variant = Sequence[Config]


def variants(launches: Sequence[Launch], identity: Callable[[Config], Hashable]) -> list[Variant]:
    """Enough sequences, of one config for each launch, that every distinct config is in one."""
    distinct = [list({identity(config): config for config in launch}.values()) for launch in launches]
    return [[configs[turn % len(configs)] for configs in distinct] for turn in range(max(map(len, distinct)))]


def executor_variants(choice: Choice, kernels: Kernels) -> list[Variant]:
    # Warps and stages mean nothing to the executor.
    return variants(choice.launches, lambda c: (kernels[c].program.clean_text, c.grid, c.arguments))


def gpu_variants(choice: Choice, kernels: Kernels) -> list[Variant]:
    return variants([kernels.fitting(launch) for launch in choice.launches], lambda config: config)


def lanes(choice: Choice, kernels: Kernels) -> int:
    """A rough measure of the executor's work."""
    return sum(
        max(math.prod(config.grid) * kernels[config].program.widest_tensor for config in launch)
        for launch in choice.launches
    )


class Runner:
    def __init__(self, device: Device, variant: Variant, kernels: Kernels, arena: Arena) -> None:
        self.device, self.arena, self.variant = device, arena, variant
        self.allocations = arena.allocations

        def bound(config: Config) -> BoundLaunch:
            arguments = [
                Address(self.allocations[a.buffer], a.offset) if isinstance(a, Pointer) else a
                for a in config.arguments
            ]
            return BoundLaunch(kernels[config], config.grid, arguments)

        self._start = device.prepare(list(map(bound, variant)))
        self.warnings: list[Remark] = []

    def enqueue(self) -> None:
        self._start(Watch())

    def finish(self) -> None:
        self.device.finish()
        self.arena.check_guards()

    def run(self, wrap: Wrap | None = None) -> None:
        for allocation in self.allocations.values():
            allocation.loaded_bytes = allocation.stored_bytes = allocation.lane_bytes = 0
        self._start(watch := Watch(wrap, warnings=self.warnings))
        self.finish()
        if watch.races:
            raise watch.races[0]
