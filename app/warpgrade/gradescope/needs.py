"""The memory and time that a problem needs of Gradescope's container."""

import contextlib
import math
from pathlib import Path

from warpgrade.problems.spec import ProblemSpec
from warpgrade_sandbox.protocol.base import MIB

# About twice the peaks in docs/batch.md, for a kernel less frugal than the solutions.
_BASE_BYTES = 1000 * MIB
_COPIES_OF_LARGEST_CASE = 24
_SLOWNESS = 3  # a container may have half a core, and a grade keeps two busy
_START_SECONDS = 120
_TIMEOUT_STEP_MINUTES, _MOST_MINUTES = 10, 40
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_gb(spec: ProblemSpec) -> float:
    at_their_largest = (
        case.model_copy(
            update={"shape": {n: s if isinstance(s, int) else s[1] for n, s in case.shape.items()}}
        )
        for case in spec.cases
        if case.timed != "only"
    )
    largest = max(spec.case(case, 0).minimum_bytes for case in at_their_largest)
    return math.ceil(2 * (_BASE_BYTES + _COPIES_OF_LARGEST_CASE * largest) / 1e9) / 2


def container_memory_gb() -> float:
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            return int(Path(path).read_text()) / 1e9
    return math.inf


def with_more_time(spec: ProblemSpec) -> ProblemSpec:
    longer = {name: _SLOWNESS * getattr(spec.limits, name) for name in ("capture_seconds", "replay_seconds")}
    return spec.model_copy(update={"limits": spec.limits.model_copy(update=longer)})


def timeout_minutes(spec: ProblemSpec) -> int:
    limits = with_more_time(spec).limits
    # Capture may overrun by as long again, and a grade has two tries.
    passes = 1 + any(case.hidden for case in spec.cases)
    seconds = _START_SECONDS + passes * 2 * (2 * limits.capture_seconds + limits.replay_seconds)
    return min(_MOST_MINUTES, _TIMEOUT_STEP_MINUTES * math.ceil(seconds / 60 / _TIMEOUT_STEP_MINUTES))
