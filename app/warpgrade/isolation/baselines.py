"""The times of a problem's baselines on one GPU, which all its grades share for some minutes.

Each is measured by a child that gets no submission, so no student has a say in what others are compared with.
"""

import hashlib
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field

from warpgrade.isolation.pool import Pool, Rehearsal
from warpgrade_sandbox.protocol.replay import Replayed

RENEWED_AFTER_SECONDS, KEPT_SECONDS = 120.0, 600.0
_MOST_KEPT = 1024


@dataclass
class _Measurement:
    result: Future[Replayed | None] = field(default_factory=Future)
    began_at: float = field(default_factory=time.monotonic)
    next: "_Measurement | None" = None

    @property
    def age(self) -> float:
        return time.monotonic() - self.began_at

    @property
    def is_disturbed(self) -> bool:
        return self.result.done() and (found := self.result.result()) is not None and found.disturbed


class Baselines:
    def __init__(self) -> None:
        self._kept = OrderedDict[bytes, _Measurement]()
        self._lock = threading.Lock()

    def of(self, rehearsal: Rehearsal, pool: Pool) -> Future[Replayed | None]:
        """None if they could not be timed."""
        key = hashlib.sha256(rehearsal.job.to_line()).digest()
        with self._lock:
            kept = self._kept.pop(key, None)
            if kept and kept.next and kept.next.result.done():
                newer, kept.next = kept.next, None
                kept = kept if newer.is_disturbed else newer
            if kept is None or kept.is_disturbed or kept.age > KEPT_SECONDS:
                kept = _begin(rehearsal, pool)
            elif kept.next is None and kept.age > RENEWED_AFTER_SECONDS:
                kept.next = _begin(rehearsal, pool)
            self._kept[key] = kept
            if len(self._kept) > _MOST_KEPT:
                self._kept.popitem(last=False)
        return kept.result


def _begin(rehearsal: Rehearsal, pool: Pool) -> _Measurement:
    def measure() -> None:
        found = None
        try:
            found = pool.rehearse_once(rehearsal)
        finally:
            measurement.result.set_result(found)

    measurement = _Measurement()
    threading.Thread(target=measure, name="warpgrade-baselines", daemon=True).start()
    return measurement
