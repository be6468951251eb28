"""A class with endless loops among its files, on a host whose every core an ordinary process keeps busy."""

import contextlib
import itertools
import os
import random
import statistics
import subprocess
import sys
import time
from collections import Counter

from sqlalchemy import func, select

from submission import ROW_PER_PROGRAM
from support.deployment import wait_until
from support.submissions import in_run
from warpgrade.store.tables import Event, Job

STUDENTS, ENDLESS, SECONDS = 60, 6, 60
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"


@contextlib.contextmanager
def hogs():
    with contextlib.ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-S", "-c", _SPIN]))
            stack.callback(hog.kill)
            os.sched_setaffinity(hog.pid, {core})
        yield


def idle_spells(events, slots):
    """The seconds of each spell in which a slot had no job though one was in line."""
    changes, is_running = [], set()
    for event in events:
        at, number = event.created_at.timestamp(), event.submission_number
        if event.kind == "running":
            changes.append((at, -1, 1))
            is_running.add(number)
        elif event.kind in ("queued", "done") and number in is_running:
            changes.append((at, 0, -1))
            is_running.remove(number)
        if event.kind == "queued":
            changes.append((at + event.data.get("retry_seconds", 0), 1, 0))
    spells, waiting, running = [0.0], 0, 0
    for (at, joined, started), (until, *_) in itertools.pairwise(sorted(changes)):
        waiting, running = waiting + joined, running + started
        if waiting and running < slots:
            spells[-1] += until - at
        if started > 0:
            spells.append(0.0)
    return spells


def run(deployment, staff, students):
    chance = random.Random(1)
    endless = set(chance.sample(range(STUDENTS), ENDLESS))
    sources = [
        in_run("while True: pass") if n in endless else ROW_PER_PROGRAM.fresh_source()
        for n in range(STUDENTS)
    ]
    with hogs(), deployment.database() as database:

        def rows(query):
            with database.reading() as session:
                return session.scalars(query).all()

        start, sent = time.monotonic(), []
        moments = sorted(chance.uniform(0, SECONDS) for _ in students)
        for student, source, at in zip(students, sources, moments, strict=True):
            time.sleep(max(0, start + at - time.monotonic()))
            sent.append(deployment.submit(student, {"source": source})["id"])
        wait_until(lambda: time.sleep(1) or rows(select(func.count(Job.id))) == [0], 3600)
        seconds = time.monotonic() - start
        events = rows(select(Event).order_by(Event.submission_number, Event.number))
    stories = [list(story) for _, story in itertools.groupby(events, lambda event: event.submission_number)]
    for name, numbers in (("right", set(range(STUDENTS)) - endless), ("endless", endless)):
        verdicts = Counter(deployment.get(staff, f"submissions/{sent[n]}")["verdict"] for n in numbers)
        restarts = sum(sum(event.kind == "running" for event in stories[n]) - 1 for n in numbers)
        waits = [(stories[n][-1].created_at - stories[n][0].created_at).total_seconds() for n in numbers]
        print(
            f"  {name} files: {dict(verdicts)}; {restarts} started again; "
            f"answered after a median of {statistics.median(waits):.0f} s, at worst {max(waits):.0f} s"
        )
    slots = sum(worker["slots"] for worker in deployment.get(staff, "queue")["workers"])
    spells = idle_spells(events, slots)
    print(
        f"  of {seconds:.0f} s, one of {slots} slots was free while a job waited for {sum(spells):.1f} s in all; "
        f"each time for a median of {1000 * statistics.median(spells):.0f} ms, at worst {1000 * max(spells):.0f} ms"
    )
