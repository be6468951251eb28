"""Each of these wraps the executor's steps, to watch or to change one run of a failing kernel."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim.arithmetic import ELEMENTWISE
from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, from_python, spread, to_bits
from warpgrade_sandbox.devices.work import Allocation
from warpgrade_sandbox.kernels.ir.dataflow import READS
from warpgrade_sandbox.kernels.ir.model import Operation

_COMPUTES = {*ELEMENTWISE, "tt.extern_elementwise", "tt.reduce", "tt.scan", "tt.dot"}


@dataclass(frozen=True)
class Origin:
    op: Operation
    made: str  # "an infinity", "a NaN", or "" for a read of poison
    argument: str = ""


class NonFiniteOrigins:
    """Notes the operations that make a NaN or an infinity out of operands that had none."""

    def __init__(self, poison: int) -> None:
        self._poison = poison
        self._found: dict[Operation, Origin] = {}

    @property
    def first(self) -> Origin | None:
        # A NaN is often the echo of an overflow, and padding lanes make harmless ones.
        return min(self._found.values(), key=lambda origin: origin.made == "a NaN", default=None)

    def __call__(self, op: Operation, step: Step) -> Step:
        def watched(frame: Frame, *operands: Value) -> Sequence[Value]:
            results = step(frame, *operands)
            if op not in self._found and (origin := self._examine(op, frame, operands, results[0])):
                self._found[op] = origin
            return results

        return watched if op.name in READS or (op.name in _COMPUTES and op.type.is_float) else step

    def _examine(
        self, op: Operation, frame: Frame, operands: Sequence[Value], result: Array
    ) -> Origin | None:
        if op.name in READS:
            bits = np.ascontiguousarray(to_bits(result, op.type.element))
            if bits.itemsize < 2 or not (bits[..., None].view(np.int16) == self._poison).all(-1).any():
                return None
            return Origin(op, "", frame.run.bindings[int(operands[0].argument.flat[0])].name)
        if np.isfinite(result).all():
            return None
        is_lanewise = not op.regions and op.name != "tt.dot"
        for made, now, before in (
            ("an infinity", np.isinf(result), [~np.isfinite(operand) for operand in operands]),
            ("a NaN", np.isnan(result), [np.isnan(operand) for operand in operands]),
        ):
            for inherited in before:
                now = now & ~(inherited if is_lanewise else inherited.any())
            if now.any():
                return Origin(op, made)
        return None


class Cancellations:
    """Notes, for each subtraction of float32, how many times larger than its result its operands typically are."""

    def __init__(self) -> None:
        self.ratios: dict[Operation, float] = {}

    def __call__(self, op: Operation, step: Step) -> Step:
        def watched(frame: Frame, left: Array, right: Array) -> Sequence[Value]:
            (difference,) = step(frame, left, right)
            ratios = np.abs(left / difference)
            if (ratios := ratios[np.isfinite(ratios)]).size:
                self.ratios.setdefault(op, float(np.median(ratios)))
            return (difference,)

        return watched if op.name == "arith.subf" and op.type.element == "f32" else step


class Padding:
    """Gives these masked loads an `other`."""

    def __init__(self, loads: Collection[Operation], value: float) -> None:
        self._loads, self._value = loads, value

    def __call__(self, op: Operation, step: Step) -> Step:
        if op not in self._loads:
            return step
        other = from_python([self._value], op.type.element)
        return lambda frame, pointers, mask: step(frame, pointers, mask, other)


@dataclass(frozen=True)
class Pattern:
    """How far apart, in elements, an access's neighbouring programs and lanes are."""

    op: Operation
    argument: str
    allocation: Allocation
    programs: int  # in the grid
    program_step: int | None
    lane_steps: tuple[int, ...]


class Patterns:
    """Notes the first run of each load and store, where it is evenly spaced."""

    def __init__(self) -> None:
        self.found: dict[Operation, Pattern | None] = {}

    def __call__(self, op: Operation, step: Step) -> Step:
        def watched(frame: Frame, pointers: Pointers, *others: Value) -> Sequence[Value]:
            if op not in self.found:
                self.found[op] = _pattern(op, frame, pointers)
            return step(frame, pointers, *others)

        return watched if op.name in ("tt.load", "tt.store") else step


def _pattern(op: Operation, frame: Frame, pointers: Pointers) -> Pattern | None:
    type_, grid = op.signature.arguments[0], frame.run.grid
    places = spread(pointers.base + pointers.lanes, type_.shape, len(frame.programs)) // type_.element_bytes
    by_program, *by_lane = (np.unique(np.diff(places, axis=axis)) for axis in range(places.ndim))
    if pointers.argument.size > 1 or any(len(steps) > 1 for steps in by_lane):
        return None
    in_a_line = grid[1:] == (1, 1) and len(by_program) == 1 and (np.diff(frame.programs) == 1).all()
    binding = frame.run.bindings[pointers.argument.item()]
    lane_steps = tuple(int(steps[0]) for steps in by_lane if len(steps))
    program_step = int(by_program[0]) if in_a_line else None
    return Pattern(op, binding.name, binding.address.allocation, grid[0], program_step, lane_steps)
