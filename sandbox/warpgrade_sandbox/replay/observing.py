"""What a run on the executor shows beside its result."""

import math
from collections.abc import Iterator

from warpgrade_sandbox.diagnose.copying import only_copies
from warpgrade_sandbox.diagnose.evidence import Evidence, Node, opaque
from warpgrade_sandbox.faults import at_case, remark
from warpgrade_sandbox.kernels.ir.dataflow import WRITES
from warpgrade_sandbox.kernels.program import alterations
from warpgrade_sandbox.protocol.base import KIB, MIB, Remark
from warpgrade_sandbox.protocol.contract import Contract
from warpgrade_sandbox.protocol.replay import Traffic
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.torch_operations import CLASS_OF
from warpgrade_sandbox.protocol.trace import Launch, Pointer, TorchStep
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.runner import Runner


def principal_launches(plan: Plan, contract: Contract) -> list[Launch]:
    """Those of the problem's kernels, without any warm-up on other inputs. All, where others serve the case."""
    holders = {number for name in plan.inputs for number in plan.holders_of_input(name)}
    named = [one for one in plan.launches if contract.requires(plan.kernels[one].name)] or plan.launches
    return [one for one in named if holders.intersection(one.buffers)] or named


def evidence(case: Case, runner: Runner, contract: Contract) -> Evidence:
    plan, kernels = runner.plan, runner.plan.kernels
    holders = {name: plan.holders_of_input(name) for name in plan.inputs}
    nodes: dict[Node, None] = {}
    stored: list[Node] = []
    loads: dict[str, dict[Node, None]] = {name: {} for name in holders}
    for launch in {launch.kernel: launch for launch in plan.launches}.values():
        flow = kernels[launch].program.flow
        stored += (opaque(flow, op.operands[1]) for op in flow.module.walk() if op.name in WRITES)
        for value, op in flow.producer.items():
            nodes[Node(flow, value)] = None
            if op.name == "tt.load":
                pointers = [launch.arguments[position] for position in flow.arguments_behind(op.operands[0])]
                for name, numbers in holders.items():
                    if any(isinstance(p, Pointer) and p.buffer in numbers for p in pointers):
                        loads[name][Node(flow, value)] = None
    principal = principal_launches(plan, contract)
    modules = {kernels[launch].program.module for launch in principal}
    shapes = [type_.shape for module in modules for op in module.walk() for type_ in op.signature.results]
    stores = [op for module in modules for op in module.walk() if op.name in WRITES]
    scratch = plan.buffers.keys() - plan.holders_of_outputs.union(*holders.values())
    distinct = dict.fromkeys((one.grid, one.arguments) for one in principal)
    grids = tuple(math.prod(grid) for grid, _ in distinct)
    return Evidence(
        shape=case.shape,
        programs=sum(grids),
        tile=max(shapes, key=math.prod, default=()) or (1,),
        loops=any(module.has("scf.for", "scf.while") for module in modules),
        times_read={
            name: sum(runner.allocations[number].loaded_bytes for number in holders[name]) / view.nbytes
            for name, view in plan.inputs.items()
        },
        loads={name: list(found) for name, found in loads.items()},
        nodes=list(nodes),
        stored_tile=max((op.signature.arguments[0].shape for op in stores), key=math.prod, default=()),
        strides={name: view.strides for name, view in (plan.inputs | plan.outputs).items()},
        scratch_bytes=sum(plan.buffers[number].nbytes for number in scratch),
        multiprocessors=kernels.card.multiprocessors,
        grids=grids,
        stored=tuple(stored),
    )


def _bytes_moved_by(step: TorchStep) -> int:
    return sum(view.nbytes for view in (*step.sources, *step.results))


def traffic(runner: Runner, naive_bytes: int | None) -> Traffic:
    plan, allocations = runner.plan, runner.allocations
    of_inputs = [allocations[n] for n in {n for name in plan.inputs for n in plan.holders_of_input(name)}]
    loaded, lanes = sum(one.loaded_bytes for one in of_inputs), sum(one.lane_bytes for one in of_inputs)
    by_kernels = sum(one.loaded_bytes + one.stored_bytes for one in allocations.values())
    return Traffic(
        bytes_moved=by_kernels + sum(map(_bytes_moved_by, plan.torch_steps)),
        bytes_in_kernels=by_kernels,
        naive_bytes=naive_bytes,
        padding_share=1 - loaded / lanes if lanes else 0.0,
    )


def changed_inputs(runner: Runner, inputs: Tensors) -> Iterator[Remark]:
    plan = runner.plan
    for name, view in plan.inputs.items():
        is_kept = view not in plan.outputs.values()
        if (
            is_kept
            and runner.allocations[view.buffer].stored_bytes
            and runner.arena.differs(view, inputs[name])
        ):
            yield remark("input-changed", f"The kernel changes its input `{name}`.")


def notes_on(plan: Plan, case: Case) -> Iterator[Remark]:
    """What the plan shows without being run."""
    for kernel in {launch.kernel: plan.kernels[launch] for launch in plan.launches}.values():
        yield from alterations(kernel.program, kernel.options)
    on_inputs = [
        step
        for index, step in zip(plan.indices, plan.steps, strict=True)
        if isinstance(step, TorchStep) and index in plan.reached and index not in plan.refused
    ]
    computing = [step for step in on_inputs if CLASS_OF[step.operation] not in ("fill", "move")]
    flows = {plan.kernels[launch].program.flow for launch in plan.launches}
    if computing and flows and all(map(only_copies, flows)):
        message = f"Triton only copies values here. torch computes the result, as in `{computing[0].name}`."
        yield remark("kernel-only-copies", message, computing[0].line)
    if copies := [step for step in on_inputs if CLASS_OF[step.operation] == "move"]:
        dearest, moved = max(copies, key=_bytes_moved_by), sum(map(_bytes_moved_by, copies))
        others = "" if len(copies) == 1 else f" and {len(copies) - 1:,} more"
        message = (
            f"Torch's copy in `{dearest.name}`{others} read and wrote {_size(moved)}, where the whole job "
            f"needs {_size(case.minimum_bytes)}. That counts towards your time."
        )
        yield at_case(remark("torch-copy", message, dearest.line), case)


def _size(nbytes: int) -> str:
    if nbytes >= MIB:
        return f"{nbytes / MIB:,.1f} MiB"
    return f"{nbytes / KIB:.1f} KiB" if nbytes >= KIB else f"{nbytes} bytes"
