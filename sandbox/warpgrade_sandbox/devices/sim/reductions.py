"""Reductions and scans with any combining function, histograms, and functions mapped over lanes."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.through_torch import reduced
from warpgrade_sandbox.devices.sim.values import Array, Value, narrow, spread, transform, unsigned
from warpgrade_sandbox.faults import malformed
from warpgrade_sandbox.kernels.ir.model import Operation

_UFUNCS: dict[str, np.ufunc] = {
    "arith.addf": np.add,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
}

Combine = Callable[[Frame, Sequence[Array], Sequence[Array]], list[Array]]


def combining_operation(op: Operation) -> str | None:
    """The one operation that a reduction applies, if it is that simple."""
    block = op.regions[0][0]
    if len(op.operands) != 1 or len(block.operations) != 2:
        return None
    only, returned = block.operations
    is_plain = sorted(only.operands) == sorted(block.arguments) and returned.operands == only.results
    return only.name if is_plain else None


def _combiner(op: Operation, planner: Planner) -> Combine:
    routine = planner.routine(op.regions[0])

    def combine(frame: Frame, left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        # The region takes scalars, so each lane runs as a program of its own.
        shape = left[0].shape
        lanes = frame.subset(np.repeat(np.arange(shape[0]), math.prod(shape[1:])))
        results = routine(lanes, [array.reshape(-1) for array in (*left, *right)])
        return [spread(result, (), len(lanes.programs)).reshape(shape) for result in results]

    return combine


def _with_axis_last(op: Operation, frame: Frame, operands: Sequence[Array]) -> list[Array]:
    shape, axis = op.signature.arguments[0].shape, 1 + op.integer("axis")
    return [np.moveaxis(spread(array, shape, len(frame.programs)), axis, -1) for array in operands]


@operation("tt.reduce")
def _reduce(op: Operation, planner: Planner) -> Step:
    source, axis = op.signature.arguments[0], 1 + op.integer("axis")
    ufunc = _UFUNCS.get(combining_operation(op) or "")
    if ufunc and source.element in ("f32", "f64"):
        return lambda frame, array: (reduced(ufunc, spread(array, source.shape), axis),)
    combine = _combiner(op, planner)

    def step(frame: Frame, *operands: Array) -> list[Array]:
        arrays = _with_axis_last(op, frame, operands)
        while arrays[0].shape[-1] > 1:  # a power of two
            arrays = combine(frame, [a[..., 0::2] for a in arrays], [a[..., 1::2] for a in arrays])
        return [array[..., 0] for array in arrays]

    return step


@operation("tt.scan")
def _scan(op: Operation, planner: Planner) -> Step:
    combine = _combiner(op, planner)
    direction = -1 if op.properties["reverse"] else 1

    def step(frame: Frame, *operands: Array) -> list[Array]:
        arrays = [array[..., ::direction].copy() for array in _with_axis_last(op, frame, operands)]
        reach = 1
        while reach < arrays[0].shape[-1]:
            earlier, later = [a[..., :-reach].copy() for a in arrays], [a[..., reach:].copy() for a in arrays]
            for array, combined in zip(arrays, combine(frame, earlier, later), strict=True):
                array[..., reach:] = combined
            reach *= 2
        return [np.moveaxis(array[..., ::direction], -1, 1 + op.integer("axis")) for array in arrays]

    return step


@operation("tt.histogram")
def _histogram(op: Operation, planner: Planner) -> Step:
    shape, bins = op.signature.arguments[0].shape, op.type.lanes

    def step(frame: Frame, values: Array, mask: Array | None = None) -> tuple[Array]:
        counted = unsigned(values).astype(np.uint64) < bins  # any other value is dropped
        counted = spread(counted if mask is None else counted & mask, shape)
        count = len(counted)
        places = np.nonzero(counted)[0] * bins + spread(values, shape, count)[counted].astype(np.int64) % bins
        counts = np.bincount(places, minlength=count * bins).reshape(count, *op.type.shape)
        return (narrow(counts, op.type.element),)

    return step


@operation("tt.map_elementwise")
def _map(op: Operation, planner: Planner) -> Step:
    routine, pack, shape = planner.routine(op.regions[0]), op.integer("pack"), op.type.shape
    if op.type.lanes % pack:
        raise malformed("tl.map_elementwise packs more lanes than there are")

    def step(frame: Frame, *operands: Value) -> list[Value]:
        # The region takes scalars, so each pack of neighbouring lanes runs as a program of its own.
        count = len(frame.programs)
        packs = frame.subset(np.repeat(np.arange(count), op.type.lanes // pack))

        def member(at: int, array: Array) -> Array:
            return spread(array, shape, count).reshape(-1, pack)[:, at]

        def joined(*members: Array) -> Array:
            return np.stack([spread(each, (), len(packs.programs)) for each in members], 1).reshape(
                count, *shape
            )

        members = [transform(partial(member, at), operand) for operand in operands for at in range(pack)]
        results = routine(packs, members)
        return [transform(joined, *results[at : at + pack]) for at in range(0, len(results), pack)]

    return step
