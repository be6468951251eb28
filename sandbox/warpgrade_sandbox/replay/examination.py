"""One plan on its way through a case's inputs."""

import math
from dataclasses import dataclass, field

from warpgrade_sandbox.faults import Fault, at_case
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.replay import Checked, Traffic
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.replay.plan import Plan


@dataclass
class Examination:
    case: Case
    plan: Plan
    is_small: bool
    draw: Draw | None = None  # the last that was tried, and so the one that failed if there is a fault
    fault: Fault | None = None

    max_error: float | None = None
    reference_error: float | None = None
    breaches: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    traffic: Traffic | None = None

    def failure(self) -> Remark | None:
        if self.fault is None:
            return None
        # A rule about torch is the same at every shape and in every config.
        found = self.fault.remark
        return found if found.code == "torch-step" else at_case(found, self.case, self.plan.config)


def summary(examinations: list[Examination]) -> Checked:
    """Of one case, under each of the autotuner's configs. The last is the one that failed, if any did."""
    errors = [one.max_error for one in examinations if one.max_error is not None]
    return Checked(
        case=examinations[0].case.name,
        failure=examinations[-1].failure(),
        max_error=_finite(max(errors, default=None)),
        reference_error=_finite(examinations[0].reference_error),
        breaches=_first_of_each_code([breach for one in examinations for breach in one.breaches]),
        notes=_first_of_each_code([note for one in examinations for note in one.notes]),
        traffic=examinations[0].traffic,
    )


def _first_of_each_code(remarks: list[Remark]) -> list[Remark]:
    return list({one.code: one for one in reversed(remarks)}.values())[::-1]


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
