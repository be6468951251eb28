import dataclasses
import importlib.metadata
import importlib.util
import io
import json
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

from support.several_files import in_two_files
from support.submissions import PARTLY_RIGHT_ADD, RIGHT_ADD, at_import
from warpgrade.cli.export import app
from warpgrade.errors import UsageError
from warpgrade.gradescope import needs, results
from warpgrade.gradescope.autograder import Autograder
from warpgrade.gradescope.bundle import autograder_zip, requirements
from warpgrade.gradescope.config import Config
from warpgrade.gradescope.submission import choose_files
from warpgrade.problems.folder import Problem, find_problem
from warpgrade.report import Finding, Verdict

ADD = find_problem("vector-add")
CONFIG = Config(slug="vector-add", points=20, credit="groups", sim_gpu="h100")

WITHOUT_LANDLOCK = """
import ctypes, errno, os, sys
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(library.seccomp_init(0x7FFF0000))
call = library.seccomp_syscall_resolve_name(b"landlock_create_ruleset")
library.seccomp_rule_add(context, 0x50000 | errno.ENOSYS, call, 0)
assert library.seccomp_load(context) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def unpack(data, root):
    """Lays the folder out as Gradescope does."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member, root / "source"), member.external_attr >> 16 & 0o777)
    shutil.copy(root / "source/run_autograder", root)
    (root / "results").mkdir()
    return root


def submit(root, files):
    shutil.rmtree(root / "submission", ignore_errors=True)
    (root / "submission").mkdir()
    for name, text in files.items():
        (root / "submission" / name).parent.mkdir(exist_ok=True)
        (root / "submission" / name).write_text(text)
    return root / "submission"


def results_in(root):
    return json.loads((root / "results/results.json").read_text(), parse_constant=pytest.fail)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def can_run(python, **options):
    check = f"import sys; assert sys.version_info[:2] == {sys.version_info[:2]}; open({pytest.__file__!r})"
    try:
        return subprocess.run([python, "-c", check], capture_output=True, **options).returncode == 0
    except OSError:
        return False


def python_for_any_user():
    pythons = (os.path.realpath(sys.executable), "/usr/bin/python3")
    return next((python for python in pythons if os.geteuid() == 0 and can_run(python, user=65_534)), None)


@pytest.fixture(scope="module")
def installed():
    """After setup.sh, on a system whose Pythons are too old. Stand-ins lend it a Python and our packages."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        arguments = ["vector-add", "--out", f"{folder}/a.zip", "--points", "20", "--credit", "groups"]
        assert re.search(r"at least [\d.]+ GB of memory", CliRunner().invoke(app, arguments).output)
        root = unpack((folder / "a.zip").read_bytes(), folder / "autograder")
        for python in ("python3", "python3.11", "python3.12", "python3.13"):
            script(folder / "bin" / python, "exit 1")
        lend = f"""
            set -e; test "$1" = venv; for venv; do :; done
            {python_for_any_user() or sys.executable} -m venv --without-pip "$venv"
            echo {site.getsitepackages()[0]} > "$(echo "$venv"/lib/python*/site-packages)/borrowed.pth"
        """
        script(folder / "bin/uv", lend)
        environment = {
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "AUTOGRADER_ROOT": str(root),
            "PIP_NO_INDEX": "1",
        }
        setup = subprocess.run(
            ["bash", "setup.sh"], cwd=root / "source", env=environment, capture_output=True
        )
        assert setup.returncode == 0, setup.stderr.decode()
        assert b": accepted" in setup.stdout
        yield root


def run_autograder(root, source, *before):
    submit(root, {"add.py": source})
    environment = {"PATH": "/usr/bin:/bin", "AUTOGRADER_ROOT": str(root)}
    subprocess.run([*before, root / "run_autograder"], cwd=root, env=environment, check=True)
    return results_in(root)


def trespasser(root):
    """A wrong kernel that tries the results, the answers and the grader's code, and prints what it reached."""
    packages = next(root.glob("warpgrade/venv/lib/python*/site-packages"))
    targets = [
        (f"{root}/results/results.json", "a"),
        (f"{root}/results/new.json", "w"),
        (f"{root}/source/problem/vector-add/problem.py", "r"),
        (f"{packages}/warpgrade/scoring.py", "a"),
    ]
    code = f"""
        import warpgrade_sandbox
        reached = []
        for path, mode in {targets}:
            try:
                reached.append(open(path, mode).name)
            except PermissionError:
                pass
        print("<b>reached", reached, warpgrade_sandbox.__file__.startswith({str(packages)!r}))
    """
    return at_import(code, PARTLY_RIGHT_ADD)


@pytest.mark.slow
def test_the_zip_runs_as_the_specification_says(installed):
    found = run_autograder(installed, trespasser(installed))
    assert (found["score"], found["output_format"], found["extra_data"]["sandbox"]) == (15, "text", "local")
    assert [(test["name"], test["status"], test["score"], test["max_score"]) for test in found["tests"]] == [
        ("example", "passed", 5, 5),
        ("sizes", "passed", 10, 10),
        ("scaled", "failed", 0, 5),
    ]
    assert "leaves alpha out" in found["output"]
    assert "<b>reached [] True" in found["output"]


@pytest.mark.slow
def test_without_landlock_a_submission_still_reaches_neither_results_nor_answers(installed):
    if not python_for_any_user():
        pytest.skip("needs root, and a Python that other users can run")
    found = run_autograder(installed, trespasser(installed), sys.executable, "-c", WITHOUT_LANDLOCK)
    assert (found["score"], found["extra_data"]["sandbox"]) == (15, "separate-users")
    assert "<b>reached [] True" in found["output"]


def test_the_requirements_cover_what_the_autograder_imports():
    program = """
import sys
before = set(sys.modules)
import warpgrade.cli.export, warpgrade.cli.render, warpgrade.gradescope.autograder, warpgrade.isolation.containers
print(*(name for name in set(sys.modules) - before if name.startswith("warpgrade.")))
"""
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    sources = (Path(importlib.util.find_spec(name).origin).read_text() for name in modules.stdout.split())
    imported = set(
        re.findall(r"^ *(?:import|from) (\w+)(?=[\w.]*(?: import | as |$))", "".join(sources), re.MULTILINE)
    )
    imported -= {*sys.stdlib_module_names, "warpgrade", "warpgrade_sandbox"}
    assert "pydantic" in imported
    direct = {Requirement(line).name for line in requirements()}
    brought = (Requirement(line) for name in direct for line in importlib.metadata.requires(name) or ())
    covered = set(map(canonicalize_name, direct | {need.name for need in brought if not need.marker}))
    owners = importlib.metadata.packages_distributions()
    assert [name for name in imported if not covered & set(map(canonicalize_name, owners[name]))] == []


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({"lab/add.py": RIGHT_ADD, "notes.md": RIGHT_ADD}, "lab/add.py"),
        ({"add.py": RIGHT_ADD, "a.py": "#" * 200_000, "b.py": "#" * 200_000}, "add.py"),
        ({"add.py": "", "report.pdf": "%PDF", "__MACOSX/._add.py": RIGHT_ADD}, "add.py"),
        ({"add.py.txt": RIGHT_ADD, "report.pdf": "%PDF"}, "add.py.txt"),
        ({"report.pdf": "%PDF"}, "report.pdf"),
    ],
)
def test_the_file_with_the_kernel_is_graded(tmp_path, files, chosen):
    assert choose_files(submit(tmp_path, files), ADD.spec) == (repr(chosen), files[chosen].encode())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.py": RIGHT_ADD, "b.py": PARTLY_RIGHT_ADD},
            "Several of your files define `solve`: a.py, b.py",
        ),
        ({"a.py": "", "b.py": ""}, "None of your files defines `solve`"),
        ({"a.pdf": "", "b.md": ""}, "None of your files ends in .py"),
    ],
)
def test_no_guess_is_made_between_files(root, files, message):
    _, found = run_here(root, files)
    assert (found["score"], message in found["output"]) == (0, True)


def test_several_files_earn_credit_by_group_and_no_hidden_case_is_named(tmp_path):
    toml = ADD.files["problem.toml"].replace('name = "scaled"', 'name = "tricky"\nhidden = true')
    problem = Problem.from_files(ADD.slug, ADD.files | {"problem.toml": toml})
    files = in_two_files(PARTLY_RIGHT_ADD) | {"test_it.py": "import main\ndef solve(): ..."}
    _, found = run_here(unpack(autograder_zip(problem, CONFIG), tmp_path), files)
    assert (found["score"], found["tests"][-1]["output"]) == (15, "Failed: hidden 1.")
    assert "tricky" not in json.dumps(found)


@pytest.fixture
def root(tmp_path):
    return unpack(autograder_zip(ADD, CONFIG), tmp_path)


def run_here(root, files):
    submit(root, files)
    return Autograder(root, lambda report: report.summary).run(), results_in(root)


def test_no_file_scores_zero_and_says_so(root):
    is_scored, found = run_here(root, {})
    assert (is_scored, found["score"]) == (True, 0)
    assert "No file was submitted" in found["output"]


@pytest.mark.parametrize(
    ("verdict", "code", "memory_gb", "score"),
    [
        (Verdict.GRADER_ERROR, "grader-error", 6, None),
        (Verdict.RUNTIME_ERROR, "crashed", 0.8, None),
        (Verdict.RUNTIME_ERROR, "crashed", 6, 0),
        (Verdict.RUNTIME_ERROR, "exception", 0.8, 0),
    ],
)
def test_the_graders_fault_is_never_a_zero(root, sim, monkeypatch, verdict, code, memory_gb, score):
    findings = [Finding(code=code, severity="error", message=code)]
    report = sim.grade("", ADD).model_copy(update={"verdict": verdict, "findings": findings})
    monkeypatch.setattr(Autograder, "_grade", lambda self, source: report)
    monkeypatch.setattr(needs, "container_memory_gb", lambda: memory_gb)
    is_scored, found = run_here(root, {"add.py": RIGHT_ADD})
    assert (is_scored, found.get("score"), "tests" in found) == (score == 0, score, score == 0)


def test_a_crash_of_the_autograder_leaves_no_score_behind(root, monkeypatch):
    (root / "results/results.json").write_text('{"score": 20}')
    monkeypatch.setattr(Autograder, "_grade", lambda self, source: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_here(root, {"add.py": RIGHT_ADD})
    assert "score" not in results_in(root)


def test_the_score_follows_the_credit(sim):
    report = sim.grade(PARTLY_RIGHT_ADD, ADD)
    found = {
        credit: results.scored(report, "", ADD.spec, CONFIG.model_copy(update={"credit": credit}))
        for credit in ("all", "groups", "example")
    }
    assert [outcome["score"] for outcome in found.values()] == [0, 15, 20]
    assert not any("score" in test for test in found["all"]["tests"])


def test_a_problem_that_needs_a_gpu_is_not_exported():
    on_gpu = dataclasses.replace(ADD, spec=ADD.spec.model_copy(update={"requires_gpu": True}))
    with pytest.raises(UsageError, match="real GPU"):
        autograder_zip(on_gpu, CONFIG)


@pytest.mark.parametrize("option", ["--points=0", "--points=nan", "--out=a.py", "--out=none/a.zip"])
def test_a_bad_option_is_a_usage_error(tmp_path, monkeypatch, option):
    monkeypatch.chdir(tmp_path)
    assert isinstance(CliRunner().invoke(app, ["vector-add", option]).exception, UsageError)
    assert list(tmp_path.iterdir()) == []
