"""One choice of launches and buffers, on its way through a case's inputs."""

import math
from dataclasses import dataclass, field

from warpgrade_sandbox.diagnose.evidence import Evidence, Node
from warpgrade_sandbox.faults import Fault, remark
from warpgrade_sandbox.kernels.ir.dataflow import WRITES
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.replay import Checked, Traffic
from warpgrade_sandbox.protocol.task import ITEM_BYTES, Case, Draw
from warpgrade_sandbox.protocol.trace import Config, Pointer
from warpgrade_sandbox.replay.choices import Choice
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.runners import Runner, Variant


@dataclass
class Attempt:
    case: Case
    choice: Choice
    is_small: bool
    # What was last launched, and so what failed if there is a fault.
    variant: Variant = ()
    draw: Draw | None = None
    fault: Fault | None = None

    max_error: float | None = None
    reference_error: float | None = None
    breaches: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    traffic: Traffic | None = None
    kernel_ids: list[str] = field(default_factory=list)
    gpu_variants: list[Variant] = field(default_factory=list)

    def result(self) -> Checked:
        return Checked(
            case=self.case.name,
            failure=None if self.fault is None else at_case(self.fault.remark, self.case),
            max_error=_finite(self.max_error),
            reference_error=_finite(self.reference_error),
            breaches=self.breaches,
            notes=self.notes,
            traffic=self.traffic,
            kernels=self.kernel_ids,
        )


def at_case(found: Remark, case: Case) -> Remark:
    message = found.message[0].lower() + found.message[1:]
    return remark(found.code, f"At {case.label}, {message}", found.line)


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def named_configs(choice: Choice, variant: Variant, kernels: Kernels, name: str) -> list[Config]:
    """The launches of the problem's kernel, without any warm-up on other inputs."""
    buffers = {place.buffer for place in choice.inputs.values()}
    named = [config for config in variant if kernels[config].name == name]
    return [
        c for c in named if any(isinstance(a, Pointer) and a.buffer in buffers for a in c.arguments)
    ] or named


def evidence(attempt: Attempt, runner: Runner, kernels: Kernels, kernel_name: str) -> Evidence:
    inputs = attempt.choice.inputs
    nodes: dict[Node, None] = {}
    loads: dict[str, dict[Node, None]] = {name: {} for name in inputs}
    for config in {config.kernel: config for config in runner.variant}.values():
        flow = kernels[config].program.flow
        for value, op in flow.producer.items():
            nodes[Node(flow, value)] = None
            if op.name == "tt.load":
                pointers = [config.arguments[position] for position in flow.arguments_behind(op.operands[0])]
                for name, place in inputs.items():
                    if any(isinstance(p, Pointer) and p.buffer == place.buffer for p in pointers):
                        loads[name][Node(flow, value)] = None
    named = named_configs(attempt.choice, runner.variant, kernels, kernel_name)
    modules = {kernels[config].program.module for config in named}
    shapes = [type_.shape for module in modules for op in module.walk() for type_ in op.signature.results]
    stores = [op for module in modules for op in module.walk() if op.name in WRITES]
    places = inputs | attempt.choice.outputs
    scratch = attempt.choice.buffers.keys() - {place.buffer for place in places.values()}
    return Evidence(
        shape=attempt.case.shape,
        programs=sum(math.prod(grid) for grid, _ in {(c.grid, c.arguments) for c in named}),
        tile=max(shapes, key=math.prod, default=()) or (1,),
        loops=any(module.has("scf.for", "scf.while") for module in modules),
        times_read={
            name: runner.allocations[p.buffer].loaded_bytes / (p.layout.elements * ITEM_BYTES[p.layout.dtype])
            for name, p in inputs.items()
        },
        loads={name: list(found) for name, found in loads.items()},
        nodes=list(nodes),
        stored_tile=max((op.signature.arguments[0].shape for op in stores), key=math.prod, default=()),
        strides={name: place.layout.strides for name, place in places.items()},
        scratch_bytes=sum(attempt.choice.buffers[number].nbytes for number in scratch),
        multiprocessors=kernels.card.multiprocessors,
    )
