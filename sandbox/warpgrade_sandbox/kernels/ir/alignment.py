"""Whether the compiler could widen a load on the strength of a hint: a cautious part of what its AxisInfo does."""

from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.model import Numbers, Operation

_VECTOR_BYTES = 16
_RESHAPES = {"tt.splat", "tt.broadcast", "tt.expand_dims", "arith.extsi"}
_SUMS = {"tt.addptr", "arith.addi"}
_MAX_DEPTH = 64


def widest_load(indices: Operation, flow: DataFlow) -> int:
    """How many lanes one instruction may load, if these indices are taken to be aligned and contiguous."""
    analysis = _Analysis(flow)
    widths = (
        _VECTOR_BYTES // load.type.element_bytes
        for load in flow.module.walk()
        if load.name == "tt.load" and len(load.operands) == 1  # a mask may keep it narrow
        if analysis.follows(load.operands[0], indices.results[0])
    )
    return max(widths, default=1)


class _Analysis:
    def __init__(self, flow: DataFlow) -> None:
        self._flow = flow
        promises = flow.module.entry.properties.get("arg_attrs", [])
        parameters = zip(flow.module.parameters.arguments, promises, strict=False)
        self._aligned = {value: "tt.divisibility" in promised for value, promised in parameters}

    def follows(self, value: int, indices: int) -> bool:
        """Whether it is the indices plus terms that are known to be aligned."""
        for _ in range(_MAX_DEPTH):
            if value == indices or (op := self._flow.producer.get(value)) is None:
                break
            unknown = [
                operand for operand in op.operands if operand == indices or not self._is_aligned(operand)
            ]
            if op.name not in _RESHAPES | _SUMS or len(unknown) != 1:
                break
            value = unknown[0]
        return value == indices

    def _is_aligned(self, value: int, depth: int = 0) -> bool:
        if value not in self._aligned:
            self._aligned[value] = False
            if (op := self._flow.producer.get(value)) and depth < _MAX_DEPTH:
                operands = (self._is_aligned(operand, depth + 1) for operand in op.operands)
                if op.name == "arith.constant" and isinstance(number := op.properties["value"], Numbers):
                    self._aligned[value] = all(
                        text.isdecimal() and not int(text) % 16 for text in number.literals
                    )
                elif op.name == "arith.muli":
                    self._aligned[value] = any(operands)
                elif op.name in _RESHAPES | _SUMS:
                    self._aligned[value] = all(operands)
        return self._aligned[value]
