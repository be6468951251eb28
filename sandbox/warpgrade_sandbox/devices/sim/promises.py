"""Holds a kernel to what it promises the compiler: `tl.assume`, `tl.multiple_of` and their kin.

The hints mean what they do in Triton's AxisInfo, along each axis. Contiguity: in each group of that many
lanes, each is one more than the last. Constancy: they are equal. Divisibility: of the first lane of each
contiguous run, and for a pointer in bytes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, spread, to_bits
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.alignment import widest_load
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.model import Numbers, Operation, Type

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">=")  # by the predicate's number
_WRAPS = ("arith.remsi", "arith.remui", "arith.minsi", "arith.minui")

# Takes the operands and the result, and gives the lanes that a promise is not about.
_Padding = Callable[[Sequence[Value], Array], Array | None]


@operation("llvm.intr.assume")
def _assume(op: Operation, planner: Planner) -> Step:
    test = planner.flow.producer.get(op.operands[0])

    def step(frame: Frame, condition: Array, *bundles: Value) -> tuple[()]:
        if condition.all():
            return ()
        row, claim = int(np.argmin(condition)), "something"
        if test and test.name == "arith.cmpi":
            left, right = (int(spread(frame[n], (), len(frame.programs))[row]) for n in test.operands)
            claim = f"{left:,} {_COMPARISONS[test.integer('predicate')]} {right:,}"
        program = frame.run.describe(int(frame.programs[row]))
        raise Fault("false-promise", f"In {program}, `tl.assume` promises {claim}, which is false.", op.line)

    return step


def checked(op: Operation, flow: DataFlow, step: Step) -> Step:
    """The step, and then a check of the hints on its result."""
    if not op.hints or len(op.results) != 1:  # of several results, nothing says which was meant
        return step
    hints = [_by_axis(op, name) for name in ("tt.contiguity", "tt.constancy", "tt.divisibility")]
    if max(map(max, hints)) == 1:
        return step
    promise, padding = _Promise(op, *hints), _padding(op, flow)

    def checked_step(frame: Frame, *operands: Value) -> Sequence[Value]:
        results = step(frame, *operands)
        if isinstance(result := results[0], Pointers):
            promise.check(frame, result.base + result.lanes, None)  # an allocation is aligned to anything
        elif isinstance(result, np.ndarray):
            values = to_bits(result, op.type.element) if op.type.is_float else result
            promise.check(frame, values, padding(operands, values))
        return results

    return checked_step


def _by_axis(op: Operation, name: str) -> list[int]:
    hint, rank = op.hints.get(name), max(1, len(op.type.shape))
    is_number = op.type.pointer or not op.type.is_float
    if not isinstance(hint, Numbers) or hint.type.is_float or not (is_number or name == "tt.constancy"):
        return [1] * rank
    numbers = [int(text) if text.isdecimal() and len(text) < 11 else 1 for text in hint.literals]
    return [max(1, number) for number in (numbers * rank)[:rank]]


def _padding(op: Operation, flow: DataFlow) -> _Padding:
    """Lanes that a load leaves out, or that hang over a tensor's edge and are folded back inside it.

    Triton's own matmuls promise contiguity of `rows % M` at any M, and discard what those lanes load.
    """
    if op.name == "tt.load" and len(op.operands) > 1:
        return lambda operands, result: ~operands[1]
    if op.type.shape and op.name in (*_WRAPS, "arith.select") and not _leads_to_unmasked_store(op, flow):
        if op.name == "arith.select":
            return lambda operands, result: (
                ~operands[0]
                if operands[0].ndim == result.ndim and operands[2].size == len(operands[2])
                else None
            )

        # A wide load would straddle the fold, or start misaligned after it.
        width = widest_load(op, flow) if op.name.startswith("arith.rem") else 1

        def overhang(operands: Sequence[Value], result: Array) -> Array:
            moved = result != max(operands, key=lambda array: array.size // len(array))
            hanging: Array = moved & ~moved[(slice(None), *(slice(1),) * len(op.type.shape))]
            return hanging & (operands[1] % width == 0) if width > 1 else hanging

        return overhang
    return lambda operands, result: None


def _leads_to_unmasked_store(op: Operation, flow: DataFlow) -> bool:
    seen = {o.operands[0] for o in flow.module.walk() if o.name == "tt.store" and len(o.operands) == 2}
    waiting = list(seen)
    while waiting:
        found = set(flow.sources(waiting.pop())) - seen
        seen |= found
        waiting += found
    return op.results[0] in seen


@dataclass(frozen=True)
class _Promise:
    op: Operation
    contiguity: list[int]
    constancy: list[int]
    divisibility: list[int]

    def check(self, frame: Frame, values: Array, padding: Array | None) -> None:
        type_ = self.op.type
        values = spread(values.astype(np.int64, copy=False), type_.shape)
        for broken, hint, what in self._breaches(type_, values, padding):
            if broken.any():
                row, *lane = (int(index) for index in np.unravel_index(np.argmax(broken), broken.shape))
                value = int(spread(values, type_.shape, len(broken))[(row, *lane)])
                shown = f"{value:,} bytes into its buffer" if type_.pointer else f"{value:,}"
                where = f"lane {', '.join(map(str, lane))}" if lane else "it"
                message = (
                    f"`tl.{hint}` promises that a value {what}, and in "
                    f"{frame.run.describe(int(frame.programs[row]))} {where} is {shown}"
                    f"{'' if hint == 'multiple_of' else ', which does not follow from the lane before'}."
                )
                raise Fault("false-promise", message, self.op.line)

    def _breaches(
        self, type_: Type, values: Array, padding: Array | None
    ) -> Iterator[tuple[Array, str, str]]:
        unit = type_.element_bytes if type_.pointer else 1
        live = np.True_ if padding is None else ~spread(padding, type_.shape)
        starts, divisors = live, []
        for axis, size in enumerate(type_.shape):
            index = np.arange(size).reshape(-1, *(1,) * (len(type_.shape) - axis - 1))
            steps = np.diff(values, axis=axis + 1, prepend=values.take([0], axis + 1))
            follows = live if padding is None else live & np.roll(live, 1, axis + 1)
            if (group := self.contiguity[axis]) > 1:
                breaks = follows & (index % group != 0) & (steps != unit)
                yield breaks, "max_contiguous", f"rises by one from lane to lane, in groups of {group:,}"
            if (group := self.constancy[axis]) > 1:
                breaks = follows & (index % group != 0) & (steps != 0)
                yield breaks, "max_constancy", f"is the same in groups of {group:,} lanes"
            starts = starts & (follows | (index == 0))
            if (continues := steps == unit).any():
                starts = starts & ~continues
                divisors.append(self.divisibility[axis])
        # Of a tile, [16, 16] is meant of where its rows start.
        if (divisor := max(divisors or self.divisibility)) > 1:
            yield starts & (values % divisor != 0), "multiple_of", f"is a multiple of {divisor:,}"
