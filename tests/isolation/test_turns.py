"""Turns on a GPU, from replay's end of the conversation to the station's."""

import contextlib
import os
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from support.submissions import RIGHT, SMALL, in_run, problem
from warpgrade.grading.running import exchange
from warpgrade.isolation.attendant import Attendant
from warpgrade.isolation.turns import Turns
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.replay import FROM_REPLAY
from warpgrade_sandbox.replay.switchboard import Switchboard


@contextlib.contextmanager
def replay(turns):
    """Its switchboard, joined by pipes to an attendant. `pauses` has what its clock was told."""
    down, up, events, pauses = os.pipe(), os.pipe(), queue.SimpleQueue(), []
    ours, theirs = Channel(up[0], down[1]), Channel(down[0], up[1])
    job = SimpleNamespace(send=ours.send, pause_clock=pauses.append)
    attendant, switchboard = Attendant(job, turns, None, lambda: events.put(None)), Switchboard(theirs)

    def listen():
        with contextlib.suppress(EOFError):
            while True:
                events.put(FROM_REPLAY.validate_json(ours.receive()))
        events.put("ended")

    def attend():
        while True:
            with contextlib.suppress(queue.Empty):
                if (event := events.get(timeout=0.01)) == "ended":
                    return attendant.close()
                if event:
                    attendant.hear(event)
            attendant.attend()

    switchboard.open()
    with ThreadPoolExecutor(2) as threads:
        jobs = [threads.submit(listen), threads.submit(attend)]
        try:
            yield SimpleNamespace(gpu=switchboard.gpu, attendant=attendant, pauses=pauses)
        finally:
            switchboard.leave_gpu()
            theirs._outgoing.close()
    ours._outgoing.close()
    ours._incoming.close()
    theirs._incoming.close()
    assert [one.exception() for one in jobs] == [None, None]


def test_a_timed_section_has_the_gpu_alone():
    turns, inside, seen, lock = Turns(patience_seconds=60), [], [], threading.Lock()

    def work(kind):
        with lock:
            inside.append(kind)
            seen.append(tuple(inside))
        time.sleep(0.002)
        with lock:
            inside.remove(kind)

    def grade(number):
        if number % 4 == 0:
            with turns.checking():
                work("capture")
        with replay(turns) as one:
            for use in ("shared", "shared", "alone", "shared"):
                with one.gpu(use):
                    work(use)
        return one.attendant.was_overlapped

    with ThreadPoolExecutor(8) as threads:
        assert not any(threads.map(grade, range(60)))
    assert all(together == ("alone",) for together in seen if "alone" in together)
    assert any(len(together) > 1 for together in seen)


def test_a_timing_does_not_wait_for_a_grade_that_is_busy_with_its_compiler():
    turns = Turns(patience_seconds=600)
    with replay(turns) as compiling, replay(turns) as timed:
        with compiling.gpu("shared"):
            pass
        with timed.gpu("alone"):
            pass
        with compiling.gpu("shared"):
            pass
    assert not timed.attendant.was_overlapped


def test_a_straggler_is_not_waited_for_and_the_timing_is_marked_and_its_wait_is_free():
    turns = Turns(patience_seconds=0.2)
    with replay(turns) as straggler, replay(turns) as timed, straggler.gpu("shared"), timed.gpu("alone"):
        pass
    assert (timed.attendant.was_overlapped, straggler.attendant.was_overlapped) == (True, False)
    assert (timed.pauses, straggler.pauses) == ([True, False], [])


def test_a_paused_clock_counts_nothing(sim, monkeypatch):
    begin, slow, short = (
        exchange.Exchange.__init__,
        in_run("import time; time.sleep(0.8)"),
        problem(capture_seconds=0.5),
    )

    def paused(self, capture, *others, **named):
        begin(self, capture, *others, **named)
        capture.pause_clock(True)

    with monkeypatch.context() as patch:
        patch.setattr(exchange.Exchange, "__init__", paused)
        assert sim.grade(slow, short, mode="sample").passed
    assert sim.grade(slow, short, mode="sample").verdict == "time_limit"
    assert sim.grade(RIGHT, SMALL, mode="sample").passed
