"""The order in which replay works, which is what keeps an answer away from a running kernel."""

import pytest
import torch

from support.submissions import problem
from warpgrade.problems.folder import CODE_FILES
from warpgrade_sandbox.devices.opening import open_device
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import Task
from warpgrade_sandbox.protocol.trace import Buffer
from warpgrade_sandbox.replay.arena import Arena
from warpgrade_sandbox.replay.attempt import Attempt
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.choices import Choice, Place
from warpgrade_sandbox.replay.problem import Problem


class Replay:
    """Replay's own parts, with a Python function in the place of the student's kernel."""

    def __init__(self, device):
        softmax = problem(cases=["full-block"])
        cases = [softmax.spec.case(case, 0) for case in softmax.spec.cases]
        task = Task(entry="run", kernel="k", cases=cases, card=CARDS["h100"], limits=Limits())
        files = {name: softmax.files[name] for name in CODE_FILES}
        self.job = ReplayJob(
            task=task,
            seed=5,
            draws=softmax.spec.replay_draws(),
            rules=[],
            mistakes=[],
            alternatives=None,
            files=files,
        )
        layout = cases[1].inputs["x"]
        buffers = dict.fromkeys((0, 1), Buffer(nbytes=layout.end_bytes, views=[layout]))
        choice = Choice([], buffers, {"x": Place(0, layout)}, {"y": Place(1, layout)}, frozenset({0}))
        self.device = open_device(gpu=device == "cuda")
        self.arena = Arena(choice, self.device.torch_device, Limits())
        self.attempt = Attempt(cases[1], choice, is_small=True)
        self.variant = ()
        self.problem = Problem(files, task.card)
        self.x, self.y = (
            self.arena.bytes_of(0).view(torch.float32).view(layout.shape),
            self.arena.outputs["y"],
        )

    def trial(self, kernel, draw=0):
        Checker(self.job, self.problem, None, self.device).trial(
            self.attempt, self, self.job.draws[draw], kernel
        )


def test_no_answer_exists_before_the_kernel_has_run_and_none_fits_a_later_input(device):
    replay, answers = Replay(device), []
    expected = replay.problem.expected
    replay.problem.expected = lambda *arguments: answers.append(expected(*arguments)) or answers[-1]

    def kernel():
        right = replay.x.softmax(1)
        assert not any(torch.allclose(answer["y"].float(), right, atol=1e-3) for answer in answers)
        assert replay.y.isnan().all()
        replay.y.copy_(right)

    for draw in (0, 0, 1, 2, 3, 4):
        replay.trial(kernel, draw)
    assert len(answers) == 6


def test_a_kernel_that_rewrites_its_input_is_checked_against_the_original(device):
    replay = Replay(device)

    def kernel():
        replay.x.zero_()
        replay.y.fill_(1 / 512)

    with pytest.raises(Fault, match="values are wrong"):
        replay.trial(kernel)


@pytest.mark.gpu
def test_the_copy_that_is_checked_against_is_not_on_the_gpu_while_the_kernel_runs():
    replay, made = Replay("cuda"), []
    fresh_inputs = replay.problem.fresh_inputs

    def spy(*arguments):
        make = fresh_inputs(*arguments)
        return lambda: made.append(make()) or made[-1]

    def kernel():
        for inputs in made:
            inputs["x"].zero_()
        replay.y.fill_(1 / 512)

    replay.problem.fresh_inputs = spy
    with pytest.raises(Fault, match="values are wrong"):
        replay.trial(kernel)


@pytest.mark.gpu
@pytest.mark.parametrize("offset", [-1, 33 * 512])
def test_a_write_beside_a_buffer_shows_in_its_guard_band(offset):
    replay = Replay("cuda")
    replay.arena.check_guards()
    replay.y.as_strided((1,), (1,), replay.y.storage_offset() + offset).fill_(0.5)
    with pytest.raises(Fault, match="outside its buffers"):
        replay.arena.check_guards()
