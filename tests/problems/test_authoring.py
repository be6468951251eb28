import ast
import builtins
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from support.authoring import (
    BARE,
    CODE,
    NEW,
    REFERENCE,
    RIGHT,
    STARTER,
    TOML,
    WRONG,
    assert_faults,
    changed,
    check,
)
from support.submissions import line_of
from warpgrade.authoring import check as checking
from warpgrade.authoring.check import check_problem
from warpgrade.authoring.findings import CheckReport, MutantResult, SolutionResult, error
from warpgrade.authoring.loops import Unbounded
from warpgrade.authoring.mutants import mutants_of
from warpgrade.authoring.spec_faults import read_spec
from warpgrade.authoring.template import new_problem_files
from warpgrade.authoring.toml_lines import KeyLines
from warpgrade.cli.problem import app
from warpgrade.cli.render_check import print_check
from warpgrade.errors import NotFoundError, UsageError
from warpgrade.grading.grader import Grader
from warpgrade.problems.archive import write_folder
from warpgrade.problems.folder import bundled_slugs, find_problem, read_folder


@pytest.mark.slow
def test_a_new_problem_passes_with_no_warning_and_is_never_parsed_here(grader, monkeypatch):
    def watched(function):
        return lambda source, *args, **kwargs: (parsed.append(source), function(source, *args, **kwargs))[1]

    parsed, progress = [], []
    monkeypatch.setattr(builtins, "compile", watched(compile))
    monkeypatch.setattr(ast, "parse", watched(ast.parse))
    report = check_problem("mine", NEW, grader, on_progress=progress.append)
    assert (report.passed, report.faults) == (True, [])
    assert report.solutions == [
        SolutionResult(file=RIGHT, expected="accepted", actual="accepted"),
        SolutionResult(file=WRONG, expected="wrong_answer", actual="wrong_answer", code="not-squared"),
    ]
    assert [mutant.caught for mutant in report.mutants] == [True] * 12
    assert f"Grading {WRONG}" in progress
    assert not any("guess, truth" in str(source) for source in parsed)


@pytest.mark.slow
@pytest.mark.internals
def test_the_tutorials_problem_passes_in_under_60_lines(grader, tmp_path):
    page = (Path(__file__).parents[2] / "docs/authoring.md").read_text()
    written = dict(re.findall(r"Replace `([\w.]+)`.*?```\w+\n(.*?)```", page, re.DOTALL))
    write_folder(new_problem_files("row-length") | written, tmp_path / "row-length")
    (commands,) = re.findall(r"```sh\n(cd row-length.*?)```", page, re.DOTALL)
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True)
    report = check_problem("row-length", read_folder(tmp_path / "row-length"), grader, mutate=False)
    assert [solution.code for solution in report.solutions] == [None, "no-root"]
    left_to_the_reader = [("warning", f"{name}.md") for name in ("background", "statement", "walkthrough")]
    assert [(fault.severity, fault.file) for fault in report.faults] == left_to_the_reader
    assert (written["problem.toml"] + written["problem.py"] + commands).count("\n") < 60


@pytest.mark.parametrize(
    ("old", "new", "on_line", "words"),
    [
        ("rtol = 1e-5", "rtol = ", "rtol =", "not valid TOML"),
        ('"Mine"', "\u201cMine\u201d", "title", "curly quote"),
        ('store."\n', 'store."\nlast = [\n', "last =", "not valid TOML"),
        ("title =", "titel =", "titel", "titel is an unknown key. Did you mean title?"),
        ("timed =", "timd =", "timd", "cases[0].timd is an unknown key. Did you mean timed?"),
        ("plain = { ", "plain = { size = 2, ", "plain =", "The keys here are description, code"),
        ("[groups]", "[limits]\nseconds = 1\n[groups]", "seconds", "limits.seconds is an unknown key"),
        ("atol = 1e-8\n", "", "[tolerance]", "tolerance.atol is missing"),
        ("atol = 1e-8", "atol = 0", "atol", "tolerance.atol: should be greater than 0"),
        ('"solve"', '"main"', '"main"', "entry.function: should be 'run' or 'solve'"),
        ("N = 5 }", "N = -5 }", "N = -5", "cases[1].shape.N: should be greater than 0, or should be a list"),
        ("not-squared]", "Not_Squared]", "Not_Squared", "its name should match"),
        ('"short"\ngroup = "sizes"', '"short"\ngroup = "size"', '"size"', "unknown group 'size'"),
        ("[5000, 100_000]", "[9, 2]", "[9, 2]", "empty range"),
        ("N = 5 }", "M = 5 }", "M = 5", "other dimensions"),
        ('out = { shape = ["N"]', 'out = { shape = ["K"]', '"K"', "'out' uses 'K'"),
        ('name = "random"', 'name = "short" ', '"short" ', "Two cases"),
        ("N = 5 }", "N = 5 }\nstrides.out = [1, 1]", "strides", "one stride for each"),
        ("N = 5 }", 'N = 5 }\nstrides.out = ["2*K"]', "strides", "'out' uses 'K'"),
        ('["fill"]', '["fill", "moves"]', "allow_torch", "did you mean 'move'?"),
        (
            "format = 1",
            'format = 1\nlater_calls = "always"',
            "later_calls",
            "should be 'advice' or 'required'",
        ),
        ("timed = true", "optional = true", "[[cases]]", "cannot be optional"),
        ("N = 5 }", "N = 99_000_000_000_000_000_000 }", "N = 99", "fit on no GPU"),
        ("[groups]", "[limits]\nreplay_seconds = inf\n[groups]", "replay_seconds", "at most 600"),
        ("format = 1", "a." * 20_000 + "a = 1", "a.a", "dots"),
        ("format = 1", "a = " + "[" * 5000, "a = [[", "nested too deeply"),
        ("format = 1", "a = " + "9" * 5000, None, "not valid TOML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_in_the_toml_has_its_line(old, new, on_line, words):
    files = changed(TOML, old, new)
    assert_faults(read_spec(files[TOML]).faults, files, ("error", TOML, on_line, words))


def test_an_unknown_key_hides_no_other_fault():
    files = changed(
        TOML, "title", "titel", "[5000, 100_000]", "[9, 2]", 'group = "example"', 'group = "first"'
    )
    wanted = [("titel", "unknown key"), ("[9, 2]", "empty range"), ('"first"', "unknown group")]
    assert_faults(read_spec(files[TOML]).faults, files, *(("error", TOML, *fault) for fault in wanted))


def test_key_lines_through_strings_comments_and_nesting():
    text = '''a = """
[not.a.table] # \\""" b = 1
""" # c = [
"d.e".'f' = 1979-05-27 07:32:00.5
g = [ # ]
  { h = 1.5, i = "}" },

  [1, '#'],
]
[[j]]
[[j]]
k = -inf
[[j.l]]
[j.m]
n = \'\'\'
\'\'\'\'
o = 1'''
    assert tomllib.loads(text)["j"][1]["m"]["o"] == 1
    lines = KeyLines(text)
    wanted = {("a",): 1, ("not",): None, ("b",): None, ("c",): None, ("d.e", "f"): 4, ("g", 0, "i"): 6}
    wanted |= {
        ("g", 1, 1): 8,
        ("j", 0, "k"): 10,
        ("j", 1, "k"): 12,
        ("j", 1, "l", 0): 13,
        ("j", 1, "m", "o"): 17,
    }
    assert {key: lines.line(key) for key in wanted} == wanted


JUNK = [
    "",
    "0",
    "-1",
    "nan",
    "true",
    '"a; b"',
    '""',
    "[]",
    "[[]]",
    "{}",
    "{ a = 1 }",
    "[1, 2, 3]",
    "2020-01-01",
]


@given(st.data())
def test_no_value_in_the_toml_raises_or_loses_its_line(data):
    lines = NEW[TOML].split("\n")
    place = data.draw(st.sampled_from([place for place, line in enumerate(lines) if " = " in line]))
    parts = lines[place].split(" = ")
    kept = " = ".join(parts[: data.draw(st.integers(1, len(parts) - 1))])
    lines[place] = f"{kept} = {data.draw(st.sampled_from(JUNK))}" + " }" * (kept.count("{") - kept.count("}"))
    reading = read_spec("\n".join(lines))
    assert reading.spec or reading.faults
    assert all(fault.line for fault in reading.faults)


def test_missing_and_misfiled_files_and_errors_on_import_come_at_once(sim):
    files = {
        **changed(TOML, "rtol = 1e-5", 'rtol = "small"'),
        **changed(CODE, "import torch", "import torch\nimport no_such_module"),
        **changed(REFERENCE, "def solve(guess, truth, out):", "def solve(guess, truth, out)"),
        "Statement.md": "# Mine",
        "solutions/wrong/a.py": "",
        "solutions/grader_error/a.py": "",
        "solutions/a.py": "",
    }
    check(
        sim,
        files,
        ("error", TOML, "rtol", "should be a number"),
        ("error", CODE, "no_such_module", "ModuleNotFoundError"),
        ("error", REFERENCE, "def solve", "SyntaxError: expected ':'"),
        ("error", STARTER, None, "missing"),
        ("error", "statement.md", None, "rename Statement.md"),
        ("error", "solutions/wrong/a.py", None, "'wrong' is not a verdict"),
        ("error", "solutions/grader_error/a.py", None, "not a verdict"),
        ("error", "solutions/a.py", None, "no folder"),
        ("error", "solutions/accepted", None, "no accepted solution"),
        ("warning", "background.md", None, "missing"),
        ("warning", "walkthrough.md", None, "missing"),
    )


@pytest.mark.parametrize(
    ("old", "new", "on_line", "words"),
    [
        (
            "0.01 * torch.randn(N)",
            "torch.wrong(N)",
            "torch.wrong",
            "'close' at N=3000 failed with AttributeError",
        ),
        ("** 2", "[1:]", "def expected", "problem.toml declares"),
        ("def expected(guess, truth)", "def expected(a, b)", "def expected", "TypeError"),
        ('{"guess": guess, "truth": truth}', "guess, truth", "def make", "tuple. It must return a tensor"),
        ("return (guess", "(guess", "def expected", "NoneType. It must return a tensor"),
        ("def expected", "def wanted", None, "no function expected"),
        (
            "    truth =",
            "    assert N > 5, 'short'\n    truth =",
            "assert",
            "N=5 failed with AssertionError: short",
        ),
        (
            "truth = torch.randn(N)",
            "truth = torch.randn(N) + __import__('random').random()",
            "def make",
            "again",
        ),
        ("import torch", "raise SystemExit(0)", "raise", "SystemExit"),
        (
            "    return (g",
            "    __import__('os')._exit(0)\n    return (g",
            None,
            "expected() for the draw 'plain'",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_in_problem_py_has_its_line_and_message(sim, old, new, on_line, words):
    check(sim, NEW | changed(CODE, old, new), ("error", CODE, on_line, words))


def test_code_that_never_returns_is_named(sim):
    files = NEW | changed(CODE, "    truth =", "    while True: pass\n    truth =")
    files[TOML] += "[limits]\nreplay_seconds = 1.5\n"
    del files[REFERENCE]
    check(
        sim,
        files,
        ("error", CODE, None, "make_inputs() for the draw 'plain' at N=3000 took longer than 1.5 s"),
    )


def test_rules_and_mistakes_that_are_missing_broken_or_unused(sim):
    files = BARE | {name: NEW[name] for name in (REFERENCE, RIGHT)}
    for code in ("absent", "broken", "fussy", "terse"):
        files[TOML] += f'[rules.{code}]\nlevel = "advice"\nhint = ""\n'
    files[TOML] += '[mistakes.lost]\nmessage = ""\nhint = ""\n[draws.far]\ndescription = ""\n'
    files |= changed(CODE, "yield guess - truth", "yield guess - truht")
    files[CODE] += "def rule_broken(kernel):\n    return kernel.blocks\n"
    files[CODE] += "def rule_fussy(kernel):\n    assert kernel.block == 1024, 'odd block'\n"
    files[CODE] += "def rule_terse(kernel):\n    return 'slow'\n"
    files[TOML] += '[mistakes.returns]\nmessage = ""\nhint = ""\n'
    files[CODE] += "def mistake_returns(kernel, guess, truth):\n    return guess\n"
    files[CODE] += "def rule_stray(kernel):\n    pass\n"
    files[RIGHT] = files[RIGHT].replace("1024", "512")
    check(
        sim,
        files,
        ("error", TOML, "[rules.absent]", "no function rule_absent"),
        ("error", TOML, "[mistakes.lost]", "no function mistake_lost"),
        ("error", CODE, "truht", "NameError"),
        ("error", CODE, "kernel.blocks", "AttributeError"),
        ("error", CODE, "odd block", "rule_fussy() failed with AssertionError: odd block"),
        ("error", CODE, "rule_terse", "must return None or (message, line)"),
        ("error", CODE, "mistake_returns", "must yield"),
        ("warning", CODE, "rule_stray", "no [rules.stray]"),
        ("warning", TOML, "[draws.far]", "'plain' and 'far' alike"),
    )


def test_a_mistake_that_passes_the_example_unless_the_author_knows(sim):
    files = BARE | {name: NEW[name] for name in (REFERENCE, RIGHT)}
    for code, known in (("late", ""), ("known", "beyond_example = true\n")):
        files[TOML] += f'[mistakes.{code}]\nmessage = ""\nhint = ""\n{known}'
        files[CODE] += f"def mistake_{code}(kernel, guess, truth):\n"
        files[CODE] += "    yield (guess - truth) ** 2 * (torch.arange(len(guess)) < 4096)\n"
    check(sim, files, ("warning", TOML, "[mistakes.late]", "'late' passes the example"))


def test_wrong_verdicts_a_passing_starter_and_a_wrong_reference(sim):
    unmasked = changed(REFERENCE, "difference, mask=inside", "difference")
    files = NEW | unmasked | {STARTER: NEW[RIGHT], WRONG: NEW[RIGHT], RIGHT: unmasked[REFERENCE]}
    report = check(
        sim,
        files,
        ("error", REFERENCE, "tl.store", "the reference gets out_of_bounds"),
        ("error", RIGHT, "tl.store", "filed under accepted, and its verdict is out_of_bounds"),
        ("error", WRONG, None, "its verdict is accepted"),
        ("error", STARTER, None, "accepted as it stands"),
        mutate=True,
    )
    assert (report.passed, report.mutants) == (False, [])


@pytest.mark.parametrize(
    ("change", "junk"),
    [
        (changed(TOML, "rtol = 1e-5", "rtol = 1.0"), ["that is all zeros"]),
        (
            changed(TOML, "atol = 1e-8", "atol = 1000"),
            ["all zeros", "a copy of `guess`", "a copy of `truth`"],
        ),
        (changed(CODE, "(guess - truth) ** 2", "(-1 - guess**2).sqrt()"), ["that is untouched"]),
        (changed(CODE, "(guess - truth) ** 2", "guess * (1 + 1e-7)"), ["`guess` left untouched"]),
        (changed(CODE, "(guess - truth) ** 2", "guess"), []),
    ],
)
def test_a_tolerance_that_lets_junk_through(sim, change, junk):
    check(sim, BARE | change, *(("error", TOML, "[tolerance]", words) for words in junk))


def test_zeros_are_the_answer_where_terms_cancel_to_rounding(sim):
    cancels = "(guess - truth) ** 2 if len(guess) != 5 else (guess / 3 + truth) - truth - guess / 3"
    check(sim, BARE | changed(CODE, "(guess - truth) ** 2", cancels))


def test_a_tolerance_that_the_reference_barely_meets(sim):
    off = changed(REFERENCE, "difference * difference", "difference * difference * 1.000007")
    check(sim, BARE | off, ("error", TOML, "[tolerance]", "less than 2× to spare"))


def test_a_mutant_that_no_case_catches_is_a_warning(sim, monkeypatch):
    def two(source, entries):
        return (
            m for m in mutants_of(source, entries) if m.change.startswith(("triton.cdiv", "guess - truth"))
        )

    monkeypatch.setattr(checking, "mutants_of", two)
    whole_blocks = changed(
        TOML, "3000", "2048", "N = 5 }", "N = 1024 }", "[5000, 100_000]", "4096", "100_000", "8192"
    )
    files = BARE | whole_blocks | {name: NEW[name] for name in (REFERENCE, RIGHT, STARTER)}
    report = check(sim, files, ("warning", REFERENCE, "triton.cdiv", "No case catches"), mutate=True)
    assert report.passed
    assert [(mutant.change, mutant.caught) for mutant in report.mutants] == [
        ("guess - truth → guess + truth", True),
        ("triton.cdiv(length, 1024) → max(1, length // 1024)", False),
    ]


def test_requires_gpu_on_the_simulator(sim):
    files = NEW | changed(TOML, "format = 1", "format = 1\nrequires_gpu = true")
    assert check(sim, files, ("error", TOML, "requires_gpu", "NVIDIA GPU")).solutions == []


def test_files_that_cannot_be_taken_give_a_report_in_strict_json(sim):
    report = check_problem("\ud800", NEW | {"a\0.py": ""}, sim)
    assert json.loads(report.model_dump_json())["faults"][0]["file"] == "a\ufffd.py"
    assert CheckReport.model_validate_json(report.model_dump_json()) == report
    assert not report.passed


LOOPING = """
@triton.jit
def inner(ptr, start, stop, step, gain):
    total = 0.0
    for at in range(start, stop + 1, step):
        total += gain * tl.load(ptr + at)
    return total

@triton.jit
def half(size):
    return size - size // 2

@triton.jit
def kernel(ptr, out, size, jump, gain):
    wide = size > jump
    if wide:
        step = jump + 1
    else:
        step = half(size)
    tl.store(out, inner(ptr, 0, size * 2, gain=gain - 3, step=step))

@triton.jit
def unused(ptr):
    tl.store(ptr + 9, 0)

def solve(x, out):
    jump = triton.cdiv(len(x), 7)
    kernel[(triton.cdiv(len(x), 8),)](x, out, len(x), jump, 2.0)
"""


def test_no_mutant_touches_what_decides_a_loops_length():
    assert {mutant.change for mutant in mutants_of(LOOPING)} == {
        "total += gain → total = gain",
        "gain * tl.load(ptr + at) → gain + tl.load(ptr + at)",
        "gain * tl.load(ptr + at) → tl.load(ptr + at)",
        "ptr + at → ptr - at",
        "gain - 3 → gain + 3",
        "triton.cdiv(len(x), 8) → max(1, (len(x)) // 8)",
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [("for at in range(start, stop + 1, step)", "while total < 1"), ("jump + 1", "tl.load(ptr)")],
)
def test_a_loop_that_depends_on_data_gets_no_mutants(old, new):
    with pytest.raises(Unbounded) as refusal:
        mutants_of(source := LOOPING.replace(old, new))
    assert refusal.value.line == line_of(new, source)


@pytest.mark.parametrize("slug", bundled_slugs())
def test_mutants_are_python_and_differ_on_the_line_they_name(slug):
    rung, least = find_problem(slug), 4 if slug == "fahrenheit" else 8  # whose kernel has three lines
    source = rung.files[REFERENCE]
    mutants = list(mutants_of(source, ["solve", *rung.spec.entry.names]))
    assert len({mutant.source for mutant in mutants}) >= least
    for mutant in mutants:
        ast.parse(mutant.source)
        pairs = enumerate(zip(source.split("\n"), mutant.source.split("\n"), strict=False), 1)
        assert next(number for number, (old, new) in pairs if old != new) == mutant.line


def test_new_never_overwrites_and_says_that_bundled_answers_are_public(tmp_path):
    def new(name, *flags):
        return CliRunner().invoke(app, ["new", str(tmp_path / name), *flags])

    assert new("mine").exit_code == 0
    assert read_folder(tmp_path / "mine") == NEW
    assert isinstance(new("mine", "--from", "softmax").exception, UsageError)
    assert read_folder(tmp_path / "mine") == NEW
    assert isinstance(new("other", "--from", "../softmax").exception, NotFoundError)
    assert "anyone can read" in new("my-softmax", "--from", "softmax").stdout
    assert "Rename the folder" in new('My "Best"').stdout
    assert find_problem(tmp_path / 'My "Best"').spec.title == "My best"

    variant = find_problem(tmp_path / "my-softmax")
    assert (variant.spec.title, variant.spec.cases) == ("My softmax", find_problem("softmax").spec.cases)
    (fault,) = (f for f in checking.faults_of_contents(variant.slug, variant.files) if f.file == REFERENCE)
    assert "bundled softmax, which anyone can read" in fault.message


def test_the_check_commands_exit_status_and_json(tmp_path, sim, monkeypatch):
    def run(*flags):
        return CliRunner().invoke(app, ["check", str(tmp_path / "mine"), "--no-mutants", *flags])

    # The warm grader, left open.
    monkeypatch.setattr(Grader, "__enter__", lambda grader: sim)
    write_folder({name: text for name, text in NEW.items() if name != WRONG}, tmp_path / "mine")
    result = run("--json", "--device", "sim")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["device"], report["mutants"]) == (0, True, "sim", [])
    (tmp_path / "mine/statement.md").write_bytes("# Mine\nGröße".encode("cp1252"))
    result = run("--device", "sim")
    assert result.exit_code == 1
    assert "statement.md:2: error: " in result.stdout


def test_the_authors_text_stays_text(capsys):
    text = "\x1b[2J[bold]x[/nope]"
    print_check(
        CheckReport(
            slug=text,
            device="sim",
            faults=[error(text, f"{text}\nPASSED", 3)],
            solutions=[SolutionResult(file=text, expected="accepted", actual=text, code=text)],
            mutants=[MutantResult(line=1, change=text, caught=False)],
        )
    )
    output = capsys.readouterr().out
    assert output.count("\\x1b[2J[bold]x[/nope]") == 7
    assert "\x1b" not in output
    assert "\nPASSED" not in output
