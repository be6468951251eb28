"""Mistakes that any problem can have. Each is named only on evidence, from the IR or from a run."""

import math
from collections.abc import Iterable

from warpgrade_sandbox.devices.sim.products import asks_for_tf32
from warpgrade_sandbox.diagnose.evidence import Evidence
from warpgrade_sandbox.diagnose.output import WrongOutput, written_prefix
from warpgrade_sandbox.diagnose.watchers import Origin, Pattern
from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.task import Layout, TorchType, dense_strides
from warpgrade_sandbox.protocol.trace import TorchStep

_HALVES: dict[str, TorchType] = {"f16": "float16", "bf16": "bfloat16"}
_EPSILONS = {"float16": 2**-10, "bfloat16": 2**-7, "TF32": 2**-10}
_FLOAT32_EPSILON, _CANCELLING = 2**-23, 3e4
_OPERATIONS = {
    "divf": "division",
    "approx_divf": "division",
    "precise_divf": "division",
    "mulf": "multiplication",
    "addf": "addition",
    "subf": "subtraction",
    "truncf": "cast",
    "reduce": "reduction",
}


def _multiplies_inputs(kernel: Evidence) -> bool:
    """Then programs own tiles of the output and share the inputs, so none walks an input's rows."""
    return len(kernel.loads) > 1 and bool(kernel.find("dot"))


def _rows_and_lanes(kernel: Evidence) -> tuple[int, int]:
    """Of a program's block. The largest tensor of a kernel that sums with a dot may be its matrix of ones."""
    tile = kernel.stored_tile if kernel.find("dot") and len(kernel.stored_tile) == 2 else kernel.tile
    return math.prod(tile[:-1]), tile[-1]


def _programs_step_by(lanes: int, kernel: Evidence) -> bool:
    products = (node for node in kernel.find("muli") if node.comes_from("get_program_id"))
    return any(factor.number == lanes for product in products for factor in product.operands)


def uncovered(wrong: WrongOutput, kernel: Evidence) -> Remark | None:
    """The grid or the block is to blame if what was written is exactly what they span."""
    unwritten, programs = wrong.unwritten, kernel.programs
    if any(flow.walks_with_the_grid for flow in {node.flow for node in kernel.nodes}):
        return None  # any grid should do
    if len(kernel.stored_tile) == 2 and _multiplies_inputs(kernel) and unwritten.dim() >= 2:
        return _too_few_tiles(wrong, kernel)
    if unwritten.dim() not in (1, 2):
        return None
    rows, width = _rows_and_lanes(kernel)
    noun, each = ("elements", rows * width) if unwritten.dim() == 1 else ("rows", rows)
    if (covered := written_prefix(unwritten, 0)) == programs * each:
        missing = (
            f"the last {noun[:-1]} is" if covered == len(unwritten) - 1 else f"{noun} from {covered} on are"
        )
        message = f"The grid is too small: it covers {covered:,} of the {len(unwritten):,} {noun}, so {missing} never written."
        return remark("grid-too-small", message)
    may_loop_over_columns = kernel.loops and programs * each >= len(unwritten)
    if unwritten.dim() == 2 and not may_loop_over_columns and written_prefix(unwritten, 1) == width:
        if _programs_step_by(width, kernel):  # then the grid is as likely to be short
            return None
        message = (
            f"The block is too small: it has {width:,} lanes for rows of {unwritten.shape[1]:,}, "
            f"so columns from {width} on are never written."
        )
        return remark(
            "block-too-small", message, next((node.line for node in kernel.find("make_range")), None)
        )
    return None


def _too_few_tiles(wrong: WrongOutput, kernel: Evidence) -> Remark | None:
    """Where a program has a tile of the last two axes, the grid may fall short along either."""
    written = ~wrong.unwritten
    if not written.any():
        return None
    corner = tuple(int(last) + 1 for last in written.nonzero().amax(0))
    tile = (*(1,) * (written.dim() - 2), *kernel.stored_tile)
    tiles = [math.ceil(extent / side) for extent, side in zip(corner, tile, strict=True)]
    spanned = tuple(min(n * side, size) for n, side, size in zip(tiles, tile, written.shape, strict=True))
    if math.prod(tiles) != kernel.programs or not int(written.sum()) == math.prod(spanned) < written.numel():
        return None
    message = (
        f"The grid is too small: its tiles of {kernel.stored_tile} cover {spanned} of the output's "
        f"{tuple(written.shape)}, so the rest is never written."
    )
    return remark("grid-too-small", message)


def wrong_stride(pattern: Pattern, layout: Layout, kernel: Evidence) -> Remark | None:
    """Either axis may be the one that the lanes run along; the programs must then step along the other."""
    if len(layout.shape) < 2 or 1 in layout.shape or not pattern.lane_steps or 0 in pattern.lane_steps:
        return None
    *_, row, column = layout.strides
    steps, apart, is_matrix = pattern.lane_steps, None, len(layout.shape) == 2
    if not set(steps) <= set(layout.strides) or len(set(steps)) < len(steps):
        apart = f"lanes {' and '.join(map('{:,}'.format, steps))}"
    elif pattern.program_step is not None and is_matrix and not _multiplies_inputs(kernel):
        if _walks_it_flat(pattern, layout, kernel):
            return None
        axis = 0 if steps[-1] == column else 1
        spans = math.ceil(layout.shape[0] / _rows_and_lanes(kernel)[0])
        walks_rows = pattern.programs == spans or (
            kernel.loops and pattern.programs < spans and pattern.program_step
        )
        if walks_rows and (pattern.program_step == 0 or pattern.program_step % layout.strides[axis]):
            apart = f"lanes {steps[-1]:,} and programs {pattern.program_step:,}"
    if apart is None:
        return None
    truth = (
        f"its rows {row:,} apart and its columns {column:,}" if is_matrix else f"the strides {layout.strides}"
    )
    message = (
        f"This {pattern.op.name[3:]} assumes a stride: it puts neighbouring {apart} elements apart, but "
        f"`{pattern.argument}` has {truth}."
    )
    return remark("wrong-stride", message, pattern.op.line)


def _walks_it_flat(pattern: Pattern, layout: Layout, kernel: Evidence) -> bool:
    """Work on single elements may ignore the rows of a tensor that has no gaps."""
    block = math.prod(kernel.tile)
    covers = pattern.program_step == block and pattern.programs == math.ceil(layout.elements / block)
    reduces = any(node.kind.startswith("reduce") for node in kernel.nodes)
    return covers and layout.strides == dense_strides(layout.shape) and not reduces


def half_precision(typical_error: float, kernel: Evidence, torch_steps: Iterable[TorchStep]) -> Remark | None:
    fitting = [name for name, epsilon in _EPSILONS.items() if epsilon / 32 < typical_error < 4 * epsilon]
    roundings = [(view.dtype, step.line) for step in torch_steps if step.sources for view in step.results]
    roundings += (
        (_HALVES[node.element], node.line)
        for node in kernel.nodes
        if node.element in _HALVES and node.kind not in ("constant", "load")
    )
    for name, line in roundings:
        if name in fitting:
            message = f"The error, about {typical_error:.1e}, is the size of {name} rounding, and this line rounds to {name}."
            return remark("half-precision", message, line)
    for node in kernel.find("dot"):
        if "TF32" in fitting and asks_for_tf32(node.flow.producer[node.value]):
            message = f"The error, about {typical_error:.1e}, is the size of TF32 rounding, which tl.dot applies to float32 here."
            return remark("tf32-dot", message, node.line)
    return None


def cancellation(typical_error: float, ratios: dict[Operation, float]) -> Remark | None:
    for op, ratio in ratios.items():
        if ratio > _CANCELLING and 1 / 64 < typical_error / (ratio * _FLOAT32_EPSILON) < 8:
            message = (
                f"This line subtracts numbers that agree in their first {math.log10(ratio):.0f} digits, of the 7 that "
                f"float32 has. The error, about {typical_error:.1e}, is the size of what is left."
            )
            return remark("cancellation", message, op.line)
    return None


def non_finite_origin(origin: Origin, inputs: str) -> Remark:
    if not origin.made:
        message = (
            f"The kernel uses memory of `{origin.argument}` that nothing set: no fill, and no earlier store."
        )
        return remark("unset-memory", message, origin.op.line)
    name = origin.op.properties.get("symbol", origin.op.name.partition(".")[2]).removeprefix("__nv_")
    message = f"On {inputs}, this line's {_OPERATIONS.get(name, name)} is the first to make {origin.made}."
    return remark("first-non-finite", message, origin.op.line)


def larger_input(name: str, passed: tuple[int, ...], wanted: tuple[int, ...], line: int | None) -> Remark:
    message = f"The shape {wanted} was asked for, and the kernel reads beyond it, in `{name}`, whose shape is {passed}."
    return remark("larger-input", message, line)
