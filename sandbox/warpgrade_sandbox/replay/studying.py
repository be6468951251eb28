"""Chooses the launches of a right file whose speed is studied."""

import math
import traceback
from collections import defaultdict
from collections.abc import Hashable, Mapping

from warpgrade_sandbox.devices.work import Address, Allocation, BoundLaunch
from warpgrade_sandbox.diagnose.speed import study
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compiler import compile_ir
from warpgrade_sandbox.kernels.instructions import build_of
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.speed import Build, Study
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.trace import Launch, Pointer
from warpgrade_sandbox.replay.examination import Examination
from warpgrade_sandbox.replay.kernels import CheckedKernel
from warpgrade_sandbox.replay.plan import Plan

_MOST_STUDIED = 8  # of one plan's launches


def _studied(cases: list[Case]) -> list[Case]:
    """The example, and the largest timed case. If that is the example too, the largest of all."""
    example, *others = cases
    candidates = [case for case in others if case.timed] or others
    return [example, *sorted(candidates, key=lambda case: case.minimum_bytes)[-1:]]


def studies_of(
    passed: Mapping[str, list[Examination]], fastest: Mapping[str, Examination], job: ReplayJob
) -> dict[str, list[list[Study]]]:
    """By case: of the config that was timed, or else of each."""
    if not all(passed.get(case.name) for case in job.task.cases):
        return {}
    return {
        name: [
            _studies(one.plan, compiles=name in job.only_studied and one is passed[name][0])
            for one in ([fastest[name]] if name in fastest else passed[name])
        ]
        for name in (case.name for case in _studied(job.task.cases))
    }


def _studies(plan: Plan, compiles: bool) -> list[Study]:
    alike: dict[Hashable, list[Launch]] = defaultdict(list)
    for launch in plan.launches:
        if math.prod(launch.grid):
            alike[launch.kernel, launch.grid].append(launch)
    if len(alike) > _MOST_STUDIED:  # a part of them would give a false picture of the whole
        return []
    try:
        return [_study(plan, some[len(some) // 2], len(some), compiles) for some in alike.values()]
    except Exception:  # the verdict stands, and nothing here may alter it
        traceback.print_exc()
        return []


def _study(plan: Plan, launch: Launch, launches: int, compiles: bool) -> Study:
    kernel, nowhere = plan.kernels[launch], Allocation(0, 0)
    arguments = [
        (Address(nowhere, one.offset) if type_.pointer else one.offset) if isinstance(one, Pointer) else one
        for one, type_ in zip(launch.arguments, kernel.program.types, strict=True)
    ]
    return study(
        BoundLaunch(kernel, launch.grid, arguments),
        kernel=launch.kernel,
        name=kernel.name,
        line=launch.line,
        config=launch.config,
        launches=launches,
        build=_build(kernel) if kernel.compiling or compiles else None,
    )


def _build(kernel: CheckedKernel) -> Build | None:
    try:
        binary = (
            kernel.binary
            if kernel.compiling
            else compile_ir(kernel.program.clean_text, kernel.options, kernel.card)
        )
    except Fault:
        return None
    return build_of(kernel.program, binary, is_clean=True)
