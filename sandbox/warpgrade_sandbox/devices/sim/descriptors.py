"""Tensor descriptors. Each access through one becomes a masked access through pointers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from warpgrade_sandbox.devices.descriptors import ALIGNMENT, broken_rule, host_descriptor, refusal
from warpgrade_sandbox.devices.sim.frame import BUILDERS, Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.pointers import addresses
from warpgrade_sandbox.devices.sim.values import DTYPES, Array, Pointers, Value, spread, to_bits, transform
from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.kernels.ir.model import FunctionType, Numbers, Operation, Type

_PAD_WITH_NAN = 2
# From the kind of a tt.descriptor_reduce to the operation of a tt.atomic_rmw, by the elements' sign.
_UPDATES = {
    "s": {1: 4, 2: 7, 3: 6, 6: 1, 7: 2, 8: 3},
    "u": {1: 4, 2: 9, 3: 8, 6: 1, 7: 2, 8: 3},
}
_ADD, _MIN, _MAX = 1, 2, 3
_FLOAT_ADD = 5
_WHOLE_UNITS = (
    f"A store through a tensor descriptor writes {ALIGNMENT} bytes at a time, "
    "even where a row ends part of the way through them."
)


@dataclass(frozen=True)
class _Figures:
    """Each has one value for all programs, or one for each. `Pointers.figures` holds them in this order."""

    is_made_here: Array
    is_padded_with_nan: Array
    is_rounded_to_tf32: Array
    shape: Sequence[Array]
    strides: Sequence[Array]

    @classmethod
    def of(cls, frame: Frame, descriptor: Pointers, rank: int) -> "_Figures":
        figures = descriptor.figures or (np.zeros(1, np.int64),) * (3 + 2 * rank)
        if not figures[0].all():
            arguments, from_host = np.broadcast_arrays(descriptor.argument, figures[0] == 0)
            for position in np.unique(arguments[from_host]).tolist():
                host = host_descriptor(frame.run.launch, position)
                given = (0, host.is_padded_with_nan, host.is_rounded_to_tf32, *host.shape, *host.strides)
                applies = from_host & (arguments == position)
                figures = tuple(np.where(applies, new, old) for new, old in zip(given, figures, strict=True))
        return cls(figures[0], figures[1], figures[2], figures[3 : 3 + rank], figures[3 + rank :])

    def overhang(self, width: int) -> Array:
        """The elements past a row's end that a store writes too: the hardware writes 16 bytes at a time."""
        return -self.shape[-1] % (ALIGNMENT // width)


@operation("tt.make_tensor_descriptor")
def _make(op: Operation, planner: Planner) -> Step:
    rank = len(_tile_shape(op.type))
    if len(op.operands) != 1 + 2 * rank:
        raise malformed("a tensor descriptor does not match its block")
    is_padded = int(op.properties.get("padding", 0)) == _PAD_WITH_NAN
    flags = [np.array([flag], np.int64) for flag in (True, is_padded, False)]

    def step(frame: Frame, base: Pointers, *numbers: Array) -> tuple[Pointers]:
        figures = [number.astype(np.int64) for number in numbers]
        columns = np.broadcast_arrays(addresses(frame.run, base) % ALIGNMENT, *figures)
        for address, *row in set(zip(*(column.tolist() for column in columns), strict=True)):
            if rule := broken_rule(op.type, address, row[:rank], row[rank:]):
                raise refusal("this tensor descriptor", rule, op.line)
        return (replace(base, figures=(*flags, *figures)),)

    return step


def _tile_shape(type_: Type) -> tuple[int, ...]:
    assert type_.tile is not None
    return type_.tile.shape


class Transfer:
    """The lanes of one operation on a descriptor, in the shape of the tensor that it moves."""

    def __init__(self, op: Operation, moved: Type) -> None:
        self._op, self._is_load = op, bool(op.results)
        is_by_rows = op.name in ("tt.descriptor_gather", "tt.descriptor_scatter")
        self._block = moved.shape if is_by_rows else _tile_shape(op.signature.arguments[0])
        self.moved, self.rank = moved, len(self._block)
        if len(op.operands) != 1 + self.rank + (not self._is_load) or np.prod(self._block) != moved.lanes:
            raise malformed("an access does not match its tensor descriptor")

    def as_plain(
        self, name: str, operands: Sequence[Type], results: Sequence[Type], **properties: object
    ) -> Operation:
        """The access through pointers that stands for this one."""
        signature = FunctionType((replace(self.moved, pointer=True), *operands), tuple(results))
        return replace(self._op, name=name, signature=signature, properties=properties, hints={})

    @property
    def mask(self) -> Type:
        return Type("i1", self.moved.shape)

    def lanes(
        self, frame: Frame, descriptor: Pointers, offsets: Sequence[Array]
    ) -> tuple[Pointers, Array, _Figures]:
        figures, width = _Figures.of(frame, descriptor, self.rank), self.moved.element_bytes
        self._check(frame, figures, offsets)
        sizes = list(figures.shape)
        if not self._is_load:
            sizes[-1] = sizes[-1] + figures.overhang(width)
        base, lanes = self._leading(descriptor.base + descriptor.lanes), self._leading(np.zeros(1, np.int64))
        mask = self._leading(np.ones(1, bool))
        for axis, offset in enumerate(offsets):
            along = [size if at == axis else 1 for at, size in enumerate(self._block)]
            if offset.ndim > 1:  # a row for each lane
                start, steps = np.zeros(1, np.int64), spread(offset, (along[axis],)).reshape(-1, *along)
            else:
                start, steps = offset.astype(np.int64), np.arange(along[axis]).reshape(1, *along)
            stride, start = self._leading(figures.strides[axis] * width), self._leading(start)
            base, lanes = base + start * stride, lanes + steps * stride
            inside = (start + steps >= 0) & (start + steps < self._leading(sizes[axis]))
            mask = mask if inside.all() else mask & inside
        pointers = Pointers(self._leading(descriptor.argument), base, lanes)
        return transform(self._as_moved, pointers), self._as_moved(mask), figures

    def _leading(self, array: Array) -> Array:
        return array.reshape(-1, *(1,) * self.rank)

    def _as_moved(self, array: Array) -> Array:
        if array.size == len(array):
            return array.reshape(-1, *(1,) * len(self.moved.shape))
        if self._block == self.moved.shape:
            return array
        return spread(array, self._block).reshape(-1, *self.moved.shape)

    def _check(self, frame: Frame, figures: _Figures, offsets: Sequence[Array]) -> None:
        def refuse(where: Array, what: str) -> Fault:
            program = frame.run.describe(int(frame.programs[np.argwhere(where)[0, 0]]))
            return refusal(f"a tensor descriptor as {program} does", what, self._op.line)

        if (odd := offsets[-1] * self.moved.element_bytes % ALIGNMENT != 0).any():
            first = f"and it is {int(offsets[-1][odd][0]):,} elements of {self.moved.element_bytes} bytes"
            raise refuse(
                odd, f"the offset in the last dimension must be a multiple of {ALIGNMENT} bytes, {first}"
            )
        for size, offset in zip(figures.shape, offsets, strict=True):
            if (size < 1).any():
                raise refuse(size < 1, f"its sizes must be positive, and one is {size.min():,}")
            if not self._is_load and (offset < 0).any():
                raise refuse(offset < 0, "a store cannot start at a negative offset")


def _nearest_tf32(values: Array) -> Array:
    bits = values.view(np.uint32)
    rounded = (bits + (0xFFF + (bits >> 13 & 1))) & 0xFFFFE000
    return np.where(np.isfinite(values), rounded.view(np.float32), values)


@operation("tt.descriptor_load", "tt.descriptor_gather")
def _load(op: Operation, planner: Planner) -> Step:
    transfer = Transfer(op, op.type)
    load = BUILDERS["tt.load"](transfer.as_plain("tt.load", [transfer.mask, op.type], [op.type]), planner)
    each_program = (..., *(None,) * len(op.type.shape))

    def step(frame: Frame, descriptor: Pointers, *offsets: Array) -> Sequence[Value]:
        pointers, mask, figures = transfer.lanes(frame, descriptor, offsets)
        padding = np.where(figures.is_padded_with_nan, np.nan, 0).astype(DTYPES[op.type.element])
        (values,) = load(frame, pointers, mask, padding[each_program])
        if figures.is_rounded_to_tf32.any():
            values = np.where(figures.is_rounded_to_tf32[each_program], _nearest_tf32(values), values)
        return (values,)

    return step


@operation("tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce")
def _store(op: Operation, planner: Planner) -> Step:
    at = len(op.operands) - 1 if op.name == "tt.descriptor_scatter" else 1
    transfer = Transfer(op, op.signature.arguments[at])
    if op.name == "tt.descriptor_reduce":
        write = _reduction(op, transfer, planner)
    else:
        write = BUILDERS["tt.store"](
            transfer.as_plain("tt.store", [transfer.moved, transfer.mask], []), planner
        )

    def step(frame: Frame, *operands: Value) -> tuple[()]:
        pointers, mask, figures = transfer.lanes(frame, operands[0], [*operands[1:at], *operands[at + 1 :]])
        try:
            write(frame, pointers, operands[at], mask)
        except Fault as fault:
            if (
                fault.remark.code != "out-of-bounds"
                or not figures.overhang(transfer.moved.element_bytes).any()
            ):
                raise
            raise Fault("out-of-bounds", f"{fault} {_WHOLE_UNITS}", op.line) from None
        return ()

    return step


def _reduction(op: Operation, transfer: Transfer, planner: Planner) -> Step:
    tile, kind, moved = op.signature.arguments[0].tile, op.integer("kind"), transfer.moved
    assert tile is not None

    def atomic(update: int, type_: Type) -> Step:
        number = Numbers((str(update),), Type("i32"))
        plain = Transfer(op, type_).as_plain(
            "tt.atomic_rmw", [type_, transfer.mask], [type_], atomic_rmw_op=number
        )
        return BUILDERS["tt.atomic_rmw"](plain, planner)

    if (tile.sign, moved.element) == ("s", "i64") and kind > _MAX:
        raise refusal("a tensor descriptor in this way", "it has no bitwise reduction of int64", op.line)
    if not moved.is_float and kind in _UPDATES["s"]:
        return atomic(_UPDATES[tile.sign or "s"][kind], moved)
    if moved.is_float and kind == _ADD:
        return atomic(_FLOAT_ADD, moved)
    if not moved.is_float or kind not in (_MIN, _MAX):
        raise malformed("a tensor descriptor has no such reduction")
    # As Triton does for pointers: the bits of positive floats are in order, and of negative ones in reverse.
    integers = Type(f"i{8 * moved.element_bytes}", moved.shape)
    positive = atomic(_UPDATES["s"][kind], integers)
    negative = atomic(_UPDATES["u"][_MIN + _MAX - kind], integers)

    def step(frame: Frame, pointers: Pointers, values: Array, mask: Array) -> tuple[()]:
        bits, mask = to_bits(values, moved.element), mask & ~np.isnan(values)
        positive(frame, pointers, bits, mask & (bits >= 0))
        negative(frame, pointers, bits, mask & (bits < 0))
        return ()

    return step
