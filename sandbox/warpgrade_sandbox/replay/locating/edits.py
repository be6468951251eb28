"""An edit is one small change to a file's trace or kernels, told in a way that fits every case."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.values import Pointers, Value, narrow, transform
from warpgrade_sandbox.kernels.ir.model import Operation, Type
from warpgrade_sandbox.protocol.search import KernelChange, Repair
from warpgrade_sandbox.protocol.trace import Trace
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.locating.facts import Facts
from warpgrade_sandbox.replay.locating.outline import Getter, Outline, Site

Rewrite = Callable[[Step], Step]
RESULT = -1  # in place of an operand's position


class Ingredient(NamedTuple):
    """Something that an edit brings in: a variable or a fact by its name, or a number."""

    source: str | float
    axes: tuple[slice | None, ...]  # lays it along the axes of the value that it joins


@dataclass(frozen=True, slots=True)
class KernelEdit:
    """At an operand, `function` takes that and the ingredients. At RESULT it takes all operands and them."""

    change: KernelChange
    cost: float
    kernel: str
    sites: tuple[Site, ...]
    position: int
    function: Callable[..., Value]
    ingredients: tuple[Ingredient, ...] = ()
    blamed: int | None = None  # the line, if it is not the first site's
    is_to_be_fitted: bool = False  # its one ingredient is a number, and only a start

    @property
    def line(self) -> int:
        return self.blamed or self.sites[0].line

    @property
    def place(self) -> object:
        return self.line

    def blaming(self, line: int | None, cost: float) -> "KernelEdit":
        return dataclasses.replace(self, blamed=line, cost=cost)

    @property
    def repair(self) -> Repair:
        return Repair(
            change=self.change,
            cost=self.cost,
            line=self.line,
            kernel=self.kernel,
        )

    def rewrites(self, outline: Outline, facts: Facts) -> dict[Operation, Rewrite]:
        found = {}
        for op in (op for site in self.sites for op in outline.at.get(site, ())):
            getters = [_getter(one, op, outline, facts) for one in self.ingredients]
            if None not in getters:
                found[op] = self._rewrite(op, getters)  # type: ignore[arg-type]
        return found

    def _rewrite(self, op: Operation, getters: list[Getter]) -> Rewrite:
        function, position = self.function, self.position

        def at_the_result(frame: Frame, *operands: Value) -> Sequence[Value]:
            made = function(*operands, *(get(frame) for get in getters))
            return (made if self.change == "precision" else _as_type(made, op.type),) if op.results else ()

        if position == RESULT:
            return lambda step: at_the_result
        type_ = operand_type(op, position)
        if type_.pointer and self.change == "addition":
            function = functools.partial(_moved, type_.element_bytes, function)

        def rewrite(step: Step) -> Step:
            def at_an_operand(frame: Frame, *operands: Value) -> Sequence[Value]:
                given = [*operands, *[None] * (position + 1 - len(operands))]
                given[position] = _as_type(function(given[position], *(get(frame) for get in getters)), type_)
                return step(frame, *given)

            return at_an_operand

        return rewrite


def _moved(width: int, function: Callable[..., Value], pointers: Pointers, *ingredients: Value) -> Pointers:
    """By as many elements as the function would add to an integer."""
    offsets = function(np.zeros((), np.int64), *ingredients)
    return Pointers(pointers.argument, pointers.base, pointers.lanes + width * offsets)


def operand_type(op: Operation, position: int) -> Type:
    """Also of a mask or an `other` that the access lacks."""
    if position < len(op.operands):
        return op.signature.arguments[position]
    pointers = op.signature.arguments[0]
    is_other = op.name == "tt.load" and position == 2
    return Type(pointers.element if is_other else "i1", pointers.shape)


def _as_type(value: Value, type_: Type) -> Value:
    return value if isinstance(value, Pointers) else narrow(np.asarray(value), type_.element)


def _getter(ingredient: Ingredient, op: Operation, outline: Outline, facts: Facts) -> Getter | None:
    source, index = ingredient.source, (slice(None), *ingredient.axes)
    if not isinstance(source, str) or source in facts:
        number = np.array([facts[source] if isinstance(source, str) else source])[index]
        return lambda frame: number
    get = outline.getter(op, source)
    return get and (lambda frame: transform(lambda array: array[index], get(frame)))


@dataclass(frozen=True)
class Renaming:
    """Puts other variables in the place of some, wherever one line uses them."""

    cost: float
    kernel: str
    line: int
    names: dict[str, str]

    @property
    def place(self) -> object:
        return self.line

    @property
    def repair(self) -> Repair:
        change: KernelChange = "operand" if len(self.names) == 1 else "variables"
        return Repair(change=change, cost=self.cost, line=self.line, kernel=self.kernel)

    def rewrites(self, outline: Outline, facts: Facts) -> dict[Operation, Rewrite]:
        found: dict[Operation, Rewrite] = {}
        for op in outline.on_line.get(self.line, ()):
            new = (self.names.get(outline.names.get(value, "")) for value in op.operands)
            getters = {at: get for at, name in enumerate(new) if name and (get := outline.getter(op, name))}
            if getters:
                found[op] = functools.partial(_with_operands, getters)
        return found


def _with_operands(getters: dict[int, Getter], step: Step) -> Step:
    return lambda frame, *given: step(
        frame, *(getters[at](frame) if at in getters else one for at, one in enumerate(given))
    )


@dataclass(frozen=True)
class HostEdit:
    repair: Repair
    apply: Callable[[Trace, Facts, Kernels], Trace]

    @property
    def cost(self) -> float:
        return self.repair.cost

    @property
    def line(self) -> int:
        return self.repair.line

    @property
    def place(self) -> object:
        """Two repairs in one place tell no more than one."""
        return self.line, self.repair.change, *self.repair.parameters


Edit = KernelEdit | Renaming | HostEdit
