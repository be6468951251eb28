"""Chooses the launches of a right file whose speed is studied."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

from warpgrade_sandbox.devices.work import Address, Allocation, BoundLaunch
from warpgrade_sandbox.diagnose.speed import study
from warpgrade_sandbox.kernels.instructions import build_of
from warpgrade_sandbox.protocol.speed import Study
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.trace import Launch, Pointer
from warpgrade_sandbox.replay.examination import Examination
from warpgrade_sandbox.replay.plan import Plan

_MOST_STUDIED = 8  # of one plan's launches


def _studied(cases: list[Case]) -> list[Case]:
    """The example, and the largest timed case. If that is the example too, the largest of all."""
    example, *others = cases
    candidates = [case for case in others if case.timed] or others
    return [example, *sorted(candidates, key=lambda case: case.minimum_bytes)[-1:]]


def studies_of(
    passed: Mapping[str, list[Examination]], fastest: Mapping[str, Examination], cases: list[Case]
) -> dict[str, list[list[Study]]]:
    """By case: of the config that was timed, or else of each."""
    if len(passed) < len(cases):
        return {}
    return {
        name: [_studies(one.plan) for one in ([fastest[name]] if name in fastest else passed[name])]
        for name in (case.name for case in _studied(cases))
    }


def _studies(plan: Plan) -> list[Study]:
    alike: dict[Hashable, list[Launch]] = defaultdict(list)
    for launch in plan.launches:
        if math.prod(launch.grid):
            alike[launch.kernel, launch.grid].append(launch)
    if len(alike) > _MOST_STUDIED:  # a part of them would give a false picture of the whole
        return []
    return [_study(plan, launches[len(launches) // 2], len(launches)) for launches in alike.values()]


def _study(plan: Plan, launch: Launch, launches: int) -> Study:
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
        build=build_of(kernel.program, kernel.binary, is_clean=True) if kernel.compiling else None,
    )
