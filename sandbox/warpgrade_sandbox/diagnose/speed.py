"""Studies one launch of a right kernel: the sectors of its loads and stores, and what its dots multiply."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from warpgrade_sandbox.devices.sim.addressing import Visit, follow
from warpgrade_sandbox.devices.sim.values import Array
from warpgrade_sandbox.devices.work import BoundLaunch
from warpgrade_sandbox.diagnose.evidence import Node
from warpgrade_sandbox.kernels.instructions import DOTS, costly_operations
from warpgrade_sandbox.kernels.ir.dataflow import ATOMICS, READS, DataFlow
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.speed import MAX_COSTLY, SECTOR_BYTES, Product, Study, Transfer

_RESHAPES = ("tt.trans", "tt.reshape", "tt.broadcast", "tt.expand_dims")


def study(launch: BoundLaunch, **known: Any) -> Study:
    """`known` has the fields that the launch does not tell. Its memory is never touched."""
    flow, options = launch.kernel.program.flow, launch.kernel.options
    costly = costly_operations(flow.module)
    numbers = {op: number for number, op in enumerate(costly)} if len(costly) <= MAX_COSTLY else {}
    visits = follow(launch, numbers)
    transfers = (
        _transfer(op, numbers[op], visit, flow) for op, visit in visits.items() if op.name not in DOTS
    )
    tiles = (op for op in flow.module.walk() if op.name in (*READS, *DOTS) and op.line)
    widest = max(tiles, key=lambda op: op.type.lanes, default=None)
    return Study(
        programs=math.prod(launch.grid),
        warps=options.num_warps,
        widest_line=widest.line if widest else None,
        transfers=[one for one in transfers if one.sectors_needed],
        products=list(_products(visits, numbers, flow, options.num_stages)),
        **known,
    )


def _distinct(ordered: Array) -> int:
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))


def _transfer(op: Operation, number: int, visit: Visit, flow: DataFlow) -> Transfer:
    pointers = op.signature.arguments[0]
    elements, touched = math.prod(pointers.tile.shape) if pointers.tile else pointers.lanes, None
    if visit.addresses is not None:
        ordered = np.sort(visit.addresses, kind="stable")  # which is quick on what is nearly in order
        elements, touched = _distinct(ordered), _distinct(ordered // SECTOR_BYTES)
    names = [flow.module.parameters.names[at] for at in sorted(flow.arguments_behind(op.operands[0]))]
    return Transfer(
        number=number,
        line=op.line,
        turns=visit.turns,
        kind="load" if op.name in READS and op.name not in ATOMICS else "atomic" if op.results else "store",
        tensor=names[0] if len(names) == 1 else "",
        element_bytes=pointers.element_bytes,
        sectors_needed=math.ceil(elements * pointers.element_bytes / SECTOR_BYTES),
        sectors_touched=touched,
    )


def _products(
    visits: dict[Operation, Visit], numbers: dict[Operation, int], flow: DataFlow, stages: int
) -> Iterator[Product]:
    for op, visit in visits.items():
        if op.name not in DOTS:
            continue
        left, loop = op.signature.arguments[0], visit.loop
        factors = op.operands[:2] if loop else ()
        behind = {flow.producer.get(n.value) for v in factors for n in Node(flow, v).upstream()}
        yield Product(
            number=numbers[op],
            line=op.line,
            turns=visit.turns,
            tile=(op.type.shape[-2], op.type.shape[-1], left.shape[-1]),
            element=left.element,
            is_widened=any(_is_widened(value, flow) for value in op.operands[:2]),
            loop=None if loop is None else "for" if loop.name == "scf.for" else "while",
            stages=int(loop.hints.get("tt.num_stages", stages)) if loop else stages,
            loads=[
                numbers[one]
                for one, its in visits.items()
                if loop and its.loop is loop and one in behind and one.name in READS
            ],
        )


def _is_widened(value: int, flow: DataFlow) -> bool:
    while (op := flow.producer.get(value)) and op.name in _RESHAPES:
        value = op.operands[0]
    is_a_cast = op is not None and op.name in ("arith.extf", "tt.fp_to_fp")
    return (
        op is not None and is_a_cast and op.signature.arguments[0].element_bytes <= 2 < op.type.element_bytes
    )
