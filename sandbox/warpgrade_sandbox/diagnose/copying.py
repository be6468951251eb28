"""Tells a kernel that computes nothing."""

from warpgrade_sandbox.diagnose.evidence import Node, opaque
from warpgrade_sandbox.kernels.ir.dataflow import WRITES, DataFlow

_NEUTRAL = {"addf": 0, "subf": 0, "mulf": 1, "divf": 1}


def only_copies(flow: DataFlow) -> bool:
    """Whether each value that it writes is a constant, or one that it has read."""
    writes = [operation for operation in flow.module.walk() if operation.name in WRITES]
    if any(operation.name not in ("tt.store", "tt.descriptor_store") for operation in writes):
        return False
    seen = {opaque(flow, operation.operands[1]) for operation in writes}
    waiting = list(seen)
    while waiting:
        if (sources := _passed_on_by(waiting.pop())) is None:
            return False
        waiting += (found := set(sources) - seen)
        seen |= found
    return True


def _passed_on_by(node: Node) -> list[Node] | None:
    """None if it computes."""
    if node.kind in ("load", "descriptor_load", "constant"):
        return []
    if node.kind in _NEUTRAL and node.operands[1].number == _NEUTRAL[node.kind]:
        return node.operands[:1]
    return node.operands if node.kind == "merge" else None
