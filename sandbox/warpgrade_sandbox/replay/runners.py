"""Runs one sequence of configs in an arena, on the executor or on the GPU."""

import math
from collections.abc import Callable, Hashable, Sequence

from warpgrade_sandbox.devices.cuda import api
from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.devices.sim.frame import Wrap
from warpgrade_sandbox.devices.sim.memory import Address, Allocation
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


class ExecutorRunner:
    device = "cpu"

    def __init__(self, choice: Choice, variant: Variant, kernels: Kernels, arena: Arena) -> None:
        self.arena, self.variant, self._kernels = arena, variant, kernels
        self.allocations = {number: Allocation(arena.bytes_of(number).numpy()) for number in choice.buffers}

    def run(self, wrap: Wrap | None = None) -> None:
        races = []
        for allocation in self.allocations.values():
            allocation.loaded_bytes = allocation.stored_bytes = allocation.lane_bytes = 0
        for config in self.variant:
            arguments = [
                Address(self.allocations[a.buffer], a.offset) if isinstance(a, Pointer) else a
                for a in config.arguments
            ]
            program = self._kernels[config].program
            if race := (Executor(program.flow, wrap) if wrap else program.executor).launch(
                config.grid, arguments
            ):
                races.append(race)
        if races:
            raise races[0]


class GpuRunner:
    device = "cuda"

    def __init__(self, variant: Variant, kernels: Kernels, arena: Arena) -> None:
        self.arena, self.variant = arena, variant
        self._launchers = []
        for config in variant:
            arguments = [
                arena.address_of(a.buffer) + a.offset if isinstance(a, Pointer) else a
                for a in config.arguments
            ]
            binary, types = kernels.binary(config), kernels[config].program.types
            self._launchers.append(api.Launcher(binary, config.grid, types, arguments))

    def enqueue(self) -> None:
        for launcher in self._launchers:
            launcher()

    def finish(self) -> None:
        api.synchronize()
        self.arena.check_guards()

    def run(self) -> None:
        self.enqueue()
        self.finish()
