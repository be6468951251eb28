"""Operations that make and reshape tensors."""

import operator

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.values import Array, Value, spread, transform
from warpgrade_sandbox.kernels.ir.model import Operation


@operation("tt.get_program_id")
def _program_id(op: Operation, planner: Planner) -> Step:
    axis = op.integer("axis")

    def step(frame: Frame) -> tuple[Array]:
        x, y, _ = grid = frame.run.grid
        return ((frame.programs // (1, x, x * y)[axis] % grid[axis]).astype(np.int32),)

    return step


@operation("tt.get_num_programs")
def _num_programs(op: Operation, planner: Planner) -> Step:
    axis = op.integer("axis")
    return lambda frame: (np.array([frame.run.grid[axis]], np.int32),)


@operation("tt.make_range")
def _range(op: Operation, planner: Planner) -> Step:
    start = op.integer("start")
    results = (np.arange(start, start + op.type.lanes).astype(np.int32)[None],)
    return lambda frame: results


@operation("tt.broadcast")
def _broadcast(op: Operation, planner: Planner) -> Step:
    return lambda frame, value: (value,)


@operation("tt.expand_dims")
def _expand_dims(op: Operation, planner: Planner) -> Step:
    index = (*(slice(None),) * (1 + op.integer("axis")), None)
    return lambda frame, value: (transform(lambda array: array[index], value),)


@operation("tt.splat")
def _splat(op: Operation, planner: Planner) -> Step:
    with_axes = operator.methodcaller("reshape", -1, *(1,) * len(op.type.shape))
    return lambda frame, value: (transform(with_axes, value),)


@operation("tt.unsplat", "tt.reshape")
def _reshape(op: Operation, planner: Planner) -> Step:
    before, after = op.signature.arguments[0].shape, op.type.shape
    uniform = (-1, *(1,) * len(after))

    def reshape(array: Array) -> Array:
        if array.size == len(array):
            return array.reshape(uniform)
        return spread(array, before).reshape(-1, *after)

    return lambda frame, value: (transform(reshape, value),)


@operation("tt.trans")
def _transpose(op: Operation, planner: Planner) -> Step:
    order = (0, *(axis + 1 for axis in op.properties["order"].items))
    return lambda frame, value: (transform(lambda array: array.transpose(order), value),)


@operation("tt.join")
def _join(op: Operation, planner: Planner) -> Step:
    return lambda frame, *pair: (transform(lambda a, b: np.stack(np.broadcast_arrays(a, b), -1), *pair),)


@operation("tt.split")
def _split(op: Operation, planner: Planner) -> Step:
    return lambda frame, pair: (transform(lambda a: a[..., 0], pair), transform(lambda a: a[..., -1], pair))


@operation("tt.cat")
def _concatenate(op: Operation, planner: Planner) -> Step:
    shape = op.signature.arguments[0].shape

    def concatenate(a: Array, b: Array) -> Array:
        return np.concatenate([spread(half, shape, max(len(a), len(b))) for half in (a, b)], axis=1)

    return lambda frame, *halves: (transform(concatenate, *halves),)


@operation("tt.gather")
def _gather(op: Operation, planner: Planner) -> Step:
    axis, shape = 1 + op.integer("axis"), op.signature.arguments[0].shape

    def step(frame: Frame, source: Value, indices: Array) -> tuple[Value]:
        # A GPU gives some other lane's value for an index out of range.
        places = indices.astype(np.int64) % shape[axis - 1]
        return (transform(lambda array: np.take_along_axis(spread(array, shape), places, axis), source),)

    return step
