"""A capture's assistants, and the virtual driver beside a GPU, change nothing but the time."""

import os
import signal

import pytest
import torch

from support.submissions import LAUNCH, RIGHT, SMALL, at_import, edit, in_run, outcome, problem
from warpgrade.grading.running import run
from warpgrade_sandbox.capture.shortcuts import Shortcuts
from warpgrade_sandbox.tracing.given import HOLLOW
from warpgrade_sandbox.tracing.interception import Interception

STALE = "BLOCKS = []\n" + edit(
    "triton.next_power_of_2(N)", "(BLOCKS.append(N), triton.next_power_of_2(BLOCKS[0]))[1]"
)
FILES = {
    "right": RIGHT,
    "raises-at-one-case": in_run("assert N != 512"),
    "crashes-at-one-case": in_run("import ctypes\nN == 513 and ctypes.string_at(0)"),
    "exits-at-one-case": in_run("import os\nN == 513 and os._exit(3)"),
    "raises-at-the-example": in_run("print('once'); assert N != 300"),
    "keeps-a-stale-block": STALE,
    "slow-import": at_import("import time; time.sleep(0.06); print('imported')", STALE),
    "notes-at-one-case": in_run("N == 513 and torch.zeros(1, device='xpu')"),
    "one-file-for-all": in_run(
        "import pathlib, time\n(own := pathlib.Path('n')).write_text(str(N)); time.sleep(0.05)\n"
        "assert own.read_text() == str(N)"
    ),
    "waits-for-any-child": in_run(
        "import os\nif N == 300 and os.path.isdir('.assistants') and not os.path.isdir('once'): os.mkdir('once'); os.wait()\n"
        "N == 512 and os.getpid() != os.getpgrp() and os._exit(1)"
    ),
    "empties-its-folder": in_run("import shutil; shutil.rmtree('.assistants', ignore_errors=True)"),
}


def essence(report):
    findings = [(one.code, one.line, one.message) for one in report.findings]
    return report.verdict, report.stdout, report.cases, findings


@pytest.mark.parametrize("name", FILES)
def test_the_report_is_that_of_one_process_taking_the_cases_in_turn(sim, name, monkeypatch):
    quick = sim.grade(FILES[name], SMALL, seed=1)
    monkeypatch.setattr(run, "virtual_pool_for", lambda problem, pools: None)
    assert essence(quick) == essence(sim.grade(FILES[name], SMALL, seed=1))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core gets no assistant")
def test_the_other_cases_run_in_another_process(sim):
    assert (
        "True" in sim.grade(in_run("import os\nassert N == 300, os.getpid() != os.getpgrp()"), SMALL).summary
    )


def test_processes_that_fill_the_memory_only_together_cost_no_verdict(sim):
    holds = in_run("import time\nheld = bytearray(b'1') * (500 << 20); time.sleep(0.3)")
    assert sim.grade(holds, problem(cases=["full-block"], memory_mib=1150)).passed


def test_an_endless_loop_at_one_case_keeps_the_cases_before_it(sim):
    endless = in_run("while N == 512: pass")
    report = sim.grade(
        endless, problem(cases=("full-block", "one-past-a-block", "single"), capture_seconds=2)
    )
    assert outcome(report) == ("time_limit", "time-limit")
    assert [(case.name, case.passed) for case in report.cases] == [
        ("example", True),
        ("one-past-a-block", True),
    ]


def test_only_what_comes_of_large_stand_in_values_is_left_hollow():
    shortcuts = Shortcuts(data_seconds=None)
    shortcuts.needs_only_the_trace = shortcuts.needs_no_values = True
    with Interception(shortcuts.perform):
        large, small, ones = torch.randn(1024, 1024), torch.randn(8), torch.empty(1024, 1024).fill_(1)
        derived, twos = large.softmax(1), ones + ones
        assert large.sum(1, keepdim=True).shape == (1024, 1)
    hollow = [one.untyped_storage() in HOLLOW for one in (large, derived, small, ones, twos)]
    assert hollow == [True, True, False, False, False]
    assert (derived.shape, twos.sum(), small.std() > 0) == ((1024, 1024), 2 << 20, True)


def test_long_work_in_a_gpus_place_ends_the_process(sim, monkeypatch):
    job = run.CaptureJob
    monkeypatch.setattr(run, "CaptureJob", lambda **fields: job(**fields | {"data_seconds": 0.5}))
    assert sim.grade(in_run("import time; time.sleep(0.6)"), SMALL, mode="sample").passed
    for work in (in_run("while True: torch.ones(999, 999).exp()"), edit(LAUNCH, f"while True: {LAUNCH}")):
        assert f"signal {signal.SIGPROF:d}" in sim.grade(work, SMALL, mode="sample").summary


NEEDS_CUDA = "import ctypes\nassert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"
LONG_DEMO = "a = torch.randn(8192, 8192, device='cuda'); [len(a @ a) for _ in range(20 * (N == 300))]"


@pytest.mark.gpu
@pytest.mark.parametrize(("code", "needs_it"), [("pass", False), (NEEDS_CUDA, True), (LONG_DEMO, True)])
def test_a_file_gets_the_real_gpu_exactly_when_it_needs_it(graders, code, needs_it):
    tells = "import os; print(os.environ.get('CUDA_VISIBLE_DEVICES', '') != '')"
    report = graders("cuda").grade(in_run(f"{code}\n{tells}"), SMALL)
    assert (report.verdict, report.stdout) == ("accepted", f"{needs_it}\n")


def test_after_a_crowded_grade_the_next_child_has_no_assistants_and_gives_the_same_report(sim, monkeypatch):
    tells = in_run("import os; print(os.path.isdir('.assistants'))")
    with sim._stations.all[0].pools(SMALL.spec.limits) as pools, monkeypatch.context() as patch:
        patch.setattr(pools.capture, "_is_crowded", lambda: True)
        first = sim.grade(tells, SMALL, seed=1)
    hurried, warm = (sim.grade(tells, SMALL, seed=1) for _ in range(2))
    assert (hurried.stdout, warm.stdout) == ("False\n", first.stdout)
    assert hurried.cases == warm.cases
