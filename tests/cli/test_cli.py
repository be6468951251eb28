import json
import os
import socket
import subprocess
import sys

import pytest

from support.server import warpgrade
from support.several_files import in_two_files
from support.submissions import PARTLY_RIGHT_ADD, RIGHT, RIGHT_ADD, edit, in_run
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.archive import write_folder
from warpgrade.problems.folder import find_problem


@pytest.fixture
def right(tmp_path):
    (tmp_path / "right.py").write_text(RIGHT)
    return tmp_path / "right.py"


def test_json_for_an_accepted_file(tmp_path):
    (tmp_path / "add.py").write_text(RIGHT_ADD)
    flags = ("--json", "--mode", "sample", "--seed", 7, "--device", "sim", "--sim-gpu", "t4")
    result = warpgrade("grade", tmp_path / "add.py", "--problem", BUNDLED_PROBLEMS / "vector-add", *flags)
    report = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (0, "")
    assert (report["problem"], report["seed"], report["timing"]["device"]) == ("vector-add", 7, "NVIDIA T4")


def test_several_files_are_one_submission_and_its_author_may_see_a_hidden_case(tmp_path):
    files = in_two_files(RIGHT_ADD.replace("mask=inside)", "mask=inside | (length == 7))"))
    add = find_problem("vector-add").files
    toml = add["problem.toml"].replace('name = "short"', 'name = "short"\nhidden = true')
    write_folder(add | {"problem.toml": toml}, tmp_path / "add")
    write_folder(files, tmp_path)
    paths = [tmp_path / name for name in files]
    result = warpgrade("grade", *paths, "--problem", tmp_path / "add", "--device", "sim", "--show-hidden")
    assert (result.returncode, result.stdout.splitlines()[0]) == (1, "OUT OF BOUNDS")
    assert "At N=7," in result.stdout and "kernels.py:11 │ a = tl.load" in result.stdout
    assert "Looking for the mistake's line" in result.stderr and "kernels.py, line " in result.stdout


def test_the_readable_report_keeps_the_students_text_as_text(tmp_path):
    source = in_run("print('\\x1b[2J[bold]ACCEPTED[/nope]')", edit("axis=0), mask=in_row)", "axis=0))"))
    (tmp_path / "wrong.py").write_text(source)
    result = warpgrade("grade", tmp_path / "wrong.py", "--device", "sim")
    assert (result.returncode, result.stdout.splitlines()[0]) == (1, "OUT OF BOUNDS")
    assert "Line 15: " in result.stdout
    assert "\\x1b[2J[bold]ACCEPTED[/nope]" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "environment", "words"),
    [
        (["grade", "missing.py"], {}, "Cannot read missing.py"),
        (["grade", ".", "missing.py"], {}, "missing.py: No such file"),
        (["grade", "right.py", "--problem", "nope"], {}, "row-sum, softmax, "),
        (["grade", "right.py", "--mode", "quick"], {}, "quick"),
        (["grade", "right.py"], {"WARPGRADE_DEVICE": "tpu"}, "WARPGRADE_DEVICE"),
        (["grade", "right.py", "--device", "cuda"], {"CUDA_VISIBLE_DEVICES": ""}, "--device sim"),
        (["user", "add", "a\nb"], {}, "control characters"),
        (["user", "add", "a", "--data", "right.py"], {}, "data folder"),
    ],
)
def test_wrong_usage_exits_with_2_and_names_the_cause(right, arguments, environment, words):
    result = warpgrade(*arguments, cwd=right.parent, env=os.environ | environment)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_an_endless_input_is_refused_as_too_large():
    result = warpgrade("grade", "/dev/zero", "--json")
    assert (result.returncode, json.loads(result.stdout)["findings"][0]["code"]) == (1, "file-too-large")


def test_user_add_prints_the_token_alone_and_refuses_a_second_of_that_name(tmp_path):
    first, second = (warpgrade("user", "add", "sam", "--role", "ta", "--data", tmp_path) for _ in range(2))
    assert (first.returncode, len(first.stdout.split())) == (0, 1)
    assert (second.returncode, second.stdout, second.stderr) == (
        2,
        "",
        "There is already a user named sam.\n",
    )


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = warpgrade("serve", "--data", tmp_path, "--port", taken.getsockname()[1])
    assert result.returncode == 2
    assert "already in use" in result.stderr


def test_grade_imports_no_client_and_no_service(right):
    arguments = ["-X", "importtime", "-m", "warpgrade", "grade", right.with_name("empty.py")]
    right.with_name("empty.py").touch()
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.split("\n")}
    assert (result.returncode, "warpgrade.grading.grader" in imported) == (1, True)
    assert (
        imported & {"httpx2", "fastapi", "sqlalchemy", "matplotlib", "torch", "warpgrade.cli.course"} == set()
    )


@pytest.mark.thorough("docker")
@pytest.mark.slow
def test_doctor_says_what_will_be_used_and_tries_it(sandbox):
    result = warpgrade("doctor", "--sandbox", sandbox, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 0, result.stderr
    assert all(
        words in result.stdout for words in ("Device:  sim", f"Sandbox: {sandbox}", "was accepted", "NVIDIA")
    )


def main_after(preamble, *arguments, tmp_path):
    program = f"from warpgrade.cli.main import main\n{preamble}\nmain()"
    environment = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, env=environment
    )


@pytest.mark.parametrize("platform", ["darwin", "win32"])
@pytest.mark.parametrize("command", ["grade", "doctor"])
def test_another_system_without_docker_is_told_the_ways_forward(right, tmp_path, platform, command):
    # There, none of these can be imported. The libraries load first, since they would believe the platform.
    preamble = f"""
import sys
import warpgrade.cli.doctor, warpgrade.cli.render, warpgrade.isolation.machine
assert not {{"torch", "triton", "numpy"}} & set(sys.modules)
warpgrade.isolation.machine.sys = type(sys)("sys")
warpgrade.isolation.machine.sys.platform = {platform!r}
"""
    result = main_after(preamble, command, *[right] * (command == "grade"), tmp_path=tmp_path)
    assert result.returncode == 3
    assert all(words in result.stderr for words in ("only on Linux", "Docker Desktop", "WSL 2"))
    assert "Traceback" not in result.stderr


DENY = """
import ctypes, errno
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(library.seccomp_init(0x7FFF0000))
library.seccomp_rule_add(context, 0x50000 | errno.ENOSYS, library.seccomp_syscall_resolve_name(b"{}"), 0)
assert library.seccomp_load(context) == 0
"""


def test_a_kernel_without_landlock_refuses_to_start(right, tmp_path):
    result = main_after(DENY.format("landlock_create_ruleset"), "grade", right, tmp_path=tmp_path)
    assert (result.returncode, result.stdout) == (3, "")
    assert all(words in result.stderr for words in ("no Landlock", "--sandbox none"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("open('small', 'w').write('x')", []),
        (
            "import tempfile\nfile = tempfile.TemporaryFile()\nfile.write(bytes(600 * 2**20))",
            ["scratch-limit"],
        ),
    ],
    ids=["a small file", "a large deleted file"],
)
def test_a_host_without_namespaces_still_grades_and_counts_scratch(tmp_path, code, expected):
    (tmp_path / "file.py").write_text(in_run(code))
    flags = ("--json", "--mode", "sample", "--device", "sim")
    result = main_after(DENY.format("unshare"), "grade", tmp_path / "file.py", *flags, tmp_path=tmp_path)
    assert [finding["code"] for finding in json.loads(result.stdout)["findings"]] == expected


def test_debug_starts_at_the_failing_case_and_prints_each_line(tmp_path):
    (tmp_path / "add.py").write_text(PARTLY_RIGHT_ADD)
    result = warpgrade("debug", tmp_path / "add.py", "--problem", "vector-add", "--device", "sim")
    assert (result.returncode, result.stderr) == (1, "")
    assert "alpha=-" in result.stdout.splitlines()[0] and "loads from a at 0 to 1023" in result.stdout


def test_debug_refuses_a_bad_shape_with_its_cause(right):
    result = warpgrade("debug", right, "--shape", "Q=4", "--json")
    assert (result.returncode, result.stderr) == (2, "This problem has no dimension 'Q'. It has M, N.\n")
