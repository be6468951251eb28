"""Times GPU work between CUDA events, with a cold L2 cache."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from warpgrade_sandbox.protocol.base import MIB

FLUSH_BYTES = 256 * MIB  # as triton.testing.do_bench clears
_LEAST_FLUSHES, _MAX_FLUSHES = 2, 32
_LEAST_FOR_AN_ERROR = 5

# The GPU gives each busy process about 2 ms in turn, so a burst of this length meets any other.
_BURST_SECONDS = 0.005
_SHARED_SLOWDOWN = 1.25


@dataclass
class Span:
    start: Any
    end: Any
    was_late: bool  # the GPU reached the start before all the work was queued, and may have waited for Python

    @functools.cached_property
    def seconds(self) -> float:
        self.end.synchronize()
        return float(max(1e-9, self.start.elapsed_time(self.end) / 1000))


def _in_time(spans: list[Span]) -> list[float]:
    return sorted(span.seconds for span in spans if not span.was_late)


def typical_seconds(spans: list[Span]) -> float:
    """The mean without the outer tenths. A GPU's memory has slow spells, between which a median would jump."""
    seconds = _in_time(spans) or sorted(span.seconds for span in spans)
    cut = (len(seconds) + 7) // 10
    return statistics.fmean(seconds[cut : len(seconds) - cut])


def standard_error(spans: list[Span]) -> float:
    """Of `typical_seconds`, by Tukey and McLaughlin: each outer value counts as the nearest that is kept."""
    if (count := len(seconds := _in_time(spans))) < _LEAST_FOR_AN_ERROR:
        return math.inf
    cut = (count + 7) // 10
    pulled_in = [min(max(one, seconds[cut]), seconds[-1 - cut]) for one in seconds]
    mean = statistics.fmean(pulled_in)
    return math.dist(pulled_in, [mean] * count) / math.sqrt((count - 2 * cut) * (count - 2 * cut - 1))


class Stopwatch:
    def __init__(self) -> None:
        self._junk = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        self._flushes: dict[str, int] = {}
        self._flush_seconds = math.inf
        self._flush_seconds = min(
            span.seconds for span in [self.measure("flush", self._junk.zero_) for _ in range(4)]
        )

    def measure(self, name: str, enqueue: Callable[[], object]) -> Span:
        # Flushing goes on until all the work is queued, so that the GPU never waits for Python.
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for _ in range(self._flushes.get(name, _LEAST_FLUSHES)):
            self._junk.zero_()
        began = time.perf_counter()
        start.record()
        enqueue()
        end.record()
        was_late = start.query()
        needed = math.ceil(2 * (time.perf_counter() - began) / self._flush_seconds)
        self._flushes[name] = min(max(needed, _LEAST_FLUSHES), _MAX_FLUSHES)
        return Span(start, end, was_late)

    def gpu_is_shared(self) -> bool:
        """Whether a burst of flushes takes longer than its parts, as it does while another process works."""
        count = math.ceil(_BURST_SECONDS / self._flush_seconds)
        self._flushes.pop("burst", None)
        burst = self.measure("burst", lambda: [self._junk.zero_() for _ in range(count)])
        return burst.seconds > _SHARED_SLOWDOWN * count * self._flush_seconds
