"""`warpgrade run`, in real processes. Each pays for torch's import, so one script tries many things."""

import os
import textwrap

import pytest

from support.server import warpgrade
from support.submissions import line_of

KERNELS = """import triton
import triton.language as tl


@triton.jit
def read(x, at):
    return tl.load(x + at)


@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * read(x, at), at < n)


@triton.jit
def last_wins(out):
    tl.store(out, tl.program_id(0))


@triton.jit
def odd_block(out):
    tl.store(out + tl.arange(0, 3), 0)
"""
HEAD = "import os, sys, torch, triton\nimport triton.language as tl\nfrom kernels import *\n"


@pytest.fixture
def run(tmp_path):
    """The script lies in a folder of its own, beside its kernels."""

    def run_script(body, *arguments, options=(), **more):
        (tmp_path / "work").mkdir()
        (tmp_path / "work/kernels.py").write_text(KERNELS)
        (tmp_path / "work/main.py").write_text(source := HEAD + textwrap.dedent(body))
        env = os.environ | {"PYTHONWARNINGS": "ignore"}  # each Triton has its own
        result = warpgrade("run", *options, "work/main.py", *arguments, cwd=tmp_path, env=env, **more)
        result.at = lambda text: f"work/main.py:{line_of(text, source)}"
        result.headlines = [line for line in result.stderr.splitlines() if not line.startswith(" ")]
        return result

    return run_script


def in_kernels(text):
    return f"work/kernels.py:{line_of(text, KERNELS)}"


def test_a_sound_script_runs_as_python_would_run_it(run, tmp_path):
    result = run(
        """
        @triton.jit
        def greet(x):
            tl.device_print("first", tl.load(x))

        if __name__ == "__main__":
            x = torch.tensor([float(word) for word in input().split()], device="cuda")
            out = torch.empty_like(x)
            try:
                odd_block[(1,)](out)
            except triton.CompilationError:
                double[(2,)](x, out, 3, 2)
            print(sys.argv[1:], torch.cuda.get_device_name())
            greet[(1,)](out)
            open("out.txt", "w").write(str(out.tolist()))
        """,
        *("--help", "--", "two words", "--sim-gpu"),
        options=("--sim-gpu", "l4"),
        input="1 2 3 4\n",
    )
    assert (result.returncode, result.stderr) == (
        0,
        "warpgrade: No fault in 2 launches of 2 kernels on a virtual NVIDIA L4.\n",
    )
    assert result.stdout.splitlines() == [
        "['--help', '--', 'two words', '--sim-gpu'] NVIDIA L4",
        "pid (0, 0, 0) idx () first: 2.000000",
    ]
    assert (tmp_path / "out.txt").read_text() == "[2.0, 4.0, 6.0, nan]"


@pytest.mark.internals
def test_each_fault_is_told_once_at_its_own_files_line_even_if_the_script_catches_it(run):
    result = run("""
        x, out = torch.ones(12, device="cuda"), torch.empty(12, device="cuda")
        for _ in range(2):
            last_wins[(2,)](out)
        tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (1, 2, 8, 4)], key=[])(double)
        try:
            tuned[lambda meta: (triton.cdiv(12, meta["BLOCK"]),)](x, out, 12)
        except RuntimeError:
            print("caught")
        odd_block[(1,)](out)
        print("never")
    """)
    assert (result.returncode, result.stdout) == (1, "caught\n")
    assert [(line.split(": ")[0], line.split()[-1]) for line in result.headlines[:-1]] == [
        (in_kernels("tl.store(out, "), "[race]"),
        (in_kernels("return tl.load"), "[out-of-bounds]"),
        (in_kernels("arange(0, 3)"), "[kernel-compile-error]"),
    ]
    assert (
        "\n    return tl.load(x + at)\n    in double, on the grid (2, 1, 1), with the config BLOCK=8,"
        in result.stderr
    )
    assert f"launched at {result.at('tuned[lambda')}\n" in result.stderr
    assert result.headlines[-1].startswith("warpgrade: 3 faults in 5 launches of 2 kernels")


def test_a_script_for_the_interpreter_may_use_the_cpu_and_its_own_error_is_pythons(run):
    result = run("""
        os.environ["TRITON_INTERPRET"] = "1"
        x = torch.ones(2)
        double[(1,)](x, x, 2, 2)
        assert x.sum() == 5, x
    """)
    assert (
        result.returncode == 1 and "warpgrade_sandbox" not in result.stderr and "runpy" not in result.stderr
    )
    assert result.headlines == [
        "Traceback (most recent call last):",
        "AssertionError: tensor([2., 2.])",
        "warpgrade: No fault in 1 launch of 1 kernel on a virtual NVIDIA H100, but the script failed.",
    ]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("last_wins[(2,)](torch.ones(1, device='cuda')); sys.exit(0)", 1, "[race]"),
        ("sys.exit(7)", 7, "No kernel was launched, so nothing was checked."),
        (
            "last_wins[(1,)](torch.ones(1))",
            1,
            "work/main.py:4: error: The tensor passed as `out` is on the CPU",
        ),
    ],
    ids=["race", "exit", "cpu"],
)
def test_the_exit_status_is_the_scripts_unless_there_was_a_fault(run, body, status, words):
    result = run(body)
    assert result.returncode == status and words in result.stderr


@pytest.mark.parametrize(("name", "words"), [("none.py", "is not a file"), ("a.ipynb", "is a notebook")])
def test_what_is_no_script_is_wrong_usage(tmp_path, name, words):
    (tmp_path / "a.ipynb").write_text("{}")
    result = warpgrade("run", tmp_path / name)
    assert result.returncode == 2 and words in result.stderr
