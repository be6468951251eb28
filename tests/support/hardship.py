"""What a host may do to real sandboxes: starve them, and kill their processes.

`worker` is the pid of a process that holds a grader with local sandboxes, or of any ancestor of it. For a sandbox
in Docker, pass its container's first process.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.deployment import wait_until

_HOG = """
import os, sys
parent = os.getppid()
os.sched_setaffinity(0, [int(sys.argv[1])])
print(flush=True)
while os.getppid() == parent: pass
"""


class SlotProcesses(NamedTuple):
    role: str
    scratch: Path
    supervisor: int
    parent: int | None
    child: int | None


def _entries(pid, folder):
    with contextlib.suppress(OSError):
        return os.listdir(f"/proc/{pid}/{folder}")
    return []


def _read(pid, name):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""


def _families():
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if fields := _read(pid, "stat").rpartition(")")[2].split():
            children.setdefault(int(fields[1]), []).append(int(pid))
    return children


def descendants(pid):
    families, found = _families(), [pid]
    for one in found:
        found += families.get(one, [])
    return found[1:]


def slots_under(worker):
    families, waiting, found = _families(), [worker], []
    for pid in waiting:
        arguments = _read(pid, "cmdline").split("\0")
        if "warpgrade_sandbox.slot" not in arguments:
            waiting += families.get(pid, [])
            continue
        config = json.loads(arguments[-2])
        parent = next(iter(families.get(pid, [])), None)
        leaders = (
            one
            for one in families.get(parent, [])
            if _read(one, "stat").rpartition(")")[2].split()[2:3] == [str(one)]
        )
        found.append(SlotProcesses(config["role"], Path(config["scratch"]), pid, parent, next(leaders, None)))
    return found


def slots_at_work(worker, role):
    """Those whose child has a submission in hand. A rehearsal does not count."""

    def has_a_job(child):
        if role == "capture":
            return "submission.py" in _entries(child, "cwd")
        # Only in a job does a second thread wait for recordings, on descriptor 3.
        others = set(_entries(child, "task")) - {str(child)}
        return any(_read(child, f"task/{thread}/syscall").split()[1:2] == ["0x3"] for thread in others)

    return [
        slot for slot in slots_under(worker) if slot.role == role and slot.child and has_a_job(slot.child)
    ]


def child_at_work(worker, role):
    """Waits for a "capture" or "replay" child that has a submission in hand, and returns its pid."""
    return wait_until(lambda: slots_at_work(worker, role))[0].child


def _pin(worker, cores):
    for slot in slots_under(worker):
        for pid in (slot.supervisor, *descendants(slot.supervisor)):
            for thread in _entries(pid, "task"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), cores)


@contextlib.contextmanager
def busy_cores(*workers, hogs=1):
    """Moves the sandboxes that these have started to one core, and keeps it busy with ordinary processes.

    The other cores stay free for other tests. One hog leaves a tenth of the core to a sandbox at nice 10; at
    nice 0, a sandbox gets as much as each hog.
    """
    cores = os.sched_getaffinity(0)
    command = [sys.executable, "-S", "-c", _HOG, str(max(cores))]
    with contextlib.ExitStack() as stack:
        for worker in workers:
            stack.callback(_pin, worker, cores)
            _pin(worker, {max(cores)})
        for _ in range(hogs):
            hog = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
            )
            stack.callback(hog.kill)
            hog.stdout.readline()
        yield
