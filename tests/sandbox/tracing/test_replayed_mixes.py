"""Programs of launches and torch steps, traced on some values and replayed on others, against running them."""

import random

import pytest
import torch

from support.kernels import HEADER, gpu
from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.kernels.driver import install_driver
from warpgrade_sandbox.modules import compile_source, execute_module
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.protocol.contract import Contract, EntryName
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import Case, Layout
from warpgrade_sandbox.protocol.torch_operations import CLASS_OF
from warpgrade_sandbox.protocol.trace import Trace
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.reference import Reference
from warpgrade_sandbox.replay.runner import Runner
from warpgrade_sandbox.tracing import forms
from warpgrade_sandbox.tracing.tracer import aside

pytestmark = pytest.mark.internals

SQUARE = Layout(dtype="float32", shape=(8, 8), strides=(8, 1))
KERNELS = """
import torch
import torch.nn.functional as F

@triton.jit(do_not_specialize=["sr", "sc", "tr", "tc"], do_not_specialize_on_alignment=["source", "target"])
def kernel(source, target, sr, sc, tr, tc, scale, ADDS: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, 8)
    values = scale * tl.load(source + row * sr + columns * sc)
    if ADDS:
        tl.atomic_add(target + row * tr + columns * tc, values)
    else:
        tl.store(target + row * tr + columns * tc, values)

def launch(source, target, scale, adds):
    kernel[(len(target),)](source, target, *source.stride(), *target.stride(), scale, adds)
"""
NAMES = ("a", "b", "out", "s", "t", "u")
VIEWS = ("{}", "{}.T", "{}.flip(0)", "{}.contiguous()")
HALVES = ("[:4]", "[4:]", "[::2]", "[1::2]", "[2:6]")
# {p} and {q} are whole tensors with other memory than {t}, and {h} and {k} pick half of the rows.
STATEMENTS = (
    *["launch({p}, {t}, {n}.0, False)", "launch({p}, {t}, {n}.0, True)"] * 3,
    "launch({p}{h}, {t}{k}, 2.0, False)",
    "launch({p}{h}, {t}.T{k}, 1.0, True)",
    "launch({t}, {t}, -1.0, False)",
    "for _ in range({n}): launch({p}, {t}, 1.0, False)",
    "for _ in range({n}): launch({p}, {t}, 1.0, True)",
    "for row in range(8): launch({p}[row:row + 1], {t}[7 - row:8 - row], 1.0, False)",
    "{t}.zero_()",
    "{t}{h}.fill_({n})",
    "{t}[{n}, 1] = -3",
    "{t}[:, {n}] = torch.arange(8, device='cuda')",
    "{t}.copy_({p})",
    "{t}{h} = {p}{k}",
    "{t}.add_({p}, alpha={n})",
    "{t}{h}.mul_(-1)",
    "torch.maximum({p}, {q}, out={t})",
    "{t}.copy_({p}.double().sum({n} % 2, keepdim=True))",
    "{t}[torch.tensor([5, 0, {n}], device='cuda')] = {p}[:3]",
    "{s} = {p} - {q}",
    "{s} = {p}.clone()",
    "{s} = torch.cat([{p}{h}, {q}{k}])",
    "{s} = F.pad({p}[:7, :6], (1, 1, 1, 0), value={n})",
    "{s} = torch.full_like({p}, {n})",
    "{s} = {p}.clamp(-2, 2) @ torch.eye(8, device='cuda').roll({n}, 0)",
    "{s} = torch.tensor([[{n}.0] * 7 + [0.5]] * 8).cuda()",
    "print({p}.abs().max().item() > 0, end='')",
)


@pytest.fixture
def runs_on(device):
    return SIMULATOR if device == "sim" else gpu()


class Direct:
    def __init__(self, device):
        self.device = device

    def check(self, call):
        pass

    def launch(self, call):
        with aside():
            self.device.run([bind(call)])


def mix(seed):
    rng = random.Random(seed)
    lines = ["out.fill_(1)", "s, t, u = a.new_zeros(8, 8), *a.new_ones(2, 8, 8)"]
    for _ in range(rng.randint(2, 14)):
        target = rng.choice((*NAMES, "out", "out"))
        p, q = (rng.choice(VIEWS).format(rng.choice([n for n in NAMES if n != target])) for _ in range(2))
        halves = {"h": rng.choice(HALVES), "k": rng.choice(HALVES)}
        lines.append(
            rng.choice(STATEMENTS).format(
                t=target, s=rng.choice("stu"), p=p, q=q, n=rng.randint(1, 3), **halves
            )
        )
    return lines


class Bench:
    """One import serves many programs, so that the kernel is lowered once."""

    def __init__(self, device):
        self.device, self.card = device, device.card(CARDS["h100"])
        solve = "\ndef solve(a, b, out, body):\n    exec(BODIES[body], globals() | locals())\nBODIES = []\n"
        self.source = HEADER + KERNELS + solve

    def compare(self, bodies):
        """Yields for each body its plan, what replay gives, and what running it gives."""
        source = self.source + f"BODIES += {bodies!r}"
        generator = torch.Generator().manual_seed(1)
        # Small whole numbers, so that no order of additions rounds.
        inputs = {name: torch.randint(-4, 5, (8, 8), generator=generator).float() for name in "ab"}
        install_driver(self.card, Direct(self.device))
        with self.device.as_cuda(self.card, print):
            solve, directly = execute_module(compile_source(source, "direct.py")).solve, []
            for number in range(len(bodies)):
                out = torch.zeros(8, 8, device="cuda")
                solve(*(torch.tensor(v.tolist(), device="cuda") for v in inputs.values()), out, number)
                directly.append(out.cpu())
        reference = Reference(
            source,
            Contract(entries=[EntryName(kind="solve", name="solve")], kernels=["kernel"]),
            self.device,
            self.card,
        )
        for number, expected in enumerate(directly):
            tensors = {"inputs": {"a": SQUARE, "b": SQUARE}, "outputs": {"out": SQUARE}}
            case = Case(name="", shape={}, scalars={"body": number}, timed=False, optional=False, **tensors)
            plan = Plan(Trace.model_validate_json(reference.trace(case).model_dump_json()), reference.kernels)
            runner = Runner(self.device, plan, Limits())
            for _ in range(2):  # the second run takes other ways: `out=`, and an arena that has been used
                runner.arena.load(inputs)
                runner.run()
                yield bodies[number], plan, runner.arena.outputs["out"].cpu(), expected


def test_any_mix_gives_what_running_it_gives(runs_on):
    left_out = 0
    for body, plan, replayed, expected in Bench(runs_on).compare(
        ["\n".join(mix(seed)) for seed in range(300)]
    ):
        assert not plan.refused, body
        assert torch.equal(replayed, expected), body
        left_out += len(plan.launches) < body.count("launch(")
    assert left_out > 100


CALLS = """a.abs().sqrt(); a.abs().add(1).log(); 2 ** a; a ** 2; 1 - a; a / 3; a // 2; a % 3; -a; a.sigmoid()
F.gelu(a, approximate="tanh"); F.silu(a); F.leaky_relu(a, 0.2); torch.where(a > b, a, 0.5); a.masked_fill(b < 0, 7)
a.tril(); (a.int() << 1) | 1; ~(a == b); a.clamp(min=b); torch.lerp(a, b, 0.25); a.half().float(); a.to(torch.float8_e5m2)
a.sum(); a.mean(0); a.amax(1, True); a.max(0).values; a.argmax(1); a.var(1); a.logsumexp(0); a.cumsum(1); a.norm(dim=0)
a.sort(1).values; a.topk(1).values; torch.var_mean(a, 0)[1]; (a > 0).any(0); a.index_add(0, torch.arange(8).cuda(), b)
a @ b; a[None] @ b[None]; a @ b[0]; a.clone().addmm_(a, b); F.linear(a, b, a[0]); torch.einsum("ij,kj->ik", a, b)
a.softmax(1); a.log_softmax(0); F.layer_norm(a, (8,), b[0], b[1]); F.conv2d(a[None], b[None, None, :3, :3], padding=1)
F.max_pool2d(a[None], 3, 1, 1); F.avg_pool2d(a[None], 3, 1, 1); F.cross_entropy(a, b[0].abs().long())
torch.stack([a, b])[1]; a[0].repeat(8, 1); a.gather(1, b.abs().long()); a[b[0].long()]; a.T.reshape(64).view(8, 8)
a.index_select(0, torch.linspace(7, 0, 8).long().cuda()); a * torch.tensor([3, 1, 2, 2]).cuda().bincount().sum()
torch.inference_mode()(lambda: a.T.contiguous().softmax(1))(); torch.autograd.grad((a.requires_grad_() * b).sum(), a)[0]"""


def test_torchs_usual_calls_are_repeated(runs_on):
    bodies = [
        f"out.copy_(({call.strip()}).detach().squeeze())" for call in CALLS.replace("\n", ";").split(";")
    ]
    for body, plan, replayed, expected in Bench(runs_on).compare(bodies):
        assert not plan.refused, body
        assert torch.allclose(replayed, expected, atol=1e-5), body


def test_each_operation_of_the_table_has_a_form_that_changes_nothing():
    def has_one(name):
        overloads = getattr(torch.ops.aten, name).overloads()
        return any(forms.plain_operator(name, overload) for overload in overloads)

    assert [name for name in CLASS_OF.keys() - forms.PRIMITIVES if not has_one(name)] == []
