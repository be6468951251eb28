"""Why a right kernel is as fast as it is."""

import math
from typing import Any

from warpgrade.grading.reporting.judgement import Judgement
from warpgrade.grading.reporting.roofline import roof
from warpgrade.problems.sizes import evaluate
from warpgrade.report import Performance
from warpgrade_sandbox.protocol.base import KIB
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import Resources

_WARP_SIZE, _REGISTERS, _REGISTER_UNIT, _SCHEDULERS = 32, 65_536, 256, 4
_MOST_PROGRAMS = {75: 16, 86: 16, 87: 16, 89: 24}  # on one multiprocessor, by capability; else 32


def occupancy(resources: Resources, card: Card) -> tuple[float, str]:
    """The share of a multiprocessor's warps that the kernel can keep resident, and what limits that."""
    most_warps = card.threads_per_multiprocessor // _WARP_SIZE
    # Each scheduler has a quarter of the registers, and hands them to a warp in whole units.
    per_warp = math.ceil(max(1, resources.registers) * _WARP_SIZE / _REGISTER_UNIT) * _REGISTER_UNIT
    reserved = KIB if card.capability >= 80 else 0  # of shared memory, by the driver, for each program
    programs = {
        "warps": most_warps // resources.warps,
        "programs": _MOST_PROGRAMS.get(card.capability, 32),
        "registers": _REGISTERS // _SCHEDULERS // per_warp * _SCHEDULERS // resources.warps,
        "shared memory": (card.shared_bytes + reserved) // max(1, resources.shared_bytes + reserved),
    }
    limit = min(programs, key=programs.__getitem__)
    return programs[limit] * resources.warps / most_warps, limit


def describe_performance(judgement: Judgement) -> list[Performance]:
    """For the example, and for each case that a grade times."""
    outcome, found = judgement.outcome, []
    assert outcome.replayed
    for case in judgement.in_problems_order:
        checked = outcome.checked[case.name]
        times = {time.name: time.microseconds for time in outcome.replayed.times if time.case == case.name}
        if not (checked.traffic or "copy" in times):
            continue
        figures: dict[str, Any] = {"shape": case.shape, "bytes_minimum": case.minimum_bytes}
        if judgement.spec.flops:
            figures["flops"] = evaluate(judgement.spec.flops, case.shape)
        claimed = next(
            (outcome.builds[kernel].resources for kernel in checked.kernels if kernel in outcome.builds), None
        )
        if resources := outcome.replayed.resources.get(case.name) or claimed:
            share, limit = occupancy(resources, judgement.task.card)
            figures |= resources.model_dump() | {"occupancy": round(share, 3), "occupancy_limit": limit}
        if traffic := checked.traffic:
            figures |= {"bytes_moved": traffic.bytes_moved, "bytes_naive": traffic.naive_bytes}
            figures["padding_share"] = round(traffic.padding_share, 3)
            if traffic.bytes_in_kernels < traffic.bytes_moved:
                figures["triton_share_of_bytes"] = round(traffic.bytes_in_kernels / traffic.bytes_moved, 3)
        if case.name in outcome.replayed.torch_shares:
            figures["torch_share"] = round(outcome.replayed.torch_shares[case.name], 3)
        if "submission" in times and (least := roof(case, figures.get("flops"), judgement.task.card)):
            figures |= {"share_of_roof": round(least[0] / times["submission"], 3), "roof": least[1]}
        for key, name in (
            ("share_of_copy", "copy"),
            ("speed_vs_reference", "reference"),
            ("speed_vs_torch", "torch"),
        ):
            if name in times:
                figures[key] = round(times[name] / times["submission"], 3)
        found.append(Performance(**figures))
    return found
