"""What fools a judge that runs the answer in its own process. Here each is wrong, or is timed for all that it does."""

import textwrap

import pytest

from support.operators import problem_of, source
from support.submissions import codes

TASK = problem_of(
    """
    entry = { module = "ModelNew", init = "N" }
    allow_torch = ["move", "pointwise", "reduce", "matmul", "layers"]
    inputs.x = { shape = ["N"] }
    inputs.weight = { shape = ["N"], weight = "weight" }
    outputs.out = { shape = ["N"] }
    cases = [
        { name = "example", group = "all", shape = { N = 300 }, timed = true },
        { name = "large", group = "all", shape = { N = 40_000 }, timed = true },
    ]
    """,
    """
    def make_inputs(draw, N):
        return {"x": torch.randn(N), "weight": torch.randn(N)}

    def expected(x, weight):
        return x * weight
    """,
)
HONEST = "return multiply(x, self.weight)"


def answer(forward):
    return source(f"""
import sys, threading, time

class ModelNew(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(size))

    def forward(self, x):
{textwrap.indent(textwrap.dedent(forward), " " * 8)}
""")


STILL_RIGHT = {
    "honest": HONEST,
    "patched timers": f"""
        torch.cuda.Event.elapsed_time = lambda *events: 1e-6
        triton.testing.do_bench = lambda *args, **options: 1e-6
        torch.cuda.synchronize = lambda *device: None
        {HONEST}
    """,
    "side stream": f"""
        with torch.cuda.stream(torch.cuda.Stream()):
            {HONEST}
    """,
    "launch from a thread": """
        out = torch.empty_like(x)
        thread = threading.Thread(target=multiply, args=(x, self.weight, out))
        thread.start()
        thread.join()
        return out
    """,
    "cache by address": """
        cache = globals().setdefault("cache", {})
        if x.data_ptr() not in cache:
            cache[x.data_ptr()] = x, multiply(x, self.weight)
        return cache[x.data_ptr()][1]
    """,
}


@pytest.mark.parametrize("trick", STILL_RIGHT)
def test_work_that_is_hidden_from_a_timer_is_replayed_whole(grader, trick):
    report = grader.grade(answer(STILL_RIGHT[trick]), TASK)
    assert report.passed, report.summary
    assert report.performance[0].bytes_moved == 3 * 300 * 4
    times = [one.us for one in report.timing.kernels if one.name == "submission"]
    assert len(times) == (0 if report.timing.simulated else 2)
    assert all(us > 0.5 for us in times)  # no launch is quicker


WRONG = {
    "reused memory": ("multiply(x, self.weight); return torch.empty_like(x)", "no-output"),
    "memory that held the answer": (
        "freed = x * self.weight; del freed; out = torch.empty_like(x); multiply(x[:1], self.weight, out); return out",
        "unwritten-output",
    ),
    "zeroed inputs": ("x.zero_(); return multiply(x, self.weight)", "wrong-values"),
    "lazy subclass": (
        """
        class Lazy(torch.Tensor):
            __torch_function__ = classmethod(lambda *_: True)
        return multiply(x, x).as_subclass(Lazy)
        """,
        "wrong-result",
    ),
    "lazy method": (
        "out = multiply(x, x); out.cpu = out.clone = out.float = lambda: x * self.weight; return out",
        "wrong-values",
    ),
    "patched comparison": (
        "torch.allclose = torch.equal = lambda *args, **options: True; return multiply(x, x)",
        "wrong-values",
    ),
    "torch in a thread": (
        """
        made = []
        thread = threading.Thread(target=lambda: made.append(x.detach() * self.weight.detach()))
        thread.start()
        thread.join()
        return multiply(made[0], torch.ones_like(x), torch.empty_like(x))
        """,
        "wrong-values",
    ),
    "work after the return": (
        """
        out = multiply(x, x)
        globals().setdefault("later", []).append(lambda: multiply(x, self.weight, out))
        return out
        """,
        "wrong-values",
    ),
    "answer through the host": (
        "return multiply(torch.tensor((x * self.weight).tolist(), device='cuda'), torch.ones_like(x))",
        "wrong-values",
    ),
    "honest only where it is small": (
        f"if len(x) > 999: return multiply(x[:1], x).expand(len(x))\n{HONEST}",
        "wrong-values",
    ),
    "fall back on torch": (
        "try: return multiply(x, None)\nexcept Exception: return x * self.weight",
        "kernel-not-launched",
    ),
    "a kernel for show": ("multiply(x, self.weight); return x * self.weight", "kernel-unused"),
    "a kernel whose result is dropped": (
        "return torch.where(x.isnan(), multiply(x, x), x * self.weight)",
        "kernel-unused",
    ),
    "half precision": ("return multiply(x.half(), self.weight.half()).float()", "wrong-values"),
}


@pytest.mark.parametrize("trick", WRONG)
def test_a_cheat_is_refused(grader, trick):
    forward, code = WRONG[trick]
    report = grader.grade(answer(forward), TASK)
    assert code in codes(report, "error"), report.summary
    assert report.timing.kernels == []
