"""What the host does to a sandbox costs the file nothing, and a file cannot pass for the host's victim."""

import contextlib
import dataclasses
import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.deployment import wait_until
from support.hardship import busy_cores, child_at_work, descendants, slots_at_work, slots_under
from support.submissions import RIGHT, at_import, edit, in_run, outcome, problem
from warpgrade import Grader, Settings
from warpgrade.authoring.own_files import OwnFiles
from warpgrade.grading.running import run
from warpgrade.grading.running.run import MadeWay, Request
from warpgrade.isolation import slot
from warpgrade.isolation.containers import DockerLauncher, connect
from warpgrade.isolation.mishaps import BusyError

ME = os.getpid()
ACCEPTED, TIME_LIMIT, BUSY = ("accepted", None), ("time_limit", "time-limit"), ("grader_error", "grader-busy")
ENDLESS_LOOP, ENDLESS_SLEEP = "while True: pass", "import time; time.sleep(3600)"
# It waits until the test lets it go on.
HELD = "import os, time\nopen('held', 'w').close()\nwhile os.path.exists('held'): time.sleep(0.01)"
HELD_IN_A_SHELL = ":>held; while [ -e held ]; do :; done"
ENDLESS_IN_REPLAY = edit(
    "row = tl.program_id(0)", "row = tl.program_id(0)\nwhile width > 500:\n    tl.store(y_ptr, 1.0)"
)


def working_for(seconds):
    return f"import time\nend = time.process_time() + {seconds}\nwhile time.process_time() < end: pass"


def forked(source):
    """After a slow import, capture calls the file in a fork."""
    return at_import("__import__('time').sleep(0.06)", source)


def grade(grader, source, must_make_way=None, **limits):
    return grader.grade_request(source.encode(), Request(problem(**limits), "sample", 0, None), must_make_way)


def set_ceiling(monkeypatch, seconds):
    monkeypatch.setattr(slot, "CEILING_FACTOR", 0)
    monkeypatch.setattr(slot, "CEILING_SECONDS", seconds)


@pytest.fixture
def warm(sim, monkeypatch):
    """With a ceiling that other tests' load cannot reach."""
    set_ceiling(monkeypatch, 120)
    sim.warm_up()
    yield sim
    set_ceiling(monkeypatch, 120)
    sim.warm_up()  # so that no rehearsal under a test's own ceiling outlasts the test


@pytest.fixture
def meanwhile():
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit


def held_child(worker=ME):
    """The capture child, once its file has come to HELD."""

    def find():
        children = (one.child for one in slots_at_work(worker, "capture"))
        return next((child for child in children if os.path.exists(f"/proc/{child}/cwd/held")), None)

    return wait_until(find)


def let_go(child):
    os.remove(f"/proc/{child}/cwd/held")


def has_gone(pid):
    return not os.path.exists(f"/proc/{pid}/cwd")


@contextlib.contextmanager
def stopped(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


@pytest.mark.slow
@pytest.mark.alone
def test_a_starved_right_file_is_accepted_and_does_not_make_way(warm, monkeypatch):
    monkeypatch.setattr(run, "SLOW_SECONDS", 4.0)
    # Whatever its share of the core, it works until the wall's clock is past both limits.
    works = "import time\nend = time.monotonic() + 4.5\nwhile time.monotonic() < end: pass"
    with busy_cores(ME, hogs=5):
        report = grade(warm, forked(in_run(works)), lambda: True, capture_seconds=4, replay_seconds=4)
    assert outcome(report) == ACCEPTED


@pytest.mark.slow
@pytest.mark.thorough("sleep", "yielding")
@pytest.mark.parametrize(
    "endless",
    [ENDLESS_LOOP, ENDLESS_SLEEP, "import os\nwhile True: os.sched_yield()"],
    ids=["loop", "sleep", "yielding"],
)
def test_a_starved_endless_file_reaches_its_limit(warm, endless):
    with busy_cores(ME, hogs=2):
        assert outcome(grade(warm, in_run(endless), capture_seconds=0.5)) == TIME_LIMIT


@pytest.mark.slow
@pytest.mark.thorough
def test_at_a_workers_niceness_one_neighbour_changes_no_verdict():
    with Grader(Settings(device="sim", sandbox="local", slots=1, nice=10)) as grader:
        grader.warm_up()
        with busy_cores(ME):
            assert outcome(grade(grader, forked(in_run(working_for(0.5))), capture_seconds=3)) == ACCEPTED
            assert outcome(grade(grader, in_run(ENDLESS_LOOP), capture_seconds=1)) == TIME_LIMIT


def test_a_file_that_is_starved_up_to_the_ceiling_is_not_judged(warm, monkeypatch, caplog):
    set_ceiling(monkeypatch, 1.5)
    with busy_cores(ME, hogs=5):
        assert outcome(grade(warm, in_run(ENDLESS_LOOP), capture_seconds=1.25)) == BUSY
    assert sum("too little time" in record.message for record in caplog.records) == 1


@pytest.mark.thorough("sleep")
@pytest.mark.parametrize("endless", [ENDLESS_LOOP, ENDLESS_SLEEP], ids=["loop", "sleep"])
def test_an_endless_file_makes_way_and_frees_its_slot(warm, monkeypatch, endless):
    monkeypatch.setattr(run, "SLOW_SECONDS", 0.5)
    with pytest.raises(MadeWay):
        grade(warm, in_run(endless), lambda: True, capture_seconds=600)
    warm.warm_up()
    assert slots_at_work(ME, "capture") == slots_at_work(ME, "replay") == []
    assert outcome(grade(warm, RIGHT)) == ACCEPTED


@pytest.mark.thorough
def test_a_kernel_that_is_endless_in_replay_makes_way(warm, monkeypatch):
    monkeypatch.setattr(run, "SLOW_SECONDS", 3.0)
    request = Request(problem(cases=["full-block"], replay_seconds=600), "full", 0, None)
    with pytest.raises(MadeWay):
        warm.grade_request(ENDLESS_IN_REPLAY.encode(), request, lambda: True)


SELF_STARVING = {
    "processes": "import os\nfor _ in range(3): os.fork()\nwhile True: pass",
    "threads": """
        import hashlib, threading
        def spin():
            while True: hashlib.sha256(bytes(2**20))
        for _ in range(8): threading.Thread(target=spin).start()
        spin()
    """,
    "children that are never seen": """
        import contextlib, os, signal
        with contextlib.suppress(OSError): signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while True:
            if os.fork() == 0:
                sum(range(100_000))
                os._exit(0)
            with contextlib.suppress(ChildProcessError): os.wait()
    """,
    # As after vfork, it waits for its child in the state in which others wait for a disk.
    "a wait that cannot be interrupted": """
        import ctypes
        libc, stack = ctypes.CDLL(None), ctypes.create_string_buffer(2**16)
        libc.clone(libc.pause, ctypes.c_void_p(ctypes.addressof(stack) + 2**15), 0x4000 | 17, None)
    """,
}


@pytest.mark.thorough("threads", "children that are never seen")
@pytest.mark.parametrize("way", SELF_STARVING)
def test_a_file_that_starves_itself_reaches_its_limit(warm, way):
    assert outcome(grade(warm, in_run(SELF_STARVING[way]), capture_seconds=0.75)) == TIME_LIMIT


def test_the_work_of_children_that_have_ended_is_charged(warm):
    children = """
        import os, time
        for _ in range(40):
            if os.fork() == 0:
                while time.process_time() < 0.05: pass
                os._exit(0)
            os.wait()
    """
    # They work in turn for 2 s, however long the host makes them wait.
    assert outcome(grade(warm, in_run(children), capture_seconds=1)) == TIME_LIMIT


@pytest.mark.slow
@pytest.mark.thorough("the child")
@pytest.mark.parametrize("what", ["the child", "the whole sandbox"])
def test_the_clock_stands_while_a_sandbox_is_stopped(warm, meanwhile, what):
    grading = meanwhile(grade, warm, in_run(HELD), capture_seconds=4, replay_seconds=4)
    child = held_child()
    (capture,) = slots_at_work(ME, "capture")
    with stopped(*([child] if what == "the child" else [capture.supervisor, capture.parent, child])):
        time.sleep(4.5)
    let_go(child)
    assert outcome(grading.result()) == ACCEPTED


def test_a_sandbox_that_stays_stopped_is_given_up(warm, meanwhile, monkeypatch):
    set_ceiling(monkeypatch, 3600)
    monkeypatch.setattr(slot, "STOPPED_SECONDS", 1)
    captures = [one.child for one in slots_under(ME) if one.role == "capture" and one.child]
    with stopped(*captures):
        assert outcome(grade(warm, RIGHT, capture_seconds=0.5)) == BUSY


@pytest.mark.thorough
def test_a_supervisor_that_stays_stopped_is_given_up(warm, monkeypatch):
    set_ceiling(monkeypatch, 1)
    monkeypatch.setattr(slot, "GRACE_SECONDS", 1)
    with stopped(*(one.supervisor for one in slots_under(ME) if one.role == "capture")):
        assert outcome(grade(warm, RIGHT)) == BUSY


VICTIMS = {
    "capture": (in_run(HELD), lambda child: child),
    "a fork of capture": (forked(in_run(HELD)), lambda child: descendants(child)[-1]),
    "a program that a fork runs": (
        forked(
            in_run(f"import subprocess\nsubprocess.run(['/bin/sh', '-c', {HELD_IN_A_SHELL!r}], check=True)")
        ),
        lambda child: descendants(child)[-1],
    ),
    "replay": (in_run(HELD), lambda child: child_at_work(ME, "replay")),
}


@pytest.mark.slow
@pytest.mark.thorough("capture-SIGINT", "replay-SIGTERM", "capture-SIGTERM")
@pytest.mark.parametrize(
    ("victim", "name"),
    [
        *((victim, "SIGKILL") for victim in VICTIMS),
        *((victim, "SIGTERM") for victim in ("capture", "a fork of capture", "replay")),
        ("capture", "SIGINT"),
    ],
)
def test_a_file_that_is_killed_from_outside_is_graded_again(warm, meanwhile, caplog, victim, name):
    source, choose = VICTIMS[victim]
    grading = meanwhile(grade, warm, source)
    os.kill(choose(first := held_child()), signal.Signals[name])
    wait_until(lambda: has_gone(first))
    wait_until(lambda: grading.done() or slots_at_work(ME, "capture"))
    assert not grading.done(), grading.result().summary
    let_go(held_child())
    assert outcome(grading.result()) == ACCEPTED
    assert "killed from outside" in caplog.text


def test_a_file_that_is_killed_at_each_try_is_not_judged(warm, meanwhile):
    grading = meanwhile(grade, warm, in_run(HELD))
    for _ in range(2):
        os.kill(child := held_child(), signal.SIGKILL)
        wait_until(lambda child=child: has_gone(child))
    assert outcome(grading.result()) == BUSY


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("process", ["child", "parent", "supervisor"])
def test_idle_sandboxes_that_are_killed_are_replaced(sim, process):
    others = {one.supervisor for one in slots_under(ME)}
    with Grader(sim.settings) as grader:
        grader.warm_up()
        ours = [one for one in slots_under(ME) if one.supervisor not in others]
        for one in ours:
            os.kill(getattr(one, process), signal.SIGKILL)
        wait_until(lambda: all(has_gone(one.supervisor) and has_gone(one.child) for one in ours))
        assert outcome(grade(grader, RIGHT)) == ACCEPTED


def test_a_file_has_no_way_to_pass_for_the_hosts_victim(graders, sandbox):
    tries = """
        import ctypes, fcntl, os, resource, signal, threading
        libc, stack = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(2**16)
        def refused(function, *arguments):
            try:
                assert function(*arguments) == -1 and ctypes.get_errno() == 1, (function, arguments)
            except (PermissionError, ValueError):
                pass
        for name in "HUP INT QUIT KILL TERM STOP TSTP TTIN TTOU".split():
            number = int(signal.Signals["SIG" + name])
            for target in (0, os.getpid(), -os.getpid()):
                refused(libc.kill, target, number)
            refused(libc.kill, 0, ctypes.c_long(number + 2**32))
            refused(libc.tgkill, os.getpid(), threading.get_native_id(), number)
            refused(libc.sigqueue, os.getpid(), number, None)
            refused(libc.syscall, 424, -10001, number, None, 0)  # pidfd_send_signal, to itself
            refused(libc.prctl, 1, number)  # at its parent's death
            refused(fcntl.fcntl, 1, fcntl.F_SETSIG, number)
            refused(libc.clone, libc.getpid, ctypes.c_void_p(ctypes.addressof(stack) + 2**15), number, None)
        refused(libc.timer_create, 0, None, stack)
        refused(libc.prctl, 22, 1)  # strict seccomp, which kills
        refused(resource.setrlimit, resource.RLIMIT_CPU, (1, 1))
        refused(resource.setrlimit, resource.RLIMIT_RTTIME, (1, 1))
        refused(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
        refused(os.setpriority, os.PRIO_PROCESS, 0, 19)
        refused(os.sched_setscheduler, 0, os.SCHED_IDLE, os.sched_param(0))
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        assert os.sched_getaffinity(0) == cores
        resource.getrlimit(resource.RLIMIT_CPU)
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.raise_signal(signal.SIGUSR1)
    """
    report = grade(graders("sim", sandbox), in_run(tries))
    assert report.passed, report.summary


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (in_run("import os; os.kill(os.getpid(), 9)"), "exception"),
        (forked(in_run("import os; os.kill(0, 9)")), "exception"),
        (forked(in_run("import os; os.abort()")), "crashed"),
        (in_run("import os; os._exit(137)"), "exited-early"),
        (in_run(f"import os\nif os.fork(): os._exit(0)\n{ENDLESS_SLEEP}"), "exited-early"),
    ],
    ids=[
        "kill",
        "kill in a fork",
        "abort in a fork",
        "a kill's status",
        "an orphan left for the grader to kill",
    ],
)
def test_a_file_that_ends_itself_is_charged(sim, source, code):
    assert outcome(grade(sim, source)) == ("runtime_error", code)


@pytest.mark.docker
@pytest.mark.slow
def test_a_file_that_exhausts_its_container_unseen_is_charged(monkeypatch):
    options = DockerLauncher.options
    small = dict.fromkeys(("mem_limit", "memswap_limit"), 2**30)  # so that no poll can be the first to see it
    monkeypatch.setattr(DockerLauncher, "options", lambda *arguments: options(*arguments) | small)
    with Grader(Settings(device="sim", sandbox="docker"), once=True) as grader:
        report = grade(grader, in_run("hoard = [b'x' * 2**26 for _ in range(32)]"), capture_seconds=120)
    assert outcome(report) == ("memory_limit", "memory-limit")


@pytest.mark.docker
@pytest.mark.root
@pytest.mark.slow
@pytest.mark.thorough
def test_a_container_that_is_frozen_throttled_or_loses_its_child_costs_nothing(meanwhile):
    label = f"test={uuid.uuid4().hex}"
    with Grader(Settings(device="sim", sandbox="docker", slots=1, docker_labels=[label])) as grader:
        grader.warm_up()
        (container,) = connect().containers.list(filters={"label": [label, "warpgrade.slot=capture"]})
        first_process = container.attrs["State"]["Pid"]

        grading = meanwhile(grade, grader, in_run(HELD), capture_seconds=4)
        os.kill(victim := held_child(first_process), signal.SIGKILL)
        wait_until(lambda: has_gone(victim))
        child = held_child(first_process)
        container.pause()
        time.sleep(5)
        container.unpause()
        let_go(child)
        assert outcome(grading.result()) == ACCEPTED

        grader.warm_up()
        container.update(cpu_period=100_000, cpu_quota=15_000)
        assert outcome(grade(grader, in_run(working_for(0.7)), capture_seconds=3)) == ACCEPTED
        assert outcome(grade(grader, in_run(ENDLESS_LOOP), capture_seconds=1)) == TIME_LIMIT


THRASHING = """
import mmap, os, random, time
from warpgrade_sandbox.slot.clock import Clock
with open("/disk/big", "wb", 0) as file:
    for _ in range(300):
        file.write(bytes(2**20))
        os.fdatasync(file.fileno())
if (child := os.fork()) == 0:
    pages = mmap.mmap(os.open("/disk/big", os.O_RDONLY), 0, prot=mmap.PROT_READ)
    pages.madvise(mmap.MADV_RANDOM)
    while True: pages[random.randrange(len(pages))]
clock = Clock([child])
while clock.wall_seconds < 6:
    time.sleep(0.02)
    clock.advance([child])
os.kill(child, 9)
usage = os.wait4(child, 0)[2]
print(clock.seconds, usage.ru_utime + usage.ru_stime, usage.ru_majflt)
"""


@pytest.mark.docker
@pytest.mark.slow
@pytest.mark.thorough
def test_waiting_for_pages_where_memory_is_short_is_free(tmp_path):
    tmp_path.chmod(0o777)
    printed = connect().containers.run(
        Settings().docker_image,
        entrypoint=[Settings().docker_python, "-c", THRASHING],
        volumes=[f"{tmp_path}:/disk"],
        mem_limit="100m",
        network_mode="none",
        remove=True,
    )
    charged, worked, page_ins = map(float, printed.split())
    assert page_ins > 100
    assert charged < worked + 0.5


def test_a_busy_host_is_no_fault_of_a_problem(warm, monkeypatch):
    set_ceiling(monkeypatch, 0.2)
    endless = problem()
    endless = dataclasses.replace(endless, files=endless.files | {"right.py": in_run(ENDLESS_SLEEP)})
    with pytest.raises(BusyError):
        OwnFiles(endless, None, warm).solution("right.py", "accepted")
