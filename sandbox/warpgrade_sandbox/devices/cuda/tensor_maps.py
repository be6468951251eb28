"""Tensor descriptors, as the hardware takes them."""

import ctypes
import functools
from collections.abc import Sequence

from warpgrade_sandbox.devices.cuda.api import call
from warpgrade_sandbox.devices.descriptors import broken_rule, host_descriptor, refusal
from warpgrade_sandbox.devices.work import BoundLaunch
from warpgrade_sandbox.faults import DeviceFault, Fault
from warpgrade_sandbox.kernels.fenced_descriptors import is_written, sizes_within
from warpgrade_sandbox.kernels.ir.model import Numbers, Operation
from warpgrade_sandbox.kernels.program import Program

_MAP_WORDS = 16
_MAP_ALIGNMENT = 128
_HOST_TYPES = {8: 10, 9: 8, 10: 9}  # the driver numbers three types otherwise than the device does
_TF32 = 11
_NO_INTERLEAVE, _PROMOTE_128_BYTES = 0, 2
# Drivers up to this one set a bit that is wrong for a tensor this small. Triton and CUTLASS clear it.
_LAST_FAULTY_DRIVER, _SMALL_TENSOR_BYTES, _FAULTY_BIT = 13010, 128 << 10, 1 << 21


@functools.cache
def _driver_version() -> int:
    version = ctypes.c_int()
    call("cuDriverGetVersion", ctypes.byref(version))
    return version.value


def tensor_map(launch: BoundLaunch, position: int, order: int) -> ctypes.Array[ctypes.c_uint64]:
    """For the argument at this position, which has `order` descriptors before it."""
    descriptor = host_descriptor(launch, position)
    layout = launch.kernel.binary.metadata["tensordesc_meta"][order]
    shape, strides = list(descriptor.shape), [stride * layout["elem_size"] for stride in descriptor.strides]
    if launch.kernel.binary.is_fenced and is_written(launch.kernel.program, position):
        if descriptor.address not in launch.fence:
            raise Fault(
                "out-of-bounds", "The kernel writes through a tensor descriptor that is in no buffer."
            )
        shape = sizes_within(launch.fence, descriptor.address, shape, strides)
    shape[-1] *= 2 if layout["fp4_padded"] else 1
    element = _TF32 if descriptor.is_rounded_to_tf32 else layout["elem_type"]

    room = ctypes.create_string_buffer(8 * _MAP_WORDS + _MAP_ALIGNMENT)
    encoded = (ctypes.c_uint64 * _MAP_WORDS).from_buffer(room, -ctypes.addressof(room) % _MAP_ALIGNMENT)
    longs, words = ctypes.c_uint64 * len(shape), ctypes.c_uint32 * len(shape)
    try:
        call(
            "cuTensorMapEncodeTiled",
            encoded,
            _HOST_TYPES.get(element, element),
            len(shape),
            ctypes.c_void_p(descriptor.address),
            longs(*reversed(shape)),
            longs(*reversed(strides[:-1])),
            words(*reversed(layout["block_size"])),
            words(*[1] * len(shape)),
            _NO_INTERLEAVE,
            layout["swizzle"],
            _PROMOTE_128_BYTES,
            int(descriptor.is_padded_with_nan),
        )
    except DeviceFault:
        name = launch.kernel.program.module.parameters.names[position]
        raise refusal(f"the tensor descriptor `{name}`", "NVIDIA's driver refuses it", None) from None
    last_byte = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if _driver_version() <= _LAST_FAULTY_DRIVER and last_byte + 1 < _SMALL_TENSOR_BYTES:
        encoded[1] &= ~_FAULTY_BIT
    return encoded


def check_made_in_kernel(launch: BoundLaunch) -> None:
    """The hardware drops the low bits of a stride in silence. This sees what the arguments alone decide."""
    for op, sources in _made_by_every_program(launch.kernel.program):
        address, *figures = (_known(launch, source) for source in sources)
        rank = len(figures) // 2
        # What is not known gets a value that breaks no rule.
        shape = [2 if size is None else size for size in figures[:rank]]
        strides = [stride or 0 for stride in figures[rank:-1]]
        if rule := broken_rule(op.type, address or 0, shape, [*strides, 1]):
            raise refusal("this tensor descriptor", rule, op.line)


Source = int | Numbers | None  # an argument's position, a constant, or neither


def _known(launch: BoundLaunch, source: Source) -> int | None:
    if source is None:
        return None
    return int(launch.arguments[source] if isinstance(source, int) else source)


@functools.cache
def _made_by_every_program(program: Program) -> Sequence[tuple[Operation, Sequence[Source]]]:
    entry = program.module.parameters
    sources: dict[int, Source] = {value: position for position, value in enumerate(entry.arguments)}
    for op in entry.operations:
        if op.name == "arith.constant" and op.type.element in ("i32", "i64"):
            sources[op.results[0]] = op.properties["value"]
        elif op.name == "arith.extsi":
            sources[op.results[0]] = sources.get(op.operands[0])
    made = (op for op in entry.operations if op.name == "tt.make_tensor_descriptor")
    return [(op, [sources.get(value) for value in op.operands]) for op in made]
