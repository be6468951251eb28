"""Which of the kernels' operations can be behind a symptom, and so are worth editing."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterator

from warpgrade_sandbox.kernels.ir.dataflow import READS, WRITES
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.trace import Launch, Pointer
from warpgrade_sandbox.replay.locating.edits import KernelEdit, Renaming
from warpgrade_sandbox.replay.locating.facts import Facts
from warpgrade_sandbox.replay.locating.kernel_edits import edits_of
from warpgrade_sandbox.replay.locating.outline import Outline, Site, deciding, outline_of
from warpgrade_sandbox.replay.locating.renamings import renamings_of
from warpgrade_sandbox.replay.locating.witness import Symptom
from warpgrade_sandbox.replay.plan import Plan

_ALIBI = 0.5  # added to the cost where an output that is right depends on the operation too
_MOST_SITES = 600


def kernel_edits(plan: Plan, symptom: Symptom, facts: Facts) -> Iterator[KernelEdit | Renaming]:
    for launch in {plan.kernels[one].name: one for one in plan.launches}.values():
        kernel = plan.kernels[launch]
        outline = outline_of(kernel.program)
        suspects, cleared = _suspects(launch, outline, plan, symptom)
        by_site = {outline.site_of[op]: op for op in outline.site_of if op in suspects}
        twins = _twins(by_site, outline)
        for line in sorted({site.line for site in by_site})[:_MOST_SITES]:
            yield from renamings_of(line, kernel.name, outline)
        for site, op in list(by_site.items())[:_MOST_SITES]:
            for edit in edits_of(op, kernel.name, outline, facts):
                alone = dataclasses.replace(edit, cost=edit.cost + _ALIBI) if op in cleared else edit
                yield alone
                if site in twins:
                    yield dataclasses.replace(alone, sites=twins[site], cost=alone.cost + 0.3)


def _suspects(
    launch: Launch, outline: Outline, plan: Plan, symptom: Symptom
) -> tuple[set[Operation], set[Operation]]:
    """And those of them on which a right output depends."""
    accesses = [op for op in outline.scopes if op.name in READS or op.name in WRITES]
    stores = [op for op in accesses if op.name in WRITES]
    fault = symptom.fault.remark
    if fault.code == "out-of-bounds":
        faulty = [op for op in accesses if op.line == fault.line]
        return _behind(faulty, outline, only_addresses=True), set()
    if fault.code == "unwritten-output":
        return _behind(stores, outline, only_addresses=True), set()
    right = {view.buffer for name, view in plan.outputs.items() if name not in symptom.wrong_outputs}

    def is_right(store: Operation) -> bool:
        given = (launch.arguments[at] for at in outline.flow.arguments_behind(store.operands[0]))
        return bool(symptom.wrong_outputs) and all(
            isinstance(one, Pointer) and one.buffer in right for one in given
        )

    cleared = _behind([op for op in stores if is_right(op)], outline)
    return _behind([op for op in stores if not is_right(op)], outline), cleared


def _behind(accesses: list[Operation], outline: Outline, only_addresses: bool = False) -> set[Operation]:
    guards = {guard for op in accesses for guard in outline.scopes[op].guards}
    roots = [value for guard in guards for value in deciding(guard)]
    for op in accesses:
        typed = zip(op.operands, op.signature.arguments, strict=True)
        roots += (
            value for value, type_ in typed if not only_addresses or type_.pointer or not type_.is_float
        )
    found = {
        outline.flow.producer[value] for value in outline.behind(roots) if value in outline.flow.producer
    }
    found &= outline.scopes.keys()
    return {*accesses, *guards, *found, *(guard for op in found for guard in outline.scopes[op].guards)}


def _twins(by_site: dict[Site, Operation], outline: Outline) -> dict[Site, tuple[Site, ...]]:
    """A slip is copied with its expression. By the first of the sites that are spelled alike, all of them."""

    def spelling(op: Operation, depth: int = 3) -> Hashable:
        if op.name == "arith.constant":
            return op.properties["value"].literals if hasattr(op.properties["value"], "literals") else None
        parts = (outline.source_of(value) for value in op.operands)
        made = ((outline.names.get(value), outline.flow.producer.get(value)) for value in parts)
        return (
            op.name,
            op.variable,
            *(name or (one and depth and spelling(one, depth - 1)) for name, one in made),
        )

    groups = defaultdict(list)
    for site, op in by_site.items():
        if op.operands and not op.in_library:
            groups[spelling(op)].append(site)
    return {sites[0]: tuple(sites) for sites in groups.values() if sites[1:]}
