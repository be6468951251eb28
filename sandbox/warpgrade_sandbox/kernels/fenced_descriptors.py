"""Cuts a tensor descriptor that is written through, so that all of it lies inside the fence.

The hardware writes nothing past a descriptor's sizes. From the last dimension to the first, each keeps as many
elements as there is room for, so a descriptor that fits stays as it is.
"""

import functools
import itertools
from collections.abc import Sequence

from warpgrade_sandbox.kernels.fence import BYTES, START
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.kernels.program import Program

_UNIT_BYTES = 16  # the hardware writes this many at a time
_READS = ("tt.descriptor_load", "tt.descriptor_gather")
_UNSIGNED_LESS = 6


def sizes_within(fence: range, address: int, shape: Sequence[int], byte_strides: Sequence[int]) -> list[int]:
    """For one that the host made, with positive sizes. Its address must be inside."""
    room, sizes = max(0, fence.stop - _UNIT_BYTES - address), []
    for size, stride in zip(reversed(shape), reversed(byte_strides), strict=True):
        last = min(size - 1, room // stride) if stride else size - 1
        room -= last * stride
        sizes.append(last + 1)
    return sizes[::-1]


def with_fenced_descriptors(program: Program) -> str:
    """The clean text, in which the kernel does the same to those that it makes. Each line keeps its number."""
    text = program.clean_text
    for op in program.module.walk():
        if op.name != "tt.make_tensor_descriptor" or op.results[0] not in _not_only_loaded(program):
            continue
        made = f'%{op.results[0]} = "{op.name}"({", ".join(f"%{value}" for value in op.operands)})'
        assert text.count(f"\n{made}") == 1
        text = text.replace(f"\n{made}", f"\n{_Cut(op).text()}")
    return text


def is_written(program: Program, position: int) -> bool:
    """Whether the descriptor that is this argument may be."""
    return program.module.parameters.arguments[position] in _not_only_loaded(program)


@functools.cache
def _not_only_loaded(program: Program) -> set[int]:
    return {value for op in program.module.walk() if op.name not in _READS for value in op.operands}


class _Cut:
    """`sizes_within` as IR. A descriptor whose base is outside becomes one element at address 0."""

    def __init__(self, op: Operation) -> None:
        self._op = op
        self._names = (f"%cut{op.results[0]}_{number}" for number in itertools.count())
        self._written: list[str] = []

    def _add(
        self, name: str, *operands: str, types: str = "", result: str = "i64", properties: str = ""
    ) -> str:
        value, types = next(self._names), types or ", ".join(["i64"] * len(operands))
        properties = properties and f"<{{{properties}}}>"
        self._written.append(
            f'{value} = "{name}"({", ".join(operands)}) {properties} : ({types}) -> {result}'
        )
        return value

    def _number(self, value: int) -> str:
        return self._add("arith.constant", properties=f"value = {value} : i64")

    def _register(self, name: str) -> str:
        assembly = f'asm_string = "mov.b64 $0, {name};", constraints = "=l"'
        return self._add(
            "tt.elementwise_inline_asm", properties=f"{assembly}, packed_element = 1 : i32, pure = true"
        )

    def text(self) -> str:
        op, add = self._op, self._add
        base, *figures = (f"%{value}" for value in op.operands)
        sizes, strides = figures[: len(figures) // 2], figures[len(figures) // 2 :]
        pointer = f"!tt.ptr<{op.signature.arguments[0].element}>"
        zero, one, width = map(self._number, (0, 1, op.type.element_bytes))
        address = add("tt.ptr_to_int", base, types=pointer)
        past = add("arith.subi", address, self._register(START))
        end = add("arith.subi", self._register(BYTES), self._number(_UNIT_BYTES))
        is_inside = add(
            "arith.cmpi", past, end, result="i1", properties=f"predicate = {_UNSIGNED_LESS} : i64"
        )

        def if_inside(value: str) -> str:
            return add("arith.select", is_inside, value, zero, types="i1, i64, i64")

        room = if_inside(add("arith.subi", end, past))
        for axis in reversed(range(len(sizes))):
            # The hardware takes the last stride to be one element, whatever it is given.
            stride = width if axis == len(sizes) - 1 else add("arith.muli", strides[axis], width)
            most = add("arith.divui", room, add("arith.maxui", stride, one))
            last = add(
                "arith.minui", add("arith.subi", add("arith.extui", sizes[axis], types="i32"), one), most
            )
            room = add("arith.subi", room, add("arith.muli", last, stride))
            sizes[axis] = add("arith.trunci", add("arith.addi", last, one), result="i32")
        base = add("tt.int_to_ptr", if_inside(address), result=pointer)
        return " ".join(
            [*self._written, f'%{op.results[0]} = "{op.name}"({", ".join([base, *sizes, *strides])})']
        )
