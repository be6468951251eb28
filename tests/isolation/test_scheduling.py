"""Pools, sizes and neighbours."""

import contextlib
import dataclasses
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.course import in_process
from support.deployment import wait_until
from support.submissions import RESULT, RETURN, RIGHT, SMALL, captured_on_gpu, edit, in_run, outcome, problem
from warpgrade import Grader, Settings, UsageError
from warpgrade.grading.running import run
from warpgrade.isolation import gpus
from warpgrade.isolation.local import LocalLauncher
from warpgrade.isolation.machine import Machine
from warpgrade.isolation.sizing import Size, size_for
from warpgrade.isolation.stations import Station, Stations
from warpgrade.problems.folder import Problem
from warpgrade.store.problems import publish
from warpgrade_sandbox.protocol.slots import Limits


def card(gib, index=0):
    return gpus.Gpu(index, f"GPU-{index}abc", "card", gib * 2**30)


@pytest.mark.parametrize(
    ("gpu", "cores", "settings", "expected"),
    [
        (None, 2, {}, Size(2, None)),
        (None, 12, {}, Size(6, None)),
        (card(80), 16, {}, Size(8, 4096, 16)),
        (card(80), 4, {}, Size(2, 16_384, 4)),
        (card(80), 16, {"gpu_memory_mib": 20_000}, Size(2, 5000, 4)),
        (card(80), 16, {"gpu_memory_mib": 20_000, "hardened": True}, Size(4, 5000, 4)),
        (card(8), 16, {}, Size(1, 3276, 2)),
        (card(24), 16, {"slots": 4}, Size(4, 2457, 8)),
    ],
)
def test_slots_fit_the_cores_and_the_cap(gpu, cores, settings, expected):
    assert (size := size_for(Settings(**{"slots": None, **settings}), gpu, cores)) == expected
    assert not gpu or size.replays + size.captures_on_gpu == size.contexts


def test_a_cap_that_is_too_small_says_what_to_change():
    with pytest.raises(UsageError, match="WARPGRADE_HARDENED"):
        size_for(Settings(gpu_memory_mib=3000), card(80), 16)


def test_gpus_are_all_used_unless_named(monkeypatch):
    installed = [card(80, index) for index in range(3)]
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert gpus.select(installed, []) == tuple(installed)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert gpus.select(installed, []) == (installed[1],)
    assert gpus.select(installed, ["0", "GPU-2"]) == (installed[0], installed[2])
    with pytest.raises(UsageError, match="names 7"):
        gpus.select(installed, ["7"])


def test_grades_spread_over_the_gpus_and_then_wait():
    stations = Stations(Settings(slots=2), Machine(None, "", (card(80, 0), card(80, 1)), ""), once=False)
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as held:
        assert [held.enter_context(stations.reserve()).gpu.index for _ in range(4)] == [0, 1, 0, 1]
        fifth = thread.submit(stations.reserve().__enter__)
        wait_until(lambda: stations._in_line)
        assert not fifth.done()
        held.close()
        assert fifth.result(60) in stations.all


def test_a_profile_waits_behind_a_grade_that_came_later():
    stations, order = Stations(Settings(slots=1), Machine(None, "", (), ""), once=False), []

    def take(name):
        with stations.reserve(is_urgent=name == "grade"):
            order.append(name)

    with ThreadPoolExecutor(2) as threads, stations.reserve():
        threads.submit(take, "profile")
        time.sleep(0.1)
        threads.submit(take, "grade")
        wait_until(lambda: stations._in_line)
    assert order == ["grade", "profile"]


def test_a_limit_costs_no_restart_of_the_slot(graders, sandbox):
    grader, parent = (
        graders("sim", sandbox),
        "import os\nprint(open('/proc/self/stat').read().split()[3], id(torch))",
    )
    hides = "import os\nos.mkdir('closed', 0)\nfor _ in range(1500): os.mkdir('d'); os.chdir('d')\nwhile True: pass"
    before = grader.grade(in_run(parent), mode="sample").stdout
    assert grader.grade(in_run(hides), problem(capture_seconds=1), mode="sample").verdict == "time_limit"
    assert grader.grade(in_run(parent), mode="sample").stdout == before != ""


@pytest.mark.slow
@pytest.mark.thorough
def test_endless_files_cannot_starve_a_quick_one(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "SLOW_SECONDS", 1.0)
    with in_process(Grader, data=tmp_path, slots=2) as course:
        files = problem().files
        short = files | {"problem.toml": files["problem.toml"] + "[limits]\ncapture_seconds = 6"}
        with course.service.database.writing() as session:
            publish(session, Problem.from_files("softmax", short))
        student = course.user("student")
        sources = [in_run("import time; time.sleep(60)")] * 3 + [RIGHT]
        ids = [student.submit({"source": source}, mode="sample", wait=0)["id"] for source in sources]

        def verdicts():
            return [student.get(f"submissions/{submission}")["verdict"] for submission in ids]

        wait_until(lambda: verdicts()[3])
        assert (
            verdicts()[:3].count(None) >= 2
        )  # first come, first served would have finished two of them by now
        wait_until(lambda: all(verdicts()))
        assert verdicts() == ["time_limit"] * 3 + ["accepted"]


@contextlib.contextmanager
def neighbours(program, count=1):
    """Each prints a line once it is at work, and ends by itself within a minute."""
    command = [sys.executable, "-u", "-c", f"import time\nend = time.time() + 60\n{program}"]
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)) for _ in range(count)
        ]

        def leave():
            for process in processes:
                process.kill()

        stack.callback(leave)
        assert all(process.stdout.readline() for process in processes)
        yield leave


def when_logged(caplog, words, action):
    class Trigger:
        def filter(self, record):
            if words in record.getMessage():
                action()
            return True

    caplog.handler.addFilter(trigger := Trigger())
    return lambda: caplog.handler.removeFilter(trigger)


def test_a_rehearsal_that_fails_costs_no_grade(sim, caplog):
    files = SMALL.files
    fails_in_rehearsal = (
        "\nreal = make_inputs\ndef make_inputs(draw, **shape):\n    return real(draw, **shape)[1:]\n"
    )
    broken = Problem.from_files("softmax", files | {"problem.py": files["problem.py"] + fails_in_rehearsal})
    with Grader(sim.settings) as grader:
        grader.warm_up(broken)
        assert "rehearsal failed" in caplog.text
        assert grader.grade(RIGHT, SMALL).passed


def with_python(name, addition):
    return dataclasses.replace(SMALL, files=SMALL.files | {name: SMALL.files[name] + addition})


PASSES_ANYTHING = """
from warpgrade_sandbox.replay import comparison
comparison.largest_error = lambda *arguments: 0.0
"""
WRONG = edit(RESULT, "powers", RETURN, "return True")  # only replay can tell


@pytest.mark.parametrize("file", ["problem.py", "reference.py"])
def test_one_authors_python_never_decides_another_problems_verdict(grader, file, caplog):
    lenient = with_python(file, PASSES_ANYTHING)
    assert grader.grade(WRONG, lenient, mode="sample").passed
    for other in (SMALL, with_python(file, "# another version")):
        wait_for_rehearsal(grader, lenient)
        assert grader.grade(WRONG, other, mode="sample").verdict == "wrong_answer"
    assert "rehearsal failed" not in caplog.text


def wait_for_rehearsal(grader, rehearsed):
    """The child that follows a grade rehearses its problem, unless another grade is waiting."""
    grader.warm_up(rehearsed)
    grader.grade(RIGHT, rehearsed, mode="sample")
    grader.warm_up(rehearsed)


def test_a_problem_keeps_the_child_that_rehearsed_it(grader):
    # Right only in a child that has begun with a rehearsal, which has no seed.
    needs_rehearsal = with_python(
        "problem.py",
        """
from warpgrade_sandbox.replay.problem import Problem
begin, real, jobs = Problem.begin, expected, []
Problem.begin = lambda self, seed: (jobs.append(seed), begin(self, seed))
def expected(x):
    return real(x) if jobs[0] is None else -real(x)
""",
    )
    wait_for_rehearsal(grader, needs_rehearsal)
    assert grader.grade(RIGHT, needs_rehearsal, mode="sample").passed


@pytest.mark.slow
def test_problems_of_several_authors_share_the_slots(sim):
    problems = [with_python("problem.py", PASSES_ANYTHING), with_python("problem.py", "# strict"), SMALL]
    with Grader(sim.settings.model_copy(update={"slots": 2})) as grader, ThreadPoolExecutor(3) as threads:
        wait_for_rehearsal(grader, problems[0])
        reports = threads.map(lambda one: grader.grade(WRONG, one, mode="sample"), problems[::-1] * 3)
        assert [report.verdict for report in reports] == ["wrong_answer", "wrong_answer", "accepted"] * 3


@pytest.mark.thorough
@pytest.mark.slow
def test_pools_for_raised_limits_close_when_idle_and_open_again(monkeypatch):
    class Launcher(LocalLauncher):
        def launch(self, plan):
            launched.append(connection := super().launch(plan))
            monkeypatch.setattr(
                connection, "close", lambda close=connection.close: (close(), closed.append(plan))
            )
            return connection

    launched, closed = [], []
    monkeypatch.setattr("warpgrade.isolation.stations.IDLE_SECONDS", 0.05)
    with Grader(Settings(slots=1), machine=Machine(Launcher(confined=True), "", (), "")) as grader:
        assert grader.grade(RIGHT, SMALL, mode="sample").passed
        for count in (2, 4):
            assert grader.grade(RIGHT, problem(tasks=200), mode="sample").passed
            wait_until(lambda count=count: len(closed) == count)
        assert {plan.limits.tasks for plan in closed} == {200}
    assert len(closed) == len(launched) == 6


def test_many_problems_with_limits_of_their_own_keep_few_pools_open(monkeypatch):
    class Pool:
        def __init__(self, launcher, plan, slots, is_crowded):
            self.plan = plan

        def fill(self):
            open_pools.add(self)

        def close(self):
            open_pools.discard(self)

    open_pools = set()
    monkeypatch.setattr("warpgrade.isolation.stations.Pool", Pool)
    station = Station(Settings(), LocalLauncher(confined=True), None, cores=2, once=False)
    with station.pools(Limits(tasks=200)):
        for tasks in (128, *range(201, 210)):
            with station.pools(Limits(tasks=tasks)):
                pass
        assert {pool.plan.limits.tasks for pool in open_pools} == {128, 200, 207, 208, 209}
    station.close()


@pytest.mark.gpu
def test_hardened_capture_sees_the_real_card_and_cannot_open_it(graders, sandbox):
    grader = graders("cuda", sandbox, hardened=True)
    looks = """
        import ctypes
        print(torch.cuda.get_device_name())
        try: assert ctypes.CDLL("libcuda.so.1").cuInit(0) != 0
        except OSError: pass
        try: print("opened", open("/dev/nvidiactl", "rb"))
        except OSError: pass
    """
    report = grader.grade(in_run(looks))
    assert (report.passed, report.stdout) == (True, f"{grader.machine.gpus[0].name}\n")
    assert (report.timing.simulated, len(report.timing.kernels)) == (False, 10)


@pytest.mark.gpu
def test_a_timing_beside_another_users_work_is_marked(graders):
    grader = graders("cuda")
    busy = "import torch\nx = torch.ones(8192, 8192, device='cuda')\n(x @ x).sum().item(); print()\n"
    with neighbours(busy + "while time.time() < end:\n    [x @ x for _ in range(20)][-1].sum().item()"):
        report = grader.grade(RIGHT, mode="sample")
    assert (report.passed, report.timing.disturbed, report.findings[0].code) == (
        True,
        True,
        "timing-disturbed",
    )
    time.sleep(1)
    assert not grader.grade(RIGHT, mode="sample").timing.disturbed


@pytest.mark.gpu
def test_gpu_memory_lost_to_a_neighbour_is_retried(graders, caplog, request):
    grader, on_gpu = graders("cuda"), captured_on_gpu(SMALL)
    grader.warm_up(on_gpu)
    hog = "import torch\nfree = torch.cuda.mem_get_info()[0]\nx = torch.empty(free - 2**28, dtype=torch.uint8, device='cuda')\n"
    with neighbours(hog + "print()\ntime.sleep(60)") as leave:
        request.addfinalizer(when_logged(caplog, "others were using", lambda: (leave(), time.sleep(2))))
        report = grader.grade(
            in_run("torch.empty(2**31, dtype=torch.uint8, device='cuda')"), on_gpu, mode="sample"
        )
    assert outcome(report) == ("accepted", None)
    assert "others were using" in caplog.text


def test_a_nice_sandbox_gives_way_as_a_process_and_as_a_session(sandbox):
    with Grader(Settings(device="sim", sandbox=sandbox, nice=3), once=True) as grader:
        asks = """
            import os
            print(open("/proc/self/stat").read().rpartition(")")[2].split()[16])
            if os.path.exists("/proc/self/autogroup"):
                print(open("/proc/self/autogroup").read())
        """
        niceness, *group = grader.grade(in_run(asks), mode="sample").stdout.split()
    assert int(niceness) >= 3
    assert group[-1:] in ([], ["3"])
