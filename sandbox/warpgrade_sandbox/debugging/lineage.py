"""Follows one program's values back to its loads, lane by lane. The page walks the result from any cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.debugging.numbers import NumberList
from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, spread
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.debugging import Origin, Source

_MOVES = (
    "tt.splat", "tt.unsplat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans", "tt.join", "tt.split",
    "tt.cat", "tt.gather",
)  # fmt: skip
_CASTS = (
    "tt.bitcast", "tt.fp_to_fp", "arith.extf", "arith.truncf", "arith.extsi", "arith.extui", "arith.trunci",
)  # fmt: skip
_KINDS = {
    "tt.reduce": "reduce",
    "tt.scan": "scan",
    "tt.dot": "dot",
    "tt.dot_scaled": "all",
    "tt.histogram": "all",
}


@dataclass(frozen=True, slots=True)
class Descent:
    """What is known of a value that rests on a load."""

    origin: int
    masked: Array | None = None  # with the programs' axis, as the value has
    is_as_loaded: bool = False


class Lineage:
    def __init__(self, numbers: NumberList) -> None:
        self.origins: list[Origin] = []
        self.descents: dict[int, Descent] = {}  # by value
        self._numbers = numbers

    def _add(self, origin: Origin) -> int:
        self.origins.append(origin)
        return len(self.origins) - 1

    def pass_on(self, targets: Sequence[int], sources: Sequence[int]) -> None:
        for target, descent in zip(targets, list(map(self.descents.get, sources)), strict=False):
            if descent:
                self.descents[target] = descent
            else:
                self.descents.pop(target, None)

    def lose(self, op: Operation) -> None:
        """Its results rest on something that was not kept."""
        if not self.origins or self.origins[-1].kind != "lost":
            self._add(Origin(kind="lost", shape=()))
        self.descents.update(dict.fromkeys(op.results, Descent(len(self.origins) - 1)))

    def load(self, op: Operation, transfers: Sequence[tuple[int, int]], masked: Array | None) -> None:
        """A lane that is gathered also rests on the index that chose it."""
        shape = op.type.shape
        others = [self._source(number) for number in op.operands] if "descriptor" not in op.name else []
        loads = [Source(origin=self._add(Origin(kind="load", shape=shape, transfer=at))) for at in transfers]
        if len(loads) != 1 or any(others):
            self._add(Origin(kind="lanewise", shape=shape, sources=[*loads, *others]))
        self.descents[op.results[0]] = Descent(len(self.origins) - 1, masked, is_as_loaded=True)

    def _source(self, number: int, ignored: Array | None = None) -> Source | None:
        if not (descent := self.descents.get(number)):
            return None
        is_any = ignored is not None and ignored.any()
        return Source(origin=descent.origin, ignored=self._numbers.add(ignored[0]) if is_any else None)  # type: ignore[index]

    def rests_on_a_load(self, op: Operation) -> bool:
        if any(number in self.descents for number in op.operands):
            return True
        for number in op.results:
            self.descents.pop(number, None)
        return False

    def follow(self, op: Operation, step: Step, frame: Frame, operands: Sequence[Value]) -> None:
        """The operands are this program's alone."""
        if op.name in _CASTS:
            self.pass_on(op.results, op.operands)
        elif op.name in _MOVES:
            self._move(op, step, frame, operands)
        elif op.name in _KINDS:
            self._combine(op, operands)
        else:
            self._lanewise(op, operands)

    def _move(self, op: Operation, step: Step, frame: Frame, operands: Sequence[Value]) -> None:
        """The operation itself says where each lane goes, when it is given the lanes' numbers."""
        count = 1 if op.name == "tt.gather" else len(operands)
        shapes = [type_.shape for type_ in op.signature.arguments[:count]]
        starts = np.cumsum([0, *map(math.prod, shapes)])
        numbered = [
            np.arange(start, end).reshape(1, *shape)
            for start, end, shape in zip(starts, starts[1:], shapes, strict=False)
        ]
        sources, first = (
            [self._source(number) for number in op.operands[:count]],
            self.descents.get(op.operands[0]),
        )
        for result, type_, places in zip(
            op.results, op.signature.results, step(frame, *numbered, *operands[count:]), strict=True
        ):
            origin = Origin(
                kind="move",
                shape=type_.shape,
                sources=sources,
                shapes=shapes,
                places=self._numbers.add(places[0]),
            )
            masked = None
            if count == 1 and first and first.masked is not None:
                masked = spread(first.masked, shapes[0]).reshape(-1)[places]
            self.descents[result] = Descent(self._add(origin), masked, bool(first and first.is_as_loaded))

    def _combine(self, op: Operation, operands: Sequence[Value]) -> None:
        is_dot, shapes = op.name == "tt.dot", [type_.shape for type_ in op.signature.arguments]
        sources = [self._source(number) for number in op.operands]
        axis = op.integer("axis") if op.regions else 0
        zeros = None
        if is_dot:
            zeros = [self._numbers.add(self._nothing(op.operands[at], operands[at])[0]) for at in (0, 1)]
        origin = Origin.model_validate(
            {
                "kind": _KINDS[op.name],
                "shape": op.type.shape,
                "sources": sources,
                "shapes": shapes,
                "axis": axis - len(shapes[0]) if op.properties.get("reverse") else axis,
                "zeros": zeros or [],
            }
        )
        self.descents.update(dict.fromkeys(op.results, Descent(self._add(origin))))

    def _nothing(self, number: int, factor: Array) -> Array:
        """A product with these lanes adds nothing. A 0 that was loaded is data like any other."""
        descent = self.descents.get(number)
        zeros: Array = factor == 0
        if descent and descent.is_as_loaded:
            zeros = zeros & (False if descent.masked is None else descent.masked)
        return zeros if zeros.any() else np.zeros((1,) * zeros.ndim, bool)

    def _lanewise(self, op: Operation, operands: Sequence[Value]) -> None:
        ignored = [None, ~operands[0], operands[0]] if op.name == "arith.select" else [None] * len(operands)
        sources = [self._source(number, lanes) for number, lanes in zip(op.operands, ignored, strict=True)]
        present = list(filter(None, sources))
        if len(present) == 1 and present[0].ignored is None and op.name != "arith.select":
            origin = present[0].origin
        else:
            origin = self._add(Origin(kind="lanewise", shape=op.type.shape, sources=sources))
        self.descents.update(dict.fromkeys(op.results, Descent(origin, self._masked(op, operands))))

    def _masked(self, op: Operation, operands: Sequence[Value]) -> Array | None:
        """Where every operand that has lanes of its own is masked: a row's maximum has none, and a total is not."""
        masked: Array | None = None
        for number, value in zip(op.operands, operands, strict=True):
            descent = self.descents.get(number)
            if descent and not isinstance(value, Pointers) and value.size == op.type.lanes:
                if descent.masked is None:
                    return None
                masked = descent.masked if masked is None else masked & descent.masked
        return masked
