"""Which line, in which program, last wrote each element."""

from collections.abc import Sequence

import numpy as np

from warpgrade_sandbox.debugging.lanes import lanes_of
from warpgrade_sandbox.debugging.prints import cut, printed_by
from warpgrade_sandbox.debugging.running import Watcher
from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.values import Array, Value
from warpgrade_sandbox.devices.work import Allocation, BoundLaunch
from warpgrade_sandbox.kernels.ir.dataflow import WRITES
from warpgrade_sandbox.kernels.ir.model import Module, Operation
from warpgrade_sandbox.protocol.debugging import Writer
from warpgrade_sandbox.protocol.task import ITEM_BYTES
from warpgrade_sandbox.protocol.trace import TorchStep, View

_MOST_PRINTED_CHARS = 20_000
_NOBODY = -1


def _through(view: View, flat: Array) -> Array:
    strides = [stride * flat.itemsize for stride in view.strides]
    return np.lib.stride_tricks.as_strided(flat[view.offset :], view.shape, strides)


class Writers(Watcher):
    """It also hears the prints of all programs."""

    def __init__(self, allocations: dict[int, Allocation], widths: dict[int, int]) -> None:
        self.writers: list[Writer] = []
        self.printed = ""
        self._places: dict[tuple[int | None, int | None, str | None], int] = {}
        self._allocations, self._launch = allocations, 0
        self._widths = {allocations[buffer]: width for buffer, width in widths.items()}
        self._marks: dict[Allocation, tuple[Array, Array]] = {}  # by element: the writer, and its program

    def of(self, view: View) -> tuple[Array, Array]:
        allocation = self._allocations[view.buffer]
        if ITEM_BYTES[view.dtype] != self._widths[allocation]:
            return np.full(view.shape, _NOBODY), np.zeros(view.shape, int)
        writers, programs = self._marks_of(allocation)
        return _through(view, writers), _through(view, programs)

    def _marks_of(self, allocation: Allocation) -> tuple[Array, Array]:
        if allocation not in self._marks:
            count = allocation.nbytes // self._widths[allocation] + 1
            self._marks[allocation] = np.full(count, _NOBODY, np.int32), np.zeros(count, np.int32)
        return self._marks[allocation]

    def _place(self, line: int | None, launch: int | None, torch: str | None) -> int:
        if (key := (line, launch, torch)) not in self._places:
            self._places[key] = len(self.writers)
            self.writers.append(Writer(line=line, launch=launch, torch=torch))
        return self._places[key]

    def before_launch(self, number: int, launch: BoundLaunch) -> None:
        self._launch = number

    def after_torch(self, step: TorchStep) -> None:
        for view in step.results:
            self.of(view)[0][...] = self._place(step.line, None, step.name)

    def wrap(self, module: Module, op: Operation, step: Step) -> Step:
        def marking(frame: Frame, *operands: Value) -> Sequence[Value]:
            results = step(frame, *operands)
            for lanes in lanes_of(op, frame, operands):
                programs = frame.programs.reshape(-1, *(1,) * (lanes.addresses.ndim - 1))
                live, addresses, programs = np.broadcast_arrays(
                    lanes.live & ~lanes.outside, lanes.addresses, programs
                )
                width, marks = self._widths[lanes.allocation], self._marks_of(lanes.allocation)
                for part in range(max(1, lanes.width // width)):
                    elements = addresses[live] // width + part
                    marks[0][elements] = self._place(op.line, self._launch, None)
                    marks[1][elements] = programs[live]
            return results

        def printing(frame: Frame, *operands: Value) -> Sequence[Value]:
            for row in range(len(frame.programs)):
                if len(self.printed) <= _MOST_PRINTED_CHARS:
                    self.printed += printed_by(step, frame, row, operands)[: _MOST_PRINTED_CHARS + 1]
            return ()

        return marking if op.name in WRITES else printing if op.name == "tt.print" else step

    @property
    def all_printed(self) -> str:
        return cut(self.printed, _MOST_PRINTED_CHARS)
