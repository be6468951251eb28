import json
import os
import re
import shutil
import site
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import warpgrade
from support.server import serving
from support.site import Page
from support.submissions import in_run
from warpgrade.grading.findings.codes import CODES
from warpgrade.problems.folder import bundled_slugs, find_problem

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as a repository of its own, so that what is not yet committed counts too."""
    copy = tmp_path / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist", "node_modules"))
    shutil.copy(ROOT / ".gitignore", copy)
    for built in copy.glob("app/warpgrade/http/pages/static/editor.*"):
        built.unlink()
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", "-C", copy, *step)
    return copy


@pytest.mark.slow
@pytest.mark.thorough("git")
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_grades_a_file_and_hides_its_problems(tmp_path, repository, origin):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv)
    packages = next(venv.glob("lib/python*/site-packages"))
    # The dependencies are borrowed, to spare gigabytes; pip still checks that they fit.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)
    requirement = (
        next((tmp_path / "dist").glob("*.whl")) if origin == "wheel" else f"git+{repository.as_uri()}"
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if origin == "git":  # on a machine with no Node
        (tools := tmp_path / "tools").mkdir()
        (tools / "git").symlink_to(shutil.which("git"))
        environment["PATH"] = str(tools)
    run(venv / "bin/pip", "install", "--force-reinstall", "--no-deps", requirement, env=environment)
    run(venv / "bin/pip", "install", requirement, env=environment)
    shutil.rmtree(repository)

    reference = packages / "warpgrade/bundled/problems/softmax/reference.py"
    assert reference.exists()
    for slug in bundled_slugs():  # with their pictures and helpers
        assert find_problem(reference.parents[1] / slug).files == find_problem(slug).files
    assert (packages / "warpgrade/bundled/Dockerfile").exists()
    snoop = f"""
        try:
            open({str(reference)!r})
        except PermissionError:
            print(__import__("warpgrade_sandbox").__file__.startswith({str(packages)!r}))
    """
    (tmp_path / "mine.py").write_text(in_run(snoop))
    options = {"cwd": tmp_path, "env": environment}
    report = json.loads(run(venv / "bin/warpgrade", "grade", "mine.py", "--json", **options))
    assert (report["passed"], report["stdout"]) == (True, "True\n")
    with serving(tmp_path / "data", "--no-worker", command=[venv / "bin/warpgrade"], **options) as (
        client,
        _,
        printed,
    ):
        form = client.get(link := re.search(r"/join/\S+", printed)[0])
        client.post(
            link,
            data={"csrf": Page(form.text).value("csrf"), **dict.fromkeys(("password", "repeated"), "a" * 10)},
        )
        page = Page(client.get("/problems/softmax").raise_for_status().text)
        assets = [
            path for _, found in page.elements for path in found.values() if str(path).startswith("/static/")
        ]
        assert len(assets) > 5
        assert {client.get(path).status_code for path in assets} == {200}
        has_editor = "data-editor" in dict(page.elements)["body"]
        assert (
            has_editor
            == client.get("/static/editor.js").is_success
            == bool(shutil.which("npm", path=environment["PATH"]))
        )
        assert ("plain text area" in printed) != has_editor


def test_the_image_asks_for_the_versions_that_the_package_does():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    in_image = re.findall(r'"([\w-]+>=[^"]+)"', (ROOT / "Dockerfile").read_text())
    assert len(in_image) == 5
    assert set(in_image) <= {requirement.partition(";")[0] for requirement in declared}


def test_the_public_names():
    assert set(warpgrade.__all__) == {
        *("Grader", "grade_file", "Settings"),
        *("Report", "CaseResult", "Finding", "KernelTiming", "Timing", "Verdict"),
        *("Failure", "Performance", "Profile"),
        *("WarpgradeError", "UsageError", "SandboxError"),
    }


def test_every_code_that_a_sandbox_can_send_has_a_meaning():
    source = "".join(path.read_text() for path in (ROOT / "sandbox").rglob("*.py"))
    sent = set(re.findall(r'\b(?:Fault|Unfit|kind|remark|_?note)\(\s*"([a-z-]+)"', source))
    assert len(sent) > 20
    assert sent <= CODES.keys()


def test_the_docs_list_every_code_and_setting():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    rules = [
        code
        for slug in bundled_slugs()
        for spec in [find_problem(slug).spec]
        for code in (*spec.rules, *spec.mistakes)
    ]
    settings = [f"WARPGRADE_{name.upper()}" for name in warpgrade.Settings.model_fields]
    assert [name for name in (*CODES, *rules, *settings) if f"`{name}`" not in docs] == []


def test_ci_runs_on_every_triton_that_the_package_admits():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (admitted,) = (one.specifier for one in map(Requirement, declared) if one.name == "triton")
    pinned = re.search(r"^triton==(\d+\.\d+)\.\d+$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
    others = re.search(r"other_tritons=\((.*?)\)", (ROOT / ".ci/run").read_text())[1].split()
    assert {pinned, *others} == set(admitted.filter(f"3.{minor}" for minor in range(50)))
