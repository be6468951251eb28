"""Each device's slots, and who gets the next."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from warpgrade.isolation.attendant import Attendant
from warpgrade.isolation.baselines import Baselines
from warpgrade.isolation.binaries import BinaryCache
from warpgrade.isolation.gpus import Gpu
from warpgrade.isolation.launcher import Launcher, SlotPlan
from warpgrade.isolation.machine import Machine
from warpgrade.isolation.pool import Pool
from warpgrade.isolation.sizing import assistants_for, size_for, usable_cores
from warpgrade.isolation.slot import Job
from warpgrade.isolation.turns import Turns
from warpgrade.paths import BUNDLED_PROBLEMS, PACKAGE
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.slots import Limits, Role

_HARD_LIMITS = ("memory_mib", "tasks", "scratch_mib")
IDLE_SECONDS = 300.0  # after which the pools for raised limits close
_MOST_IDLE_SETS = 2  # of those, beside any that are in use
_COMPILERS_NICE = 19  # nobody waits for the cache


@dataclass
class Pools:
    capture: Pool | None  # on the virtual driver
    capture_on_gpu: Pool | None
    replay: Pool
    users: int = 0
    countdown: threading.Timer | None = None

    def close(self) -> None:
        if self.countdown:
            self.countdown.cancel()
        for pool in self.all:
            pool.close()

    @property
    def all(self) -> list[Pool]:
        return [pool for pool in (self.capture, self.capture_on_gpu, self.replay) if pool]


class Station:
    """One GPU, or the simulator."""

    def __init__(
        self, settings: Settings, launcher: Launcher, gpu: Gpu | None, cores: int, once: bool
    ) -> None:
        self._settings, self._launcher, self._once = settings, launcher, once
        self.gpu = gpu
        self.size = size_for(settings, gpu, cores)
        self.turns, self.baselines = Turns(), Baselines()
        self.busy = 0
        self.assistants = 0 if once else assistants_for(cores)
        self._hidden = tuple(map(str, (settings.data.resolve(), PACKAGE, BUNDLED_PROBLEMS)))
        self.binaries: BinaryCache | None = None
        if gpu and not once:
            count, plan = (
                1 + cores // 16,
                SlotPlan("replay", None, Limits(), self._hidden, nice=_COMPILERS_NICE),
            )
            self.binaries = BinaryCache(Pool(launcher, plan, count), count, settings.binary_cache_mib)
        self._pools: dict[Limits, Pools] = {}
        self._lock = threading.Lock()
        self._closing = threading.Lock()  # apart, so that no grade waits while idle pools close

    def limits_within_share(self, limits: Limits) -> Limits:
        share_mib = self.size.gpu_share_mib or limits.gpu_memory_mib
        return limits.model_copy(update={"gpu_memory_mib": min(limits.gpu_memory_mib, share_mib)})

    def is_crowded(self) -> bool:
        """Then work that only makes one grade quicker makes the others slower."""
        return self.busy > max(1, self.size.slots // 2)

    def attendant(self, job: Job, wake: Callable[[], object]) -> Attendant:
        return Attendant(job, self.turns, self.binaries, wake)

    def real_card(self, limits: Limits) -> Card | None:
        """As replay sees it. A capture on the virtual driver cannot."""
        if not self.gpu:
            return None
        with self.pools(limits) as pools:
            return pools.replay.card()

    @contextlib.contextmanager
    def pools(self, limits: Limits) -> Iterator[Pools]:
        """Problems share them unless they need more room than the default."""
        room = Limits(**{name: max(getattr(limits, name), getattr(Limits(), name)) for name in _HARD_LIMITS})
        if room not in self._pools:
            self._close_spares()
        with self._lock:
            if room not in self._pools:
                self._pools[room] = self._open(room)
            pools = self._pools[room]
            pools.users += 1
            if pools.countdown:
                pools.countdown.cancel()
                pools.countdown = None
        try:
            yield pools
        finally:
            with self._lock:
                pools.users -= 1
                if not pools.users and room != Limits() and self._pools.get(room) is pools:
                    pools.countdown = threading.Timer(IDLE_SECONDS, self._close_idle, (room, pools))
                    pools.countdown.daemon = True
                    pools.countdown.start()

    def _close_spares(self) -> None:
        """Or a run over many problems, each with limits of its own, would fill the host with idle pools."""
        with self._closing:
            with self._lock:
                idle = [room for room, pools in self._pools.items() if pools.countdown]
                spares = [self._pools.pop(room) for room in idle[:-_MOST_IDLE_SETS]]
            for pools in spares:
                pools.close()

    def _open(self, room: Limits) -> Pools:
        """Only replay's starts at once. Which of the others a problem needs is not known here."""
        size, uuid = self.size, self.gpu.uuid if self.gpu else None

        def pool(role: Role, gpu: str | None, count: int) -> Pool:
            assistants = self.assistants if role == "capture" and not gpu else 0
            plan = SlotPlan(role, gpu, room, self._hidden, self._once, self._settings.nice or 0, assistants)
            return Pool(self._launcher, plan, count, self.is_crowded)

        on_gpu = pool("capture", uuid, size.captures_on_gpu) if size.captures_on_gpu else None
        # For one grade, a second kind of capture would cost a second import of torch.
        virtual = None if on_gpu and self._once else pool("capture", None, size.slots)
        pools = Pools(virtual, on_gpu, pool("replay", uuid, size.replays))
        pools.replay.fill()
        return pools

    def _close_idle(self, room: Limits, pools: Pools) -> None:
        with self._closing:
            with self._lock:
                # A user may have come just as the time ran out.
                if pools.countdown is not threading.current_thread() or self._pools.get(room) is not pools:
                    return
                del self._pools[room]
            pools.close()

    def close(self) -> None:
        with self._closing:
            with self._lock:
                opened, self._pools = self._pools, {}
            for pools in opened.values():
                pools.close()
        if self.binaries:
            self.binaries.close()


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
