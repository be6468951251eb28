"""The small edits of one operation in a kernel. A cost of 1 is an everyday slip, and one of 4 is far-fetched."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from warpgrade_sandbox.devices.sim.arithmetic import ELEMENTWISE
from warpgrade_sandbox.devices.sim.reductions import combining_operation
from warpgrade_sandbox.devices.sim.values import Array, Value
from warpgrade_sandbox.kernels.ir.dataflow import ATOMICS
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.search import KernelChange
from warpgrade_sandbox.replay.locating.edits import RESULT, Ingredient, KernelEdit, operand_type
from warpgrade_sandbox.replay.locating.facts import Facts
from warpgrade_sandbox.replay.locating.outline import CASTS, EARLIER, SPREADING, TRAVEL, TURN, Outline
from warpgrade_sandbox.replay.locating.pantry import Offer, Pantry, kind_of

Function = Callable[..., Value]
_LOG2_E = math.log2(math.e)
_MASK_AT = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2}


def _rounding_up(a: Array, b: Array) -> Array:
    return -(-a // b)


def _family(*names: str) -> dict[str, Function]:
    return {name: ELEMENTWISE[name] for name in names}


_ON_INTEGERS = _family(
    *(f"arith.{name}" for name in ("addi", "subi", "muli", "divsi", "remsi", "minsi", "maxsi"))
)
_ON_FLOATS = _family(*(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "maxnumf", "minnumf")))
_FUNCTIONS = _family(*(f"math.{name}" for name in ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "absf")))
_FAMILIES = (
    _ON_INTEGERS | {"cdiv": _rounding_up},
    _ON_FLOATS,
    _FUNCTIONS,
    _family("arith.andi", "arith.ori"),
)
_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_FORGOTTEN_FUNCTIONS: dict[Function, float] = {
    np.negative: 1.5,
    np.sqrt: 1.6,
    np.square: 1.7,
    lambda x: 1 / x: 1.6,
    np.exp: 1.8,
    np.log: 1.8,
    np.abs: 1.9,
    lambda x: 1 / np.sqrt(x): 2.2,
    lambda x: x * _LOG2_E: 2.2,
    lambda x: x / _LOG2_E: 2.2,
    lambda x: 1 - x: 2.0,
}
_PADDINGS = (0.0, -math.inf, math.inf, 1.0)


def _instead(old: Value, new: Value) -> Value:
    return new


def edits_of(op: Operation, kernel: str, outline: Outline, facts: Facts) -> Iterator[KernelEdit]:
    return _Editor(op, kernel, outline, facts).edits()


class _Editor:
    def __init__(self, op: Operation, kernel: str, outline: Outline, facts: Facts) -> None:
        self._op, self._kernel, self._outline, self._facts = op, kernel, outline, facts
        self._sites = (outline.site_of[op],)

    def _edit(
        self, change: KernelChange, cost: float, position: int, function: Function, *taken: Offer | Ingredient
    ) -> KernelEdit:
        offers = [one for one in taken if isinstance(one, Offer)]
        ingredients = tuple(one.ingredient if isinstance(one, Offer) else one for one in taken)
        cost += sum(offer.cost for offer in offers)
        return KernelEdit(change, cost, self._kernel, self._sites, position, function, ingredients)

    def edits(self) -> Iterator[KernelEdit]:
        op = self._op
        yield from self._of_the_operation()
        if op.name in SPREADING or op.name in CASTS or op.name == "tt.trans":
            return
        count = {"scf.for": 3, "scf.if": 1, "scf.while": 0}.get(op.name, len(op.operands))
        for position in range(count if op.results or op.name not in ("scf.yield", "tt.return") else 0):
            if self._is_written_out(position):
                yield from self._of_an_operand(position)
        if (mask_at := _MASK_AT.get(op.name)) and len(op.operands) == mask_at:
            yield from self._of_a_flag(mask_at, self._pantry(mask_at), is_missing=True)
        if op.name == "tt.load" and len(op.operands) == 2 and op.type.is_float:
            numbers = map(self._pantry(2).number, _PADDINGS[1:])
            yield from (self._edit("padding", 0.8, 2, _instead, number) for number in numbers)

    def _is_written_out(self, position: int) -> bool:
        """Whether the source has this operand, and not only a function of Triton's that it calls."""
        if not self._op.in_library:
            return True
        source = self._outline.through_spreading(self._op.operands[position])
        is_inside = source and source.in_library and source.line == self._op.line
        return (
            not (is_inside and source and source.column == self._op.column) and self._number(position) is None
        )

    def _pantry(self, position: int) -> Pantry:
        shape = self._op.type.shape if position == RESULT else operand_type(self._op, position).shape
        return Pantry(self._outline, self._op, shape, self._facts)

    def _number(self, position: int) -> float | None:
        return self._outline.number(self._op.operands[position])

    def _orphaning(self, position: int) -> float:
        """What it costs to throw this operand away. Students seldom write what they do not need."""
        outline, value = self._outline, self._op.operands[position]
        cost, waiting = 0.0, [value]
        while waiting and cost < 2:
            value = outline.source_of(waiting.pop())
            op = outline.flow.producer.get(value)
            if value in outline.names:
                cost += 0.6 * (len(outline.users[value]) == 1)
            elif op and op.name != "arith.constant":
                cost += 0.1 if op.in_library else 0.3
                waiting += op.operands
        return cost

    def _of_the_operation(self) -> Iterator[KernelEdit]:
        op = self._op
        another = functools.partial(self._edit, "operation")
        if op.name == "tt.reduce" and combining_operation(op):
            yield from (another(1.0, RESULT, function) for function in _other_reductions(op))
        elif op.name in ("tt.get_program_id", "tt.get_num_programs"):
            names = (f"{what} {axis}" for what in ("program", "programs") for axis in range(3))
            yield from (another(1.0, RESULT, lambda x: x, Ingredient(name, ())) for name in names)
        elif op.name == "arith.truncf":
            yield self._edit("precision", 0.9, RESULT, lambda x: x)
        elif op.name == "arith.divsi" and op.in_library and not op.type.shape:
            pairs = itertools.permutations(self._pantry(RESULT).uniform, 2)
            for size, block in pairs:
                yield self._edit("operand", 1.5, RESULT, lambda a, b, c, d: _rounding_up(c, d), size, block)
        if op.in_library:
            return
        for family in (family for family in _FAMILIES if op.name in family):
            yield from (another(1.0, RESULT, other) for name, other in family.items() if name != op.name)
            if op.name.startswith(("arith.sub", "arith.div", "arith.rem")):
                yield another(1.0, RESULT, lambda a, b, own=family[op.name]: own(b, a))
            if op.name == "arith.divsi":
                yield another(1.2, RESULT, lambda a, b: a // b + 1)
            for kept in range(len(op.operands)):
                cost = 1.2 + (self._orphaning(1 - kept) if op.operands[1:] else 0)
                yield self._edit("removal", cost, RESULT, lambda *operands, kept=kept: operands[kept])
        if op.name in ("arith.cmpi", "arith.cmpf"):
            yield from (another(1.0, RESULT, ordering) for ordering in _ORDERINGS)
        elif (
            op.name == "arith.select"
            and not op.type.pointer
            and op.signature.arguments[0].shape == op.type.shape
        ):
            yield another(1.1, RESULT, lambda flag, a, b: np.where(flag, b, a))
            yield from (self._edit("removal", 1.8, RESULT, lambda *all_, at=at: all_[at]) for at in (1, 2))
        elif op.name == "tt.addptr":
            yield self._edit("removal", 1.2 + self._orphaning(1), RESULT, lambda pointers, offsets: pointers)
        elif op.name in ("tt.trans", "tt.expand_dims") and len(op.type.shape) == 2:
            turned = (lambda x: x) if op.name == "tt.trans" else _along_the_other_axis(op)
            if op.name != "tt.trans" or len(set(op.type.shape)) == 1:
                yield another(1.0, RESULT, turned)
        elif op.name == "tt.store" or (op.name in ATOMICS and not self._outline.users[op.results[0]]):
            yield self._edit("removal", 2.5, RESULT, lambda *operands: np.zeros(1))

    def _of_an_operand(self, position: int) -> Iterator[KernelEdit]:
        op, type_ = self._op, operand_type(self._op, position)
        if type_.tile:
            return
        pantry, kind, number = self._pantry(position), kind_of(type_), self._number(position)
        current, orphaning = self._outline.source_of(op.operands[position]), self._orphaning(position)
        is_padding = op.name == "tt.load" and position == 2
        change: KernelChange = (
            "padding" if is_padding else "mask" if position == _MASK_AT.get(op.name) else "operand"
        )
        for offer in [] if is_padding else pantry.of(kind) + (pantry.uniform if kind == "float" else []):
            if offer.value != current:
                edit = self._edit(change, 1.1 + orphaning, position, _instead, offer)
                is_too_early = offer.ingredient.source == f"{self._outline.names.get(current)}{EARLIER}"
                yield edit.blaming(offer.assigned_at, cost=1.0) if is_too_early else edit
        if len(type_.shape) == 2 and len(set(type_.shape)) == 1 and kind == "float" and number is None:
            yield self._edit("addition", 1.6, position, lambda x: x.swapaxes(-1, -2))
        if kind in ("integer", "float"):
            yield from self._to_a_number(position, pantry, change, orphaning)
        if type_.pointer and position == 0 and op.name in _MASK_AT:
            yield from self._of_an_offset(position, pantry, 0.3)
        elif kind == "integer":
            yield from self._of_an_integer(position, pantry)
        elif kind == "float" and not is_padding:
            yield from self._of_a_float(position, pantry)
        elif kind == "flag":
            yield from self._of_a_flag(position, pantry, is_missing=False)

    def _to_a_number(
        self, position: int, pantry: Pantry, change: KernelChange, orphaning: float
    ) -> Iterator[KernelEdit]:
        old, is_float = self._number(position), operand_type(self._op, position).is_float
        numbers: list[float] = [*_PADDINGS] if is_float else [0, 1]
        if old is not None and math.isfinite(old):
            numbers += [old + 1, old - 1, -old, 2 * old, old / 2 if is_float else old // 2, *pantry.constants]
            numbers += [1 / old, _LOG2_E, 1 / _LOG2_E] if is_float and old else []
        cost = 0.9 if old is not None else 1.6 + orphaning
        for new in dict.fromkeys(numbers):
            if new != old and (is_float or isinstance(new, int)):
                yield self._edit(change, cost, position, _instead, pantry.number(new))
        if is_float and old is not None and math.isfinite(old) and change != "padding":
            start = self._edit(change, 1.5, position, _instead, pantry.number(old))
            yield dataclasses.replace(start, is_to_be_fitted=True)
        if is_float and old and math.isfinite(old):
            yield from (
                self._edit(change, 1.4, position, lambda x, size, f=f: f(size), offer)
                for f in (lambda n: 1 / n, lambda n: 1 / np.sqrt(n))
                for offer in pantry.uniform
            )

    def _of_an_integer(self, position: int, pantry: Pantry) -> Iterator[KernelEdit]:
        op, add = self._op, functools.partial(self._edit, "addition")
        yield from (add(1.4, position, function, pantry.number(1)) for function in (np.add, np.subtract))
        for offer in pantry.uniform:
            yield add(1.7, position, np.multiply, offer)
            if not offer.is_outside:
                yield from (
                    add(2.4, position, f, offer) for f in (np.floor_divide, np.mod, np.minimum, _rounding_up)
                )
        for offer in pantry.of("integer"):
            if not offer.is_outside:
                yield add(1.8, position, np.add, offer)
                yield add(2.0, position, np.subtract, offer)
        is_an_offset = op.name in ("tt.addptr", "arith.cmpi") or op.name.startswith("tt.descriptor")
        if is_an_offset or op.variable or (op.name == "scf.for" and position < 2):
            yield from self._of_an_offset(position, pantry, 0.0, only_products=True)
        if op.name == "scf.for" and position == 2:
            yield from (add(1.2, position, _instead, Ingredient(f"programs {axis}", ())) for axis in range(2))

    def _of_an_offset(
        self, position: int, pantry: Pantry, cost: float, only_products: bool = False
    ) -> Iterator[KernelEdit]:
        add = functools.partial(self._edit, "addition")
        if not only_products:
            yield from (
                add(1.8 + cost, position, np.add, one) for one in pantry.of("integer") if not one.is_outside
            )
        programs = [Ingredient(f"program {axis}", pantry.number(0).axes) for axis in range(2)]
        indices: list[Any] = [*pantry.indices, *programs]
        for index, stride in itertools.product(indices, pantry.uniform):
            yield add(
                2.6 + cost + 0.4 * (index in programs),
                position,
                lambda x, i, s: x + i * s,
                index,
                stride,
            )
        turns = [offer for offer in pantry.indices if offer.ingredient.source == TURN]
        inside = [offer for offer in pantry.uniform if not offer.is_outside]
        for turn, pair in itertools.product(turns * (not only_products), itertools.combinations(inside, 2)):
            yield add(2.8 + cost, position, lambda x, i, a, b: x + i * a * b, turn, *pair)

    def _of_a_float(self, position: int, pantry: Pantry) -> Iterator[KernelEdit]:
        op, add = self._op, functools.partial(self._edit, "addition")
        function: Function
        # Of the places where a forgotten step would do, an assignment's end is where it is looked for.
        late = 0.0 if op.variable else 0.15 if op.name == "tt.reduce" else 0.1
        if self._number(position) is None:
            yield from (
                add(cost + late, position, function) for function, cost in _FORGOTTEN_FUNCTIONS.items()
            )
        for offer in pantry.of("float"):
            # What is the same at every turn is looked for outside the loop.
            cost = 1.8 + late + 0.15 * (offer.assigned_at is None and bool(self._outline.scopes[op].loop))
            for function in (np.multiply, np.divide, np.add, np.subtract):
                yield add(cost, position, function, offer)
            yield add(2.0 + late, position, np.maximum, offer)  # fmax would hide a NaN
            if not offer.type.shape:
                yield add(2.6 + late, position, lambda x, p: x / (1 - p), offer)
        for offer in (offer for offer in pantry.uniform if not offer.is_outside):
            yield from (add(1.9 + late, position, function, offer) for function in (np.divide, np.multiply))
        yield from (add(2.2 + late, position, f, pantry.number(n)) for f, n in self._with_numbers(pantry))
        if self._number(position) is not None:
            return
        if op.variable or op.name == "tt.store" or op.name == "arith.addf":
            for function, start in ((np.multiply, 1.0), (np.add, 0.0)):
                yield dataclasses.replace(
                    add(2.6 if op.variable else 2.5, position, function, pantry.number(start)),
                    is_to_be_fitted=True,
                )
        shape = operand_type(op, position).shape
        if shape:
            for function in _across_the_row():
                yield add(2.1 + late - 0.2 * (op.name == "math.exp"), position, function)
        if op.variable or op.name in ("tt.reduce", "tt.dot", "tt.store", "math.exp"):
            for padding in map(pantry.number, _PADDINGS[:2]):
                for flag in pantry.of("flag"):
                    yield self._edit(
                        "mask", 1.7 + late, position, lambda x, f, p: np.where(f, x, p), flag, padding
                    )
                for test, left, right in self._comparisons(pantry):
                    function = functools.partial(_where, test)
                    yield self._edit("mask", 2.9 + late, position, function, left, right, padding)
        if self._outline.source_of(op.operands[position]) in self._outline.flow.merges:
            statistics = [one for one in pantry.of("float") if one.type.lanes <= max(shape, default=1)]
            for old, new in itertools.permutations(statistics, 2):
                for power in (np.exp, np.exp2):
                    yield add(2.3, position, lambda x, a, b, power=power: x * power(a - b), old, new)

    def _with_numbers(self, pantry: Pantry) -> Iterator[tuple[Function, float]]:
        small = dict.fromkeys([2.0, 3.0, *(n for n in pantry.constants if isinstance(n, float))])
        for number in (n for n in small if math.isfinite(n) and n not in (0, 1)):
            yield from ((function, number) for function in (np.multiply, np.divide))

    def _comparisons(self, pantry: Pantry) -> Iterator[tuple[Function, Offer, Offer]]:
        indices = [one for one in pantry.indices if one.ingredient.source not in (TURN, TRAVEL)]
        for index in indices:
            yield from ((np.less, index, size) for size in pantry.uniform if size.value is not None)
        tiles = [one for one in indices if one.type.shape]
        for left, right in itertools.permutations(tiles, 2):
            if left.ingredient.axes != right.ingredient.axes or left.type.shape != right.type.shape:
                yield np.less_equal, left, right

    def _of_a_flag(self, position: int, pantry: Pantry, is_missing: bool) -> Iterator[KernelEdit]:
        narrowed = _instead if is_missing else np.logical_and
        # A mask that has a name is mended where it gets that.
        cost = 0.7 if is_missing else 1.5 if self._op.variable else 1.7
        yield from (self._edit("mask", cost, position, narrowed, flag) for flag in pantry.of("flag"))
        if not is_missing:
            yield self._edit("operation", 1.3, position, np.logical_not)
        if self._op.variable or self._op.name in (*_MASK_AT, "arith.select"):
            for test, left, right in self._comparisons(pantry):
                function = functools.partial(_also, narrowed, test)
                yield self._edit("mask", cost + 0.5, position, function, left, right)
            travels = [one for one in pantry.indices if not one.type.shape]
            for (test, left, right), travel in itertools.product(self._comparisons(pantry), travels):
                if test is np.less and left.type.shape and self._outline.scopes[self._op].loop:
                    yield self._edit(
                        "mask",
                        cost + 1.5,
                        position,
                        lambda x, a, b, k: narrowed(x, a + k < b),
                        left,
                        right,
                        travel,
                    )


def _where(test: Function, x: Array, left: Array, right: Array, padding: Array) -> Array:
    return np.where(test(left, right), x, padding)


def _also(narrowed: Function, test: Function, flag: Array | None, left: Array, right: Array) -> Value:
    return narrowed(flag, test(left, right))


def _along_the_other_axis(op: Operation) -> Function:
    return lambda x: x[:, :, None] if op.integer("axis") == 0 else x[:, None, :]


def _across_the_row() -> Iterator[Function]:
    yield lambda x: x - np.fmax.reduce(x, -1, keepdims=True)
    yield lambda x: x / x.sum(-1, keepdims=True)
    yield lambda x: x.sum(-1, keepdims=True)


def _other_reductions(op: Operation) -> Iterator[Function]:
    shape, axis = op.signature.arguments[0].shape, op.integer("axis")
    ufuncs: dict[str, Any] = {"add": np.add, "max": np.fmax, "min": np.fmin}
    own = (combining_operation(op) or "").removeprefix("arith.")[:3]
    for name, ufunc in ufuncs.items():
        for other in range(len(shape)):
            is_one_change = (name == own) != (other == axis)
            if is_one_change and shape[other] == shape[axis]:
                yield lambda x, ufunc=ufunc, other=other: ufunc.reduce(x, 1 + other)
