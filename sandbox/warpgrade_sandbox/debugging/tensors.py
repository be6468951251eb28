"""The tensors that the debugger shows: the problem's own, and one for each other buffer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from warpgrade_sandbox.devices.work import Allocation
from warpgrade_sandbox.kernels.ir.model import E4M3, E5M2
from warpgrade_sandbox.protocol.task import ITEM_BYTES, TorchType
from warpgrade_sandbox.protocol.trace import Launch, Pointer, TorchStep, View
from warpgrade_sandbox.replay.plan import Plan

TORCH_TYPES: dict[str, TorchType] = {
    "i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64", E4M3: "float8_e4m3fn",
    E5M2: "float8_e5m2", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64",
}  # fmt: skip
_MOST_SCRATCH = 24


@dataclass(frozen=True)
class Shown:
    name: str
    role: Literal["input", "output", "scratch"]
    view: View

    @property
    def width(self) -> int:
        return ITEM_BYTES[self.view.dtype]


class Catalogue:
    """Scratch is listed as the chosen programs come to it, since a loop in Python may make thousands."""

    def __init__(self, plan: Plan) -> None:
        self.listed = [
            *(Shown(name, "output", view) for name, view in plan.outputs.items()),
            *(Shown(name, "input", view) for name, view in plan.inputs.items()),
        ]
        self._buffers: dict[Allocation, int] = {}
        self._scratch = _scratch_of(plan)
        self._room = len(self.listed) + _MOST_SCRATCH
        self.widths = {number: one.width for number, one in self._scratch.items()}
        self.widths |= {one.view.buffer: one.width for one in reversed(self.listed)}

    def learn(self, allocations: Mapping[int, Allocation]) -> None:
        self._buffers = {allocation: number for number, allocation in allocations.items()}

    def name_of(self, pointer: Pointer) -> str:
        own = (one for one in self.listed if one.view.buffer == pointer.buffer)
        shown = next(own, self._scratch[pointer.buffer])
        offset = pointer.offset // shown.width - shown.view.offset
        return f"{shown.name} {'+' if offset > 0 else '−'} {abs(offset):,}" if offset else shown.name

    def place_of(self, allocation: Allocation, address: int, is_write: bool) -> int | None:
        """Of several tensors in one buffer, the one that holds the address. None if there is no more room."""
        buffer = self._buffers[allocation]
        places = [at for at, one in enumerate(self.listed) if one.view.buffer == buffer]
        if not places and len(self.listed) < self._room:
            self.listed.append(self._scratch[buffer])
            return len(self.listed) - 1

        def fitness(at: int) -> tuple[bool, bool]:
            one = self.listed[at]
            return one.view.start_bytes <= address < one.view.end_bytes, (one.role == "output") == is_write

        return max(places, key=fitness, default=None)


def _scratch_of(plan: Plan) -> dict[int, Shown]:
    """Each buffer by the name of its first parameter, and in the shape in which torch met all of it, if it did."""
    named: dict[int, tuple[str, TorchType]] = {}
    whole: dict[int, View] = {}
    for step in plan.steps:
        if isinstance(step, Launch):
            parameters = plan.kernels[step].program.module.parameters
            for name, type_, one in zip(parameters.names, parameters.types, step.arguments, strict=True):
                if isinstance(one, Pointer) and type_.pointer:
                    named.setdefault(one.buffer, (name, TORCH_TYPES[type_.element]))
        elif isinstance(step, TorchStep):
            for view in (*step.results, *step.sources):
                if view.nbytes == view.end_bytes == plan.buffers[view.buffer].nbytes:
                    whole.setdefault(view.buffer, view)
    found, taken = {}, {*plan.inputs, *plan.outputs}
    for number, buffer in plan.buffers.items():
        name, dtype = named.get(number, ("buffer", "uint8"))
        flat = View(buffer=number, dtype=dtype, shape=(buffer.nbytes // ITEM_BYTES[dtype],), strides=(1,))
        if not any(view.buffer == number for view in (*plan.inputs.values(), *plan.outputs.values())):
            taken.add(name := f"{name} #{number}" if name in taken else name)
        found[number] = Shown(name, "scratch", whole.get(number, flat))
    return found


def index_at(view: View, offset: int) -> tuple[int, ...]:
    """The nearest element to an offset from the tensor's start."""
    index = [0] * len(view.shape)
    for axis in sorted(range(len(index)), key=lambda axis: -view.strides[axis]):
        if view.strides[axis]:
            index[axis] = min(max(0, offset // view.strides[axis]), max(0, view.shape[axis] - 1))
            offset -= index[axis] * view.strides[axis]
    return tuple(index)


def part_around(shape: tuple[int, ...], index: tuple[int, ...], most: int) -> tuple[slice, ...]:
    """At most that many elements. Whole slices go first, and then the longer of the last two axes is halved."""
    sizes = list(shape)
    for axis in range(len(sizes) - 2):
        sizes[axis] = max(1, min(sizes[axis], most // max(1, math.prod(sizes[axis + 1 :]))))
    while math.prod(sizes) > max(1, most):
        longest = sizes.index(max(sizes))
        sizes[longest] = 1 << (sizes[longest] - 1).bit_length() - 1
    starts = (
        min(at // max(1, size) * size, whole - size)
        for at, size, whole in zip(index, sizes, shape, strict=True)
    )
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def fair_shares(wanted: list[int], total: int) -> list[int]:
    """What the small ones leave goes to the large."""
    shares = list(wanted)
    for left, at in zip(
        range(len(wanted), 0, -1), sorted(range(len(wanted)), key=wanted.__getitem__), strict=True
    ):
        shares[at] = min(wanted[at], total // left)
        total -= shares[at]
    return shares
