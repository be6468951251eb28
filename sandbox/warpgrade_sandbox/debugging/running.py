"""One run of a plan, watched. It goes on past an access out of bounds, as a GPU would."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.debugging.lanes import TRANSFERS, lanes_of, programs_with
from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.pointers import MASK_OPERAND
from warpgrade_sandbox.devices.sim.values import Value, from_python
from warpgrade_sandbox.devices.work import BoundLaunch, Watch
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Module, Operation
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.debugging import ProgramId
from warpgrade_sandbox.protocol.trace import TorchStep
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.replay.runner import Runner

_MOST_FAULTS = 4
_TOO_LONG = "The debugger stopped here, because the run takes too long. Try a smaller shape."
_ENDLESS = (
    "The debugger stopped {} in this `while` loop, because the run takes too long. The loop may never end."
)


class SeenEnough(Exception):
    pass


@dataclass
class _Loop:
    """The outermost `while` that is running."""

    op: Operation
    frame: Frame  # of programs that are still in it
    began: float


class Watcher:
    def before_launch(self, number: int, launch: BoundLaunch) -> None:
        pass

    def after_torch(self, step: TorchStep) -> None:
        pass

    def wrap(self, module: Module, op: Operation, step: Step) -> Step:
        return step


class WatchedRun:
    def __init__(self, runner: Runner, inputs: Tensors, watcher: Watcher, seconds: float) -> None:
        self.faults: list[Remark] = []
        self.culprit: ProgramId | None = None  # in which the first fault lies
        self.ran_to_the_end = False
        self._watcher, self._launch = watcher, -1
        self._seconds, self._deadline = seconds, time.thread_time() + seconds
        self._loop: _Loop | None = None
        self._watch = Watch()
        self._frame: Frame | None = None
        runner.arena.load(inputs)
        runner.device.generator.manual_seed(0)  # a random torch step must give every run the same
        try:
            self._run(runner)
            self.ran_to_the_end = True
        except Fault as fault:
            self._note(fault)
        except SeenEnough:
            pass
        self.faults += self._watch.warnings[:1]

    def _run(self, runner: Runner) -> None:
        executor_of: Callable[..., Executor] = functools.cache(
            lambda program: Executor(program.flow, functools.partial(self._wrap, program.module))
        )
        for step, work in zip(runner.plan.steps, runner.work, strict=True):
            if isinstance(work, BoundLaunch):
                self._launch += 1
                self._watcher.before_launch(self._launch, work)
                executor_of(work.kernel.program).launch(work, self._watch)
                for race in self._watch.races[:1]:
                    self._note(race)
                self._watch.races.clear()
            elif isinstance(step, TorchStep):
                work.run()
                self._watcher.after_torch(step)

    def _note(self, fault: Fault, program: int | None = None) -> None:
        is_known = any((one.code, one.line) == (fault.remark.code, fault.remark.line) for one in self.faults)
        if not is_known and len(self.faults) < _MOST_FAULTS:
            self.faults.append(fault.remark)
        if program is None and self._frame is not None:
            program = self._frame.run.described_in(fault.remark.message)
        if self.culprit is None and program is not None:
            self.culprit = ProgramId(launch=self._launch, number=program)

    def _wrap(self, module: Module, op: Operation, step: Step) -> Step:
        watched = self._watcher.wrap(module, op, self._lenient(op, step) if op.name in TRANSFERS else step)

        def timed(frame: Frame, *operands: Value) -> Sequence[Value]:
            self._frame = frame
            if time.thread_time() > self._deadline:
                raise self._out_of_time(op)
            if op.name != "scf.while":
                if self._loop and frame.run is self._loop.frame.run:
                    self._loop.frame = frame
                return watched(frame, *operands)
            outer, self._loop = self._loop, self._loop or _Loop(op, frame, time.thread_time())
            results = watched(frame, *operands)
            self._loop = outer
            return results

        return timed

    def _out_of_time(self, op: Operation) -> Fault:
        if (loop := self._loop) and self._deadline - loop.began > self._seconds / 2:
            program = loop.frame.run.describe(int(loop.frame.programs[0]))
            return Fault("time-limit", _ENDLESS.format(program), loop.op.line)
        return Fault("time-limit", _TOO_LONG, op.line)

    def _lenient(self, op: Operation, step: Step) -> Step:
        """Lanes that leave their buffer write nothing, and read NaN, or 0 as integers."""
        mask_at = MASK_OPERAND.get(op.name)
        if not mask_at or not op.signature.arguments[0].shape:
            return step

        def lenient(frame: Frame, *operands: Value) -> Sequence[Value]:
            try:
                return step(frame, *operands)
            except Fault as fault:
                if fault.remark.code != "out-of-bounds":
                    raise
                (lanes, *others) = lanes_of(op, frame, operands)
                if others:  # those of one tensor may already have been written
                    raise
                self._note(fault, int(programs_with(lanes.outside, frame)[0]))
            inside = lanes.live & ~lanes.outside
            results = step(frame, *operands[:mask_at], inside, *operands[mask_at + 1 :])
            if op.name == "tt.load" and op.type.is_float:
                return (np.where(lanes.outside, from_python([np.nan], op.type.element), results[0]),)
            return results

        return lenient
