"""The rules that the hardware sets for a tensor descriptor, which both devices hold a kernel to."""

from collections.abc import Sequence
from dataclasses import dataclass

from warpgrade_sandbox.devices.work import Address, BoundLaunch
from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.kernels.ir.model import Type

ALIGNMENT = 16
_STRIDE_BYTES_LIMIT = 1 << 40
_SIZE_LIMIT = 1 << 31


def broken_rule(type_: Type, address: int, shape: Sequence[int], strides: Sequence[int]) -> str | None:
    assert type_.tile is not None
    width = type_.element_bytes
    if address % ALIGNMENT:
        return f"its base must be a multiple of {ALIGNMENT} bytes, and it is {address % ALIGNMENT} past one"
    if strides[-1] != 1:
        return f"its last stride must be 1, and it is {strides[-1]:,}"
    if type_.tile.shape[-1] * width < ALIGNMENT:
        return f"the last dimension of its block must span at least {ALIGNMENT} bytes"
    for size, stride in zip(shape[:-1], strides, strict=False):
        if size > 1 and (stride * width % ALIGNMENT or not 0 <= stride * width < _STRIDE_BYTES_LIMIT):
            return (
                f"its strides must be multiples of {ALIGNMENT} bytes, from 0 up to 2**40, "
                f"and one is {stride:,} elements, or {stride * width:,} bytes"
            )
    return None


def refusal(which: str, rule: str, line: int | None) -> Fault:
    return Fault("misaligned-access", f"The GPU cannot use {which}: {rule}.", line)


@dataclass(frozen=True)
class HostDescriptor:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_padded_with_nan: bool
    is_rounded_to_tf32: bool


def host_descriptor(launch: BoundLaunch, position: int) -> HostDescriptor:
    """The descriptor whose base is this argument, checked."""
    program, options = launch.kernel.program, launch.kernel.options
    type_, base = program.types[position], launch.arguments[position]
    assert type_.tile is not None
    assert isinstance(base, Address)
    rank = len(type_.tile.shape)
    figures = tuple(map(int, launch.arguments[position + 1 : position + 1 + 2 * rank]))
    shape, strides = figures[:rank], figures[rank:]
    is_padded, is_rounded = position in options.padded_with_nan, position in options.rounded_to_tf32
    if (is_padded and not type_.is_float) or (is_rounded and type_.element != "f32"):
        raise malformed("a tensor descriptor has an option that its type lacks")
    # Unlike a kernel, the driver also checks the stride of a dimension that has one element.
    rule = broken_rule(type_, int(base), [max(size, 2) for size in shape], strides)
    if not all(0 < size < _SIZE_LIMIT for size in shape):
        rule = f"its sizes must be positive 32-bit integers, and they are {list(shape)}"
    if rule:
        parameters = program.module.parameters
        uses = (op.line for op in program.module.walk() if parameters.arguments[position] in op.operands)
        raise refusal(f"the tensor descriptor `{parameters.names[position]}`", rule, next(uses, None))
    return HostDescriptor(int(base), shape, strides, is_padded, is_rounded)
