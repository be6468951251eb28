"""Runs one plan on one device, in an arena of its own."""

import functools
from collections.abc import Callable, Iterable

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.sim.frame import Wrap
from warpgrade_sandbox.devices.work import Allocation, BoundLaunch, BoundTorchStep, Watch, Work
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import ITEM_BYTES
from warpgrade_sandbox.protocol.trace import Launch, Pointer, TorchStep
from warpgrade_sandbox.replay.arena import Arena, poison_of_width
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.torch_steps import TorchCall
from warpgrade_sandbox.tracing.flow import Span


class Runner:
    def __init__(self, device: Device, plan: Plan, limits: Limits, arena: Arena | None = None) -> None:
        """An arena that is given must be of a plan with the same buffers."""
        self.device, self.plan, self._limits = device, plan, limits
        self.arena = arena or Arena(plan, device, limits)
        self.allocations = self.arena.allocations
        self.warnings: list[Remark] = []
        self._work = {
            index: self._launch(step) if isinstance(step, Launch) else self._torch_step(index, step)
            for index, step in zip(plan.indices, plan.steps, strict=True)
        }
        if plan.excused and not device.sees_every_fault:
            self._settle_the_excused()
        self._start = device.prepare(list(self._work.values()))

    def _launch(self, launch: Launch) -> BoundLaunch:
        kernel = self.plan.kernels[launch]
        arguments = [
            one
            if not isinstance(one, Pointer)
            else self.arena.address(one)
            if type_.pointer
            else self._integer(one)
            for one, type_ in zip(launch.arguments, kernel.program.types, strict=True)
        ]
        reachable = [self.allocations[number] for number in launch.reachable]
        return BoundLaunch(kernel, launch.grid, arguments, reachable, self.arena.addresses)

    def _integer(self, pointer: Pointer) -> int:
        return int(self.arena.address(pointer))

    def _torch_step(self, index: int, step: TorchStep) -> BoundTorchStep:
        run: Callable[[], object]
        if index in self.plan.refused:
            run = functools.partial(self._poison, step)
        else:
            run = TorchCall(step, self.arena.tensor, self._integer)
        reads, writes = (
            frozenset(self.allocations[v.buffer] for v in vs) for vs in (step.sources, step.results)
        )
        extents: dict[Allocation, range] = {}
        for buffer, start, end in map(Span.of, (*step.sources, *step.results)):
            known = extents.get(self.allocations[buffer], range(start, end))
            extents[self.allocations[buffer]] = range(min(start, known.start), max(end, known.stop))
        return BoundTorchStep(run, reads, writes, extents)

    def _poison(self, step: TorchStep) -> None:
        for view in step.results:
            self.arena.bits(view).fill_(poison_of_width(ITEM_BYTES[view.dtype]))

    def _settle_the_excused(self) -> None:
        """Works them out once, with no input there, and from then on copies what they gave.

        On a GPU a kernel can write where the trace does not show, and so could slip an input into one.
        """
        self.arena.load({})
        has_launched = False
        for index, work in self._work.items():
            has_launched |= isinstance(work, BoundLaunch)
            if index not in self.plan.reached:
                self.device.run([work])
            if has_launched and index in self.plan.excused and isinstance(work, BoundTorchStep):
                assert isinstance(work.run, TorchCall)
                kept = [(result, result.clone()) for result in work.run.results]
                self._work[index] = BoundTorchStep(functools.partial(_copy, kept), frozenset(), work.writes)

    @property
    def work(self) -> Work:
        """One for each of the plan's steps."""
        return list(self._work.values())

    def unwritten(self, name: str, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """After a run. A fill would hide what no kernel writes, so that takes another without it."""
        runner = self
        if unfilled := self.plan.without_output_fills():
            runner = Runner(self.device, unfilled, self._limits)
            runner.arena.load(inputs)
            runner.run()
        return runner.arena.unwritten(name)

    def torch_work(self) -> Work:
        return [work for work in self._work.values() if isinstance(work, BoundTorchStep)]

    def enqueue(self, watch: Watch | None = None) -> None:
        try:
            self._start(watch or Watch())
        except Fault:
            self.device.finish()  # a torch step may only be the first to notice that a kernel has failed
            raise

    def finish(self) -> None:
        self.device.finish()
        self.arena.check_guards()

    def run(self, wrap: Wrap | None = None) -> None:
        for allocation in self.allocations.values():
            allocation.loaded_bytes = allocation.stored_bytes = allocation.lane_bytes = 0
        self.enqueue(watch := Watch(wrap, warnings=self.warnings))
        self.finish()
        if watch.races:
            raise watch.races[0]


def _copy(pairs: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
    for target, source in pairs:
        target.copy_(source)
