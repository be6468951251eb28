"""The ingredients that are at hand at one operation, each with what it costs to think that it was forgotten."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from warpgrade_sandbox.devices.sim.values import constant
from warpgrade_sandbox.kernels.ir.model import Operation, Type
from warpgrade_sandbox.replay.locating.edits import Ingredient
from warpgrade_sandbox.replay.locating.facts import Facts
from warpgrade_sandbox.replay.locating.outline import EARLIER, TRAVEL, TURN, Outline

_UNUSED, _NEAR, _FAR, _OUTSIDE = -0.8, 0.0, 0.3, 1.6
_NEAR_LINES = 6
_MOST_VARIABLES = 80


class Offer(NamedTuple):
    ingredient: Ingredient
    cost: float
    type: Type
    is_varying: bool = False
    value: int | None = None  # of a variable
    assigned_at: int | None = None

    @property
    def is_outside(self) -> bool:
        return self.cost >= _OUTSIDE


def kind_of(type_: Type) -> str:
    if type_.pointer:
        return f"pointer to {type_.element}"
    return "float" if type_.is_float else "flag" if type_.element == "i1" else "integer"


class Pantry:
    def __init__(self, outline: Outline, op: Operation, shape: tuple[int, ...], facts: Facts) -> None:
        self._outline, self._op, self._shape, self._facts = outline, op, shape, facts
        self._scalar = (None,) * len(shape)

    def number(self, number: float) -> Ingredient:
        return Ingredient(number, self._scalar)

    def of(self, kind: str) -> list[Offer]:
        return [offer for offer in self._offers if kind_of(offer.type) == kind]

    @functools.cached_property
    def uniform(self) -> list[Offer]:
        """Sizes and strides."""
        return [offer for offer in self.of("integer") if not offer.is_varying]

    @functools.cached_property
    def indices(self) -> list[Offer]:
        return [offer for offer in self.of("integer") if offer.is_varying]

    @functools.cached_property
    def constants(self) -> list[float]:
        """Those that the kernel has elsewhere."""
        made = (op for op in self._outline.scopes if op.name == "arith.constant" and not op.type.pointer)
        arrays = (constant(op.properties["value"], op.type) for op in made)
        return list(dict.fromkeys(array.item() for array in arrays if array.size == 1))[:24]

    @functools.cached_property
    def _offers(self) -> list[Offer]:
        outline, scope = self._outline, self._outline.scopes[self._op]
        offers: list[Offer] = []
        for name, (value, type_, line) in list(scope.variables.items())[-_MOST_VARIABLES:]:
            is_near = line is None or abs((self._op.line or 0) - line) <= _NEAR_LINES
            cost = _UNUSED if not outline.users[value] else _NEAR if is_near else _FAR
            cost += _FAR * name.endswith(EARLIER)
            offers += (
                Offer(Ingredient(name, index), cost, type_, value in outline.varying, value, line)
                for index in self._placings(type_.shape)
                if not type_.tile
            )
        integer, real = Type("i32"), Type("f32")
        sizes = {size: name for name, size in reversed(outline.sizes.items())}
        offers += (Offer(Ingredient(name, self._scalar), _NEAR, integer) for name in sizes.values())
        if scope.loop:
            offers += (Offer(Ingredient(name, self._scalar), _FAR, integer, True) for name in (TURN, TRAVEL))
        offers += (
            Offer(Ingredient(name, self._scalar), _OUTSIDE, real if isinstance(value, float) else integer)
            for name, value in self._facts.items()
            if " by " not in name and " of " not in name
        )
        return offers

    def _placings(self, shape: tuple[int, ...]) -> Iterator[tuple[slice | None, ...]]:
        """Each way to lay a tile along the wanted axes. It may fill one that is still 1 wide."""
        rank = len(self._shape)
        for axes in itertools.combinations(range(rank), len(shape)):
            if all(
                size in (1, self._shape[at]) or self._shape[at] == 1
                for size, at in zip(shape, axes, strict=True)
            ):
                yield tuple(slice(None) if axis in axes else None for axis in range(rank))
                if math.prod(shape) == 1:
                    return
