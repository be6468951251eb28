"""Holds a job to its allowance, one look at a time."""

from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.slots import Allowance, Limit, Spent
from warpgrade_sandbox.slot import group
from warpgrade_sandbox.slot.clock import Clock
from warpgrade_sandbox.slot.usage import Meter

_POLL_SECONDS = 0.02
_LEAST_PACE = 0.1  # a starved job is looked at less often, since each look takes from the little that it gets
_GROWTH_BYTES, _GROWTH_SECONDS = 8 * MIB, 0.25


class Referee:
    def __init__(self, child: int, allowance: Allowance, meter: Meter) -> None:
        self._child, self.allowance, self._meter = child, allowance, meter
        self._clock = Clock(group.members(child))
        self._last_weighing: tuple[float, int] | None = None  # past the time limit: when, and how many bytes

    @property
    def spent(self) -> Spent:
        return Spent(lap=self.allowance.lap, seconds=self._clock.seconds)

    @property
    def pause_seconds(self) -> float:
        return _POLL_SECONDS / max(_LEAST_PACE, self._clock.pace)

    @property
    def is_starved(self) -> bool:
        if self._clock.stopped_seconds > self.allowance.stopped_seconds:
            return True
        time = self.allowance.time
        return time is not None and self._clock.wall_seconds > time.ceiling_seconds

    @property
    def has_overrun(self) -> bool:
        return self._last_weighing is not None

    def broken_limit(self, has_exited: bool, is_paused: bool) -> Limit | None:
        members, time = group.members(self._child), self.allowance.time
        self._clock.advance(members, is_free=is_paused)
        limit = self._meter.broken_limit(members, self.allowance.limits)
        if self.has_overrun and limit != "memory" and (limit or has_exited):
            return "time"
        if limit or has_exited or time is None or self._clock.seconds <= time.seconds:
            return limit
        # The job has failed. If it is filling memory, it gets the verdict that a faster host would give.
        may_go_on = self._clock.seconds < 2 * time.seconds and not self.is_starved
        return None if may_go_on and self._may_be_growing(members) else "time"

    def _may_be_growing(self, members: list[int]) -> bool:
        last, now = self._last_weighing, self._clock.seconds
        if last and now - last[0] < _GROWTH_SECONDS:
            return True
        self._last_weighing = now, (resident_bytes := self._meter.resident_bytes(members))
        return last is None or resident_bytes - last[1] >= _GROWTH_BYTES
