"""The order in which replay works, which is what keeps an answer away from a running kernel."""

import pytest
import torch

from support.kernels import kernel_source, record
from support.submissions import problem
from warpgrade.problems.folder import CODE_FILES
from warpgrade_sandbox.devices.opening import open_device
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compilation import Compilers
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import Task
from warpgrade_sandbox.protocol.trace import Buffer, Launch, Pointer, TorchStep, Trace, View
from warpgrade_sandbox.replay.examination import Examination
from warpgrade_sandbox.replay.examiner import Examiner
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.runner import Runner


class Replay:
    """Replay's own parts, with a Python function in the place of the student's kernel."""

    def __init__(self, device):
        softmax = problem(cases=["full-block"])
        cases = [softmax.spec.case(case, 0) for case in softmax.spec.cases]
        task = Task(contract=softmax.spec.entry.contract, cases=cases, card=CARDS["h100"], limits=Limits())
        files = {name: softmax.files[name] for name in CODE_FILES}
        self.job = ReplayJob(
            task=task,
            seed=5,
            draws=softmax.spec.replay_draws(),
            rules=[],
            mistakes=[],
            allow_torch=[],
            alternatives=None,
            files=files,
        )
        layout = cases[1].inputs["x"]
        self.views = x, y, _ = [View(buffer=number, **layout.model_dump()) for number in range(3)]
        buffers = dict.fromkeys(range(3), Buffer(nbytes=layout.end_bytes))
        self.trace = Trace(buffers=buffers, steps=(), inputs={"x": x}, outputs={"y": y})
        self.device = open_device(gpu=device == "cuda")
        plan = Plan(self.trace, Kernels(task.card))
        self.runner = Runner(self.device, plan, Limits())
        self.arena = self.runner.arena
        self.examination = Examination(cases[1], plan, is_small=True)
        self.problem = Problem(files, task.contract, self.device, self.device.card(task.card))
        self.x, self.y = self.arena.tensor(x), self.arena.outputs["y"]

    def check(self, kernel, draw=0):
        examiner = Examiner(self.job, self.problem, self.device)
        examiner.run_and_compare(self.examination, self.runner, self.job.draws[draw], kernel)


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
        replay.check(kernel, draw)
    assert len(answers) == 6


def test_a_kernel_that_rewrites_its_input_is_checked_against_the_original(device):
    replay = Replay(device)

    def kernel():
        replay.x.zero_()
        replay.y.fill_(1 / 512)

    with pytest.raises(Fault, match="values are wrong"):
        replay.check(kernel)


@pytest.mark.gpu
@pytest.mark.parametrize("offset", [-1, 33 * 512])
def test_a_write_beside_a_buffer_shows_in_its_guard_band(offset):
    replay = Replay("cuda")
    replay.arena.check_guards()
    replay.y.as_strided((1,), (1,), replay.y.storage_offset() + offset).fill_(0.5)
    with pytest.raises(Fault, match="outside its buffers"):
        replay.arena.check_guards()


@pytest.mark.gpu
def test_a_write_that_the_trace_does_not_show_cannot_slip_the_input_into_a_fill():
    replay = Replay("cuda")
    _, y, spare = replay.views
    card = replay.device.real_card
    code = record(kernel_source("spare", "tl.store(spare, 0.0)"), (1,), torch.zeros(1), card=card).code
    kernels = Kernels(card, Compilers())
    kernels.add(Kernel(id="k", name="k", ir=code.ir, options=code.options))
    steps = (
        Launch(kernel="k", grid=(1, 1, 1), arguments=(Pointer(buffer=2, offset=0),)),
        TorchStep(operation="neg", arguments=(("self", spare),), results=(y,)),
    )
    runner = Runner(
        replay.device, Plan(replay.trace.model_copy(update={"steps": steps}), kernels, []), Limits()
    )
    runner.arena.load({})
    runner.arena.tensor(spare).fill_(1)  # as a stray write would
    runner.run()
    assert runner.arena.outputs["y"][0, 0] == 0
    assert runner.arena.outputs["y"][1:].isnan().all()
