"""A job's own time: that for which it was given a core, or chose to sleep.

Between two looks, a job is charged the processor time of all its processes, and the sleep of the thread that
slept least, but never more than has passed. So a wait for a core is free, unless the job's own threads had it.
"""

import os
import re
import time
from typing import NamedTuple

from warpgrade_sandbox.slot import group

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# Longer than this between two looks, and the whole sandbox may have been frozen, which looks like sleep.
_LONGEST_SLEEP_SECONDS = 0.25
# The kernel books processor time and waits late, so this much of either carries over to the next look.
_CARRY_SECONDS = 0.25
_ORDINARY_LOOK_SECONDS = 0.005  # a job that makes the supervisor work for longer pays for that
_RECLAIM_ECHO_SECONDS = 2.0  # for which page faults are put down to the host's last want of memory

_SLEEPS = re.compile(rb"^voluntary_ctxt_switches:\s*(\d+)", re.MULTILINE)
_PAGES_SCANNED = re.compile(rb"^pgscan_(?:anon|file|kswapd|direct) (\d+)", re.MULTILINE)


class _Thread(NamedTuple):
    state: bytes = b"S"
    sleeps: int = 0
    page_ins: int = 0
    awake_seconds: float = 0.0  # on a core, or in line for one
    credit_seconds: float = 0.0  # of a wait that was taken for sleep before the kernel had booked it


class Clock:
    def __init__(self, members: list[int]) -> None:
        self.seconds = self.stopped_seconds = 0.0
        self.pace = 1.0  # against the wall's clock, between the last two looks
        self._started = self._looked = time.monotonic()
        self._worked, self._own_work = _processor_seconds(members), time.process_time()
        self._uncharged_work = 0.0
        self._threads = _threads(members)
        self._pages_scanned, self._reclaimed_at = _pages_scanned(), float("-inf")

    @property
    def wall_seconds(self) -> float:
        return self._looked - self._started

    def advance(self, members: list[int], is_free: bool = False) -> None:
        now = time.monotonic()
        passed, self._looked = now - self._looked, now
        earlier = set(self._threads)
        slept, work = self._least_sleep(members, passed), self._new_work(members)
        self.stopped_seconds += passed * any(thread.state in b"Tt" for thread in self._threads.values())
        last_pace, self.pace = self.pace, min(1.0, (slept + work) / passed)
        if earlier != set(self._threads):  # a thread's first and last waits go unseen
            slept = min(slept, last_pace * passed)
        work += self._uncharged_work
        charged = min(passed, slept + work)
        self._uncharged_work = min(_CARRY_SECONDS, max(0.0, work - charged))
        self.seconds += 0.0 if is_free else charged

    def _new_work(self, members: list[int]) -> float:
        # The sum dips if a process is reaped while it is taken.
        worked, own_work = max(self._worked, _processor_seconds(members)), time.process_time()
        new = worked - self._worked + max(0.0, own_work - self._own_work - _ORDINARY_LOOK_SECONDS)
        self._worked, self._own_work = worked, own_work
        return new

    def _least_sleep(self, members: list[int], passed: float) -> float:
        least, earlier, self._threads = min(passed, _LONGEST_SLEEP_SECONDS), self._threads, _threads(members)
        for folder, thread in self._threads.items():
            before = earlier.get(folder, _Thread())
            if self._chose_no_sleep(folder, before, thread):
                least = 0.0
                continue
            slept = passed - max(0.0, thread.awake_seconds - before.awake_seconds) - before.credit_seconds
            self._threads[folder] = thread._replace(credit_seconds=min(_CARRY_SECONDS, max(0.0, -slept)))
            least = min(least, max(0.0, slept))
        return least

    def _chose_no_sleep(self, folder: str, before: _Thread, thread: _Thread) -> bool:
        """Whether, since the last look, it only ran, or waited for a core or for a page that the host took."""
        if thread.state in b"Tt":  # it cannot stop itself
            return True
        if before.state not in b"RD" or thread.state not in b"RD":
            return False
        sleeps, page_ins = thread.sleeps - before.sleeps, thread.page_ins - before.page_ins
        if before.state == thread.state == b"R" and not sleeps:
            return True
        # A fault is counted when it is over, and its sleep when it begins.
        only_paged = page_ins > 0 and sleeps <= page_ins + 1
        is_in_a_fault = thread.state == b"D" and group.read(f"{folder}/syscall").startswith(b"-1 ")
        return (only_paged or is_in_a_fault) and self._is_memory_short()

    def _is_memory_short(self) -> bool:
        if (scanned := _pages_scanned()) != self._pages_scanned:
            self._pages_scanned, self._reclaimed_at = scanned, self._looked
        return self._looked - self._reclaimed_at < _RECLAIM_ECHO_SECONDS


def _threads(members: list[int]) -> dict[str, _Thread]:
    found = {}
    for folder in (folder for pid in members for folder in group.threads(pid)):
        if fields := _stat(folder):
            found[folder] = _Thread(
                state=fields[0],
                sleeps=sum(map(int, _SLEEPS.findall(group.read(f"{folder}/status")))),
                page_ins=int(fields[9]),
                awake_seconds=sum(map(int, group.read(f"{folder}/schedstat").split()[:2])) / 1e9,
            )
    return found


def _processor_seconds(members: list[int]) -> float:
    """With that of their threads and children that have ended."""
    return sum(int(ticks) for pid in members for ticks in _stat(f"/proc/{pid}")[11:15]) / _TICKS_PER_SECOND


def _stat(folder: str) -> list[bytes]:
    """The fields after its name, which a job can choose."""
    return group.read(f"{folder}/stat").rpartition(b")")[2].split()


def _pages_scanned() -> int:
    return sum(map(int, _PAGES_SCANNED.findall(group.read("/proc/vmstat"))))
