"""`tl.device_print` and `tl.device_assert`."""

import itertools

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, spread, to_bits, unsigned
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation


@operation("tt.print")
def _print(op: Operation, planner: Planner) -> Step:
    prefix, types = op.properties["prefix"], op.signature.arguments

    def show(position: int, value: Value) -> tuple[Array, str]:
        if isinstance(value, Pointers):
            return value.base + value.lanes, "#x"
        if op.properties["hex"]:
            return unsigned(
                to_bits(value, types[position].element)
            ), f"#0{2 + 2 * types[position].element_bytes}x"
        if types[position].is_float:
            return value, "f"
        return value if op.properties["isSigned"].items[position] else unsigned(value), "d"

    def step(frame: Frame, *values: Value) -> tuple[()]:
        if (write := frame.run.watch.write) is None:
            return ()
        shown = list(itertools.starmap(show, enumerate(values)))
        for row, program in enumerate(frame.programs.tolist()):
            pid = f"pid {frame.run.coordinates(program)}"
            if not values:
                write(f"{pid}{prefix}\n")
            for position, (array, style) in enumerate(shown):
                shape = types[position].shape
                label = prefix + (f"(operand {position}) " if len(values) > 1 else "")
                items = spread(array, shape, len(frame.programs))[row : row + 1].reshape(-1).tolist()
                places = (", ".join(map(str, index)) for index in np.ndindex(shape))
                write(
                    "".join(
                        f"{pid} idx ({at}){label}{x:{style}}\n" for at, x in zip(places, items, strict=True)
                    )
                )
        return ()

    return step


@operation("tt.assert")
def _assert(op: Operation, planner: Planner) -> Step:
    def step(frame: Frame, condition: Array) -> tuple[()]:
        holds = condition.reshape(len(condition), -1).all(axis=1)
        if not holds.all():
            program = frame.run.describe(int(frame.programs[np.argmin(holds)]))
            message = f"A device assertion failed in {program}: {op.properties['message'][:200]}"
            raise Fault("device-assert", message, op.line)
        return ()

    return step
