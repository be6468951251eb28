"""Streams and events. All work is done by the time its call returns, so there is nothing to wait for."""

import contextlib
import time

from warpgrade_sandbox.devices.placement import note_timing
from warpgrade_sandbox.devices.sim.virtual.placement import VirtualPlacement
from warpgrade_sandbox.devices.sim.virtual.sides import DEVICE
from warpgrade_sandbox.patching import returning


class _Finished:
    device = DEVICE
    synchronize = staticmethod(returning(None))
    query = staticmethod(returning(True))

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass


class Event(_Finished):
    wait = staticmethod(returning(None))
    _seconds: float | None = None

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if VirtualPlacement.current:
            note_timing(VirtualPlacement.current.note)
        return 1000 * (end_event._seconds - self._seconds)


class Stream(_Finished, contextlib.AbstractContextManager["Stream"]):
    cuda_stream = native_handle = stream_id = device_index = priority = 0
    wait_stream = wait_event = staticmethod(returning(None))
    is_capturing = staticmethod(returning(False))
    priority_range = staticmethod(returning((0, -3)))

    def __exit__(self, *details: object) -> None:
        pass

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event
