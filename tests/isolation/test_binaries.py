"""The cache of binaries, with the real sandbox that fills it."""

import pytest
import torch

from support.deployment import wait_until
from support.kernels import kernel_source, record
from support.submissions import RESULT, RETURN, RIGHT, SMALL, edit
from warpgrade.isolation import binaries
from warpgrade.isolation.binaries import BinaryCache
from warpgrade.isolation.launcher import SlotPlan
from warpgrade.isolation.local import LocalLauncher
from warpgrade.isolation.pool import Pool
from warpgrade_sandbox.kernels.compilation import Compilers
from warpgrade_sandbox.kernels.instructions import build_of
from warpgrade_sandbox.kernels.packing import unpacked
from warpgrade_sandbox.protocol.binaries import CompileJob
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.protocol.slots import Limits

pytestmark = pytest.mark.internals


@pytest.fixture(scope="module")
def cache():
    one = BinaryCache(Pool(LocalLauncher(confined=True), SlotPlan("replay", None, Limits(), ()), 1), 1, 1)
    yield one
    one.close()


def code_of(number, name="at"):
    body = f"to = {name} + tl.arange(0, 512)\ntl.store(to, tl.load(to) + {number})"
    return record(kernel_source(name, body), (1,), torch.zeros(1)).code


def job_of(code, **changes):
    return CompileJob(
        **{"ir": code.program.clean_text, "options": code.options, "card": code.card, **changes}
    )


def filled(cache, job, whose="submission"):
    assert cache.find(whose, job) is None
    wait_until(lambda: cache.is_idle)
    return cache.find(whose, job)


def test_an_entry_is_the_binary_that_replay_would_make_and_serves_only_the_same_checked_ir(cache):
    code = code_of(1)
    kept = unpacked(filled(cache, job_of(code)))
    compilation = Compilers().start(code.program, code.options, code.card)
    compilation.make_exact()
    own = compilation.binary.result()
    assert (kept.cubin, kept.is_fenced, kept.threads) == (own.cubin, True, own.threads)
    assert build_of(code.program, kept, is_clean=True) == build_of(code.program, own, is_clean=True)
    assert cache.find("submission", job_of(code_of(1, "renamed"))).cubin == own.cubin
    more_warps = code.options.model_copy(update={"num_warps": 8})
    others = [job_of(code_of(2)), job_of(code, options=more_warps), job_of(code, card=CARDS["a100"])]
    assert len({own.cubin, *(filled(cache, job).cubin for job in others)}) == 4


def test_the_sandbox_that_compiles_trusts_no_other_to_have_checked_the_ir(cache):
    code = code_of(3)
    for ir in (code.program.clean_text.replace("arith.addf", "math.powf"), "nonsense"):
        assert filled(cache, job_of(code, ir=ir)) is None
        assert cache.is_idle  # and it is not tried again


def test_the_least_recently_used_make_room_and_never_at_the_problems_cost(cache, monkeypatch):
    monkeypatch.setattr(binaries, "_size", lambda binary: 400 << 10)
    monkeypatch.setitem(cache._shelves, "submission", binaries._Shelf(1 << 20))
    reference, first, second, third = (job_of(code_of(number)) for number in range(10, 14))
    assert filled(cache, reference, "problem")
    assert all(
        [filled(cache, first), filled(cache, second), cache.find("submission", first), filled(cache, third)]
    )
    assert cache.find("problem", reference)
    assert [bool(cache.find("submission", job)) for job in (first, third, second)] == [True, True, False]


@pytest.mark.gpu
def test_a_second_try_runs_the_kept_binaries_and_a_changed_kernel_does_not(graders, monkeypatch):
    grader, found, find = graders("cuda"), [], BinaryCache.find
    cache = grader._stations.all[0].binaries
    first = grader.grade(RIGHT, SMALL)
    wait_until(lambda: cache.is_idle)
    monkeypatch.setattr(cache, "find", lambda *asked: found.append(find(cache, *asked)) or found[-1])
    again = grader.grade("\n\n" + RIGHT.replace("powers", "raised"), SMALL)
    assert (again.passed, all(found), len(found) >= 4) == (True, True, True)
    assert again.performance[0].registers == first.performance[0].registers
    assert grader.grade(edit(RESULT, "powers", RETURN, "return True"), SMALL).verdict == "wrong_answer"
