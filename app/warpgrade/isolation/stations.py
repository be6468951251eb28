"""Each device's slots, and who gets the next."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

from warpgrade.isolation.gpus import Gpu
from warpgrade.isolation.launcher import Launcher, SlotPlan
from warpgrade.isolation.machine import Machine
from warpgrade.isolation.pool import Pool
from warpgrade.isolation.sizing import size_for, usable_cores
from warpgrade.isolation.turns import Turns
from warpgrade.paths import BUNDLED_PROBLEMS, PACKAGE
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol import Limits

_HARD_LIMITS = ("memory_mib", "tasks", "scratch_mib")


class Station:
    """One GPU, or the simulator."""

    def __init__(
        self, settings: Settings, launcher: Launcher, gpu: Gpu | None, cores: int, once: bool
    ) -> None:
        self._settings, self._launcher, self._once = settings, launcher, once
        self.gpu = gpu
        self.size = size_for(settings, gpu, cores)
        self.turns = Turns()
        self.busy = 0
        self._pools: dict[Limits, tuple[Pool, Pool]] = {}
        self._lock = threading.Lock()

    def limits_within_share(self, limits: Limits) -> Limits:
        share_mib = self.size.gpu_share_mib or limits.gpu_memory_mib
        return limits.model_copy(update={"gpu_memory_mib": min(limits.gpu_memory_mib, share_mib)})

    def pools(self, limits: Limits) -> tuple[Pool, Pool]:
        """For capture and for replay. Problems share them unless they need more room than the default."""
        room = Limits(**{name: max(getattr(limits, name), getattr(Limits(), name)) for name in _HARD_LIMITS})
        with self._lock:
            if room not in self._pools:
                hidden = tuple(map(str, (self._settings.data.resolve(), PACKAGE, BUNDLED_PROBLEMS)))
                uuid = self.gpu.uuid if self.gpu else None
                plans = (
                    SlotPlan("capture", None if self._settings.hardened else uuid, room, hidden, self._once),
                    SlotPlan("replay", uuid, room, hidden, self._once),
                )
                capture, replay = (Pool(self._launcher, plan, self.size.slots) for plan in plans)
                capture.fill()
                replay.fill()
                self._pools[room] = capture, replay
            return self._pools[room]

    def close(self) -> None:
        with self._lock:
            pools, self._pools = self._pools, {}
        for pair in pools.values():
            for pool in pair:
                pool.close()


class Stations:
    def __init__(self, settings: Settings, machine: Machine, once: bool) -> None:
        gpus = machine.gpus
        if once:  # one grade needs one slot, on the card with the most room
            settings = settings.model_copy(update={"slots": 1})
            gpus = tuple(sorted(gpus, key=Gpu.free_bytes)[-1:])
        cores = usable_cores() // max(1, len(gpus))
        self.all = [Station(settings, machine.launcher, gpu, cores, once) for gpu in gpus or (None,)]
        self.slots = sum(station.size.slots for station in self.all)
        self._changed = threading.Condition()
        self._in_line: deque[object] = deque()

    @property
    def has_waiters(self) -> bool:
        return bool(self._in_line)

    @contextlib.contextmanager
    def reserve(self, avoid: Station | None = None, is_urgent: bool = True) -> Iterator[Station]:
        """First come, first served, on the least busy station. What is not urgent waits until nobody else does."""
        with self._changed:
            self._changed.wait_for(lambda: is_urgent or (not self._in_line and self._with_room()))
            self._in_line.append(ticket := object())
            try:
                self._changed.wait_for(lambda: self._in_line[0] is ticket and self._with_room())
            finally:
                self._in_line.remove(ticket)
                self._changed.notify_all()
            station = min(self._with_room(), key=lambda one: (one is avoid, one.busy / one.size.slots))
            station.busy += 1
        try:
            yield station
        finally:
            with self._changed:
                station.busy -= 1
                self._changed.notify_all()

    def _with_room(self) -> list[Station]:
        return [station for station in self.all if station.busy < station.size.slots]
