"""A cheap upper bound on a kernel's shared memory. A test holds it to what the compiler allocates."""

from warpgrade_sandbox.kernels.ir.model import Module, Operation, Type
from warpgrade_sandbox.protocol.kernels import KernelOptions

_DOTS = ("tt.dot", "tt.dot_scaled")
_TILE_LOADS = ("tt.descriptor_load", "tt.descriptor_gather")
_TILE_STORES = ("tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce")
# Where lanes may pass between threads, whatever the tensor's rank.
_EXCHANGES = (
    *("tt.gather", "tt.scan", "tt.histogram", "tt.cat", "tt.join", "tt.split", "tt.reshape", "tt.trans"),
    *("tt.expand_dims", "tt.atomic_rmw", "tt.atomic_cas", *_TILE_LOADS, *_TILE_STORES),
)
_SPLIT_PRECISIONS, _MOST_PARTS = (1, 3, 4), 3  # tf32x3, bf16x3 and bf16x6 keep each operand in parts
_ROW_BYTES_PER_WARP = 2048  # a row changes its layout piece by piece
_SMALL_CHANGE_BYTES = 4096  # barriers, alignment, and the exchange of a reduction's partial results


def specialises_warps(module: Module) -> bool:
    return any("tt.warp_specialize" in op.hints for op in module.walk())


def most_shared_bytes(module: Module, options: KernelOptions) -> int:
    """Tiles that are kept add up. Of the rest, only what belongs to one statement is there at a time."""
    bound = _Bound(module, options)
    return _SMALL_CHANGE_BYTES + sum(
        bound.kept(function) + max(map(bound.passing, _statements(function)), default=0)
        for function in module.functions.values()
    )


def _statements(function: Operation) -> list[Operation]:
    return [op for block in function.regions[0] for op in block.operations]


def _bytes(type_: Type, least_width: int = 1) -> int:
    return type_.lanes * max(least_width, type_.element_bytes)


class _Bound:
    def __init__(self, module: Module, options: KernelOptions) -> None:
        self._options = options
        loops = [op for op in module.walk() if op.name == "scf.for"]
        self._loaded_in_a_loop = {
            op.results[0] for loop in loops for op in loop.walk() if op.name in ("tt.load", *_TILE_LOADS)
        }
        self._multiplied = {value for op in module.walk() if op.name == "tt.dot" for value in op.operands[:2]}

    def kept(self, function: Operation) -> int:
        """The operands of products, apart from those that a loop's own buffers hold."""
        total = 0
        for op in function.walk():
            if op.name in _DOTS:
                parts = _MOST_PARTS if int(op.properties.get("inputPrecision", 0)) in _SPLIT_PRECISIONS else 1
                for value, type_ in zip(op.operands[:2], op.signature.arguments, strict=False):
                    if op.name == "tt.dot_scaled":
                        total += _bytes(type_, 4)  # a byte may unpack to two 16-bit floats
                    elif parts > 1 or type_.element_bytes != 2 or value not in self._loaded_in_a_loop:
                        total += parts * _bytes(type_, 2)  # only 16-bit tiles are read in either order
        return total

    def passing(self, statement: Operation) -> int:
        operations = list(statement.walk())
        asked = [int(op.hints["tt.num_stages"]) for op in operations if "tt.num_stages" in op.hints]
        is_pipelined = any(op.name in (*_DOTS, *_TILE_LOADS) for op in operations)
        stages = max([*asked, self._options.num_stages if is_pipelined else 0])
        buffers = 0
        for op in operations:
            if op.results and op.results[0] in self._loaded_in_a_loop:
                buffers += _bytes(op.type) * max(stages, is_pipelined)
            elif op.name in _TILE_STORES:
                buffers += max(map(_bytes, op.signature.arguments))
        return buffers + max(map(self._exchanged, operations))

    def _exchanged(self, op: Operation) -> int:
        """A change of layout goes through shared memory, at worst whole and before a narrowing cast."""
        if op.results and op.results[0] in self._multiplied and op.results[0] in self._loaded_in_a_loop:
            return 0
        types = [type_ for type_ in (*op.signature.arguments, *op.signature.results) if not type_.pointer]
        whole = max((_bytes(type_, 4) for type_ in types), default=0)
        if op.name in ("tt.reduce", "tt.scan"):
            whole *= len(op.operands)
        if op.name in _EXCHANGES:
            return whole
        if op.name not in ("tt.load", "tt.store", "tt.reduce"):
            return 0
        is_row = not any(type_.shape[1:] for type_ in types)
        return min(whole, _ROW_BYTES_PER_WARP * self._options.num_warps) if is_row else whole
