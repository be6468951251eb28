"""The baselines' times, which the grades of one problem share."""

import threading
from types import SimpleNamespace

import pytest

from support.submissions import RIGHT, SMALL, problem
from warpgrade.isolation import baselines
from warpgrade.isolation.baselines import Baselines
from warpgrade.isolation.pool import Pool
from warpgrade_sandbox.protocol.replay import KernelTime, Replayed


def rehearsal(name="a"):
    return SimpleNamespace(job=SimpleNamespace(to_line=name.encode))


def pool_that_measures(*results):
    """Each is microseconds, negative if disturbed, or None for a failure."""
    left = list(results)

    def rehearse_once(_):
        if (us := left.pop(0)) is None:
            return None
        return Replayed(times=[KernelTime(case="c", name="torch", microseconds=abs(us))], disturbed=us < 0)

    return SimpleNamespace(rehearse_once=rehearse_once)


def figure(kept, pool, name="a"):
    found = kept.of(rehearsal(name), pool).result(60)
    for thread in threading.enumerate():
        if thread.name == "warpgrade-baselines":
            thread.join()
    return found and found.times[0].microseconds


def test_a_time_serves_only_its_own_job_and_a_disturbed_one_only_those_who_waited_for_it():
    kept, pool = Baselines(), pool_that_measures(-1.0, 2.0, 3.0, None)
    assert [figure(kept, pool, name) for name in "aaabacc"] == [1, 2, 2, 3, 2, None, None]


def test_an_ageing_time_serves_while_it_is_renewed_and_an_old_one_never(monkeypatch):
    kept, pool = Baselines(), pool_that_measures(1.0, -2.0, 3.0, 4.0, 5.0)
    monkeypatch.setattr(baselines, "RENEWED_AFTER_SECONDS", 0)
    assert [figure(kept, pool) for _ in range(4)] == [1, 1, 1, 3]
    monkeypatch.setattr(baselines, "KEPT_SECONDS", 0)
    assert figure(kept, pool) == 5


@pytest.mark.gpu
@pytest.mark.slow
def test_grades_share_the_times_and_take_their_own_if_there_are_none(graders, monkeypatch):
    sharing, timed = graders("cuda", slots=2), problem(cases=["benchmark"])
    with monkeypatch.context() as patch:
        patch.setattr(Pool, "rehearse_once", lambda *_: None)
        without = sharing.grade(RIGHT, problem(cases=["benchmark"], replay_seconds=21))
    first, second = (sharing.grade(RIGHT, timed) for _ in range(2))
    assert "baselines" in second.timing.stages_ms
    assert [(one.case, one.name) for one in second.timing.kernels] == [
        (one.case, one.name) for one in without.timing.kernels
    ]
    theirs = [
        [one.us for one in report.timing.kernels if one.name != "submission"] for report in (first, second)
    ]
    assert first.timing.disturbed or theirs[0] == theirs[1]
    assert sharing.grade(RIGHT, SMALL, mode="sample").performance[0].speed_vs_reference
