"""What the assembly in Triton's own library does."""

import time
from collections.abc import Callable

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.values import Array, unsigned
from warpgrade_sandbox.kernels.ir.library import ASSEMBLY
from warpgrade_sandbox.kernels.ir.model import Operation

# fp8e4b15 is a float16 without the top bit of its exponent, and without the low 7 of its fraction.
_LARGEST_E4B15 = np.float16(1.75)


def _from_e4b15(frame: Frame, bytes_: Array) -> Array:
    bits = unsigned(bytes_).astype(np.uint16)
    return ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16)


def _to_e4b15(frame: Frame, halves: Array) -> Array:
    size = (np.fmin(np.abs(halves), _LARGEST_E4B15).view(np.uint16) + 0x40) >> 7
    encoded: Array = size | np.signbit(halves) << 7
    return encoded.astype(np.int8)


def _in_order_already(frame: Frame) -> Array:
    """Launches never overlap here."""
    return np.zeros(1, np.int32)


_MEANINGS: dict[str, Callable[..., Array]] = {
    "globaltimer": lambda frame: np.array([time.time_ns()]),
    "smid": lambda frame: (frame.programs % frame.run.launch.kernel.card.multiprocessors).astype(np.int32),
    "gdc_wait": _in_order_already,
    "gdc_launch_dependents": _in_order_already,
    "from_e4b15": _from_e4b15,
    "to_e4b15": _to_e4b15,
}


@operation("tt.elementwise_inline_asm")
def _assembly(op: Operation, planner: Planner) -> Step:
    meaning = _MEANINGS[ASSEMBLY[op.properties["asm_string"]].name]
    missing_axes = (..., *(None,) * (0 if op.operands else len(op.type.shape)))
    return lambda frame, *operands: (meaning(frame, *operands)[missing_axes],)


@operation("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents")
def _grid_dependency(op: Operation, planner: Planner) -> Step:
    """What Triton 3.9 has in place of the assembly for `gdc_wait` and `gdc_launch_dependents`."""
    return lambda frame: ()
