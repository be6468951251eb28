"""Plans a checked module once, then launches it on chunks of the grid."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from warpgrade_sandbox.devices.sim import (  # noqa: F401  (they register their operations)
    arithmetic,
    assembly,
    conversions,
    debugging,
    descriptors,
    libdevice,
    pointers,
    products,
    races,
    reductions,
    tensors,
    transfers,
)
from warpgrade_sandbox.devices.sim.control import branch
from warpgrade_sandbox.devices.sim.frame import BUILDERS, Frame, Routine, Run, Wrap
from warpgrade_sandbox.devices.sim.memory import Binding, History
from warpgrade_sandbox.devices.sim.values import Pointers, Value, from_python
from warpgrade_sandbox.devices.work import Address, BoundLaunch, Watch
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.model import Block, Operation

# Enough to hide Python's cost per operation, and few enough to stay in the processor's cache.
CHUNK_LANES = 1 << 17

# What the executor runs without a builder: functions, and the ends of blocks.
STRUCTURE = frozenset(
    {
        "tt.func",
        "tt.return",
        "tt.reduce.return",
        "tt.scan.return",
        "scf.yield",
        "scf.condition",
        "cf.br",
        "cf.cond_br",
    }
)


class Executor:
    def __init__(self, flow: DataFlow, wrap: Wrap = lambda op, step: step) -> None:
        self.flow, self._wrap = flow, wrap
        self._routines: dict[Block, Routine] = {}
        self._entry = self.routine(flow.module.entry.regions[0])
        self._makes_pointers = flow.module.has("tt.int_to_ptr")
        self._checks_races = not flow.synchronises()
        # In step, the holder of a spin lock would wait for those who wait for it.
        spins = flow.synchronises() and flow.module.has("scf.while") and flow.module.has("tt.atomic_cas")
        self._spins, self._widest_tensor = spins, flow.module.widest_tensor()

    def launch(self, launch: BoundLaunch, watch: Watch) -> None:
        """Raises a Fault where the kernel cannot go on."""
        total, arguments = math.prod(launch.grid), launch.arguments
        run = Run(launch, watch, self._bind(launch, total))
        values = [
            Pointers(np.array([position]), np.array([argument.offset]), np.zeros(1, np.int64))
            if isinstance(argument, Address)
            else from_python([argument], self.flow.module.parameters.types[position].element)
            for position, argument in enumerate(arguments)
        ]
        chunk = 1 if self._spins else max(1, CHUNK_LANES // self._widest_tensor)
        with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
            for start in range(0, total, chunk):
                self._entry(Frame(run, np.arange(start, min(start + chunk, total))), values)

    def _bind(self, launch: BoundLaunch, programs: int) -> dict[int, Binding]:
        effects, names = self.flow.effects, dict(enumerate(self.flow.module.parameters.names))
        addresses = {at: to for at, to in enumerate(launch.arguments) if isinstance(to, Address)}
        reads, writes = effects.reads, effects.writes
        if self._makes_pointers:
            for position, allocation in enumerate(launch.reachable, start=len(names)):
                addresses[position], names[position] = (
                    Address(allocation, 0),
                    "a tensor reached by its address",
                )
            reads = writes = set(addresses)
        read = {addresses[position].allocation for position in reads}
        written = {addresses[position].allocation for position in writes}
        histories: dict[object, History] = {
            allocation: races.new_history(allocation.nbytes, effects.narrowest_bytes, allocation in read)
            for allocation in written
            if self._checks_races and programs > 1
        }
        return {at: Binding(names[at], to, histories.get(to.allocation)) for at, to in addresses.items()}

    def routine(self, region: list[Block]) -> Routine:
        if not region:
            return lambda frame, arguments: ()
        if region[0] not in self._routines:
            for block in reversed(region):
                self._routines[block] = self._plan(block, may_forget=len(region) == 1)
        return self._routines[region[0]]

    def _plan(self, block: Block, may_forget: bool) -> Routine:
        *body, last = block.operations
        dead = _last_uses(block) if may_forget else {}
        steps = [
            (self._wrap(op, BUILDERS[op.name](op, self)), op.operands, op.results, dead.get(op, ()))
            for op in body
        ]
        finish = self._plan_ending(last)

        def routine(frame: Frame, arguments: Sequence[Value]) -> Sequence[Value]:
            frame.update(zip(block.arguments, arguments, strict=True))
            for step, operands, results, forgotten in steps:
                produced = step(frame, *[frame[number] for number in operands])
                for number, value in zip(results, produced, strict=True):
                    frame[number] = value
                for number in forgotten:
                    del frame[number]
            return finish(frame)

        return routine

    def _plan_ending(self, last: Operation) -> Callable[[Frame], Sequence[Value]]:
        if not last.successors:
            return lambda frame: [frame[number] for number in last.operands]

        def jump(routine: Routine, passed: list[int]) -> Callable[[Frame], Sequence[Value]]:
            return lambda frame: routine(frame, [frame[number] for number in passed])

        jumps = list(map(jump, (self._routines[block] for block in last.successors), last.branch_operands()))
        if len(jumps) == 1:
            return jumps[0]
        return lambda frame: branch(frame, frame[last.operands[0]], jumps[0], jumps[1])


def _last_uses(block: Block) -> dict[Operation, list[int]]:
    """After which operation each of the block's tensors can be dropped, so that its memory is reused."""
    last_user: dict[int, Operation] = {}
    for operation in block.operations:
        for inner in operation.walk():
            last_user.update((number, operation) for number in inner.operands if number in last_user)
        results = zip(operation.results, operation.signature.results, strict=True)
        last_user.update((number, operation) for number, type_ in results if type_.shape)
    dead: dict[Operation, list[int]] = {}
    for number, operation in last_user.items():
        dead.setdefault(operation, []).append(number)
    return dead
