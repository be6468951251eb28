"""The cache of binaries. The key is computed here, and an entry is made by a child that has seen only its IR."""

import hashlib
import logging
import queue
import threading
from collections import OrderedDict, deque

from warpgrade.errors import SandboxError
from warpgrade.isolation.pool import Pool
from warpgrade.isolation.slot import Event
from warpgrade_sandbox.protocol.base import KIB, MIB
from warpgrade_sandbox.protocol.binaries import CompileJob, FoundBinary, PackedBinary, Whose
from warpgrade_sandbox.protocol.slots import Limits

log = logging.getLogger(__name__)

_PROBLEMS_BYTES = 64 * MIB
_MOST_WAITING = 256  # past this, the oldest are never compiled


class _Shelf:
    """The least recently used make room. An entry of None is for IR that does not compile."""

    def __init__(self, room_bytes: int) -> None:
        self.room_bytes, self._used_bytes = room_bytes, 0
        self.entries = OrderedDict[bytes, PackedBinary | None]()
        self.waiting = deque[tuple[bytes, CompileJob]](maxlen=_MOST_WAITING)

    def add(self, key: bytes, binary: PackedBinary | None) -> None:
        self.entries[key] = binary
        self._used_bytes += _size(binary)
        while self._used_bytes > self.room_bytes:
            self._used_bytes -= _size(self.entries.popitem(last=False)[1])


def _size(binary: PackedBinary | None) -> int:
    return KIB + (len(binary.cubin) + len(binary.ptx) if binary else 0)


class BinaryCache:
    """What is missing is compiled in the background, for the next who asks. The problems' kernels go first."""

    def __init__(self, pool: Pool, compilers: int, submissions_mib: int) -> None:
        self._pool = pool
        self._shelves: dict[Whose, _Shelf] = {
            "problem": _Shelf(_PROBLEMS_BYTES),
            "submission": _Shelf(submissions_mib * MIB),
        }
        self.kept = [whose for whose, shelf in self._shelves.items() if shelf.room_bytes]
        self._changed = threading.Condition()
        self._in_hand: set[bytes] = set()
        self._is_closed = False
        for _ in range(compilers):
            threading.Thread(target=self._work, name="warpgrade-compile", daemon=True).start()

    def find(self, whose: Whose, job: CompileJob) -> PackedBinary | None:
        key, shelf = hashlib.sha256(whose.encode() + job.to_line()).digest(), self._shelves[whose]
        with self._changed:
            if key in shelf.entries:
                shelf.entries.move_to_end(key)
                return shelf.entries[key]
            if shelf.room_bytes and key not in self._in_hand and all(key != k for k, _ in shelf.waiting):
                shelf.waiting.append((key, job))
                self._changed.notify()
        return None

    @property
    def is_idle(self) -> bool:
        with self._changed:
            return not (self._in_hand or any(shelf.waiting for shelf in self._shelves.values()))

    def start(self) -> None:
        self._pool.fill()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._pool.close()

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (self._is_closed or (busy := [s for s in self._shelves.values() if s.waiting])):
                    self._changed.wait()
                if self._is_closed:
                    return
                key, job = busy[0].waiting.pop()
                self._in_hand.add(key)
            try:
                binary = self._compile(job)
                with self._changed:
                    busy[0].add(key, binary)
            except (SandboxError, ValueError) as error:
                log.log(
                    logging.DEBUG if self._is_closed else logging.WARNING, "No binary was kept: %s", error
                )
            with self._changed:
                self._in_hand.remove(key)

    def _compile(self, request: CompileJob) -> PackedBinary | None:
        events, limits = queue.SimpleQueue[Event](), Limits()
        with self._pool.lease() as job:
            job.start(limits.replay_seconds, limits, events.put)
            job.send(request)
            while (event := job.next_event(events)) is None:
                pass
        if isinstance(event, SandboxError):
            raise event
        return FoundBinary.model_validate_json(event).binary if isinstance(event, bytes) else None
