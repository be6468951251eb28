"""Each device's slots, and who gets the next."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from warpgrade.isolation.gpus import Gpu
from warpgrade.isolation.launcher import Launcher, SlotPlan
from warpgrade.isolation.machine import Machine
from warpgrade.isolation.pool import Pool
from warpgrade.isolation.sizing import size_for, usable_cores
from warpgrade.isolation.turns import Turns
from warpgrade.paths import BUNDLED_PROBLEMS, PACKAGE
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.slots import Limits

_HARD_LIMITS = ("memory_mib", "tasks", "scratch_mib")
IDLE_SECONDS = 300.0  # after which the pools for raised limits close
_MOST_IDLE_PAIRS = 2  # of those, beside any that are in use


@dataclass
class _Pair:
    capture: Pool
    replay: Pool
    users: int = 0
    countdown: threading.Timer | None = None

    def close(self) -> None:
        if self.countdown:
            self.countdown.cancel()
        self.capture.close()
        self.replay.close()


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
        self._pairs: dict[Limits, _Pair] = {}
        self._lock = threading.Lock()
        self._closing = threading.Lock()  # apart, so that no grade waits while idle pools close

    def limits_within_share(self, limits: Limits) -> Limits:
        share_mib = self.size.gpu_share_mib or limits.gpu_memory_mib
        return limits.model_copy(update={"gpu_memory_mib": min(limits.gpu_memory_mib, share_mib)})

    def real_card(self, limits: Limits) -> Card | None:
        """As replay sees it. A hardened capture cannot."""
        if not self.gpu:
            return None
        with self.pools(limits) as (_, replay):
            return replay.card()

    @contextlib.contextmanager
    def pools(self, limits: Limits) -> Iterator[tuple[Pool, Pool]]:
        """For capture and for replay. Problems share them unless they need more room than the default."""
        room = Limits(**{name: max(getattr(limits, name), getattr(Limits(), name)) for name in _HARD_LIMITS})
        if room not in self._pairs:
            self._close_spares()
        with self._lock:
            if room not in self._pairs:
                self._pairs[room] = self._open(room)
            pair = self._pairs[room]
            pair.users += 1
            if pair.countdown:
                pair.countdown.cancel()
                pair.countdown = None
        try:
            yield pair.capture, pair.replay
        finally:
            with self._lock:
                pair.users -= 1
                if not pair.users and room != Limits() and self._pairs.get(room) is pair:
                    pair.countdown = threading.Timer(IDLE_SECONDS, self._close_idle, (room, pair))
                    pair.countdown.daemon = True
                    pair.countdown.start()

    def _close_spares(self) -> None:
        """Or a run over many problems, each with limits of its own, would fill the host with idle pools."""
        with self._closing:
            with self._lock:
                idle = [room for room, pair in self._pairs.items() if pair.countdown]
                spares = [self._pairs.pop(room) for room in idle[:-_MOST_IDLE_PAIRS]]
            for pair in spares:
                pair.close()

    def _open(self, room: Limits) -> _Pair:
        hidden = tuple(map(str, (self._settings.data.resolve(), PACKAGE, BUNDLED_PROBLEMS)))
        uuid = self.gpu.uuid if self.gpu else None
        shared = (room, hidden, self._once, self._settings.nice or 0)
        plans = (
            SlotPlan("capture", None if self._settings.hardened else uuid, *shared),
            SlotPlan("replay", uuid, *shared),
        )
        capture, replay = (Pool(self._launcher, plan, self.size.slots) for plan in plans)
        capture.fill()
        replay.fill()
        return _Pair(capture, replay)

    def _close_idle(self, room: Limits, pair: _Pair) -> None:
        with self._closing:
            with self._lock:
                # A user may have come just as the time ran out.
                if pair.countdown is not threading.current_thread() or self._pairs.get(room) is not pair:
                    return
                del self._pairs[room]
            pair.close()

    def close(self) -> None:
        with self._closing:
            with self._lock:
                pairs, self._pairs = self._pairs, {}
            for pair in pairs.values():
                pair.close()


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
