"""Several files as one submission, and the modules that a problem supplies."""

import dataclasses
import io
import json
import stat
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.several_files import in_two_files
from support.submissions import RIGHT_ADD, codes, line_of, outcome, problem
from warpgrade import UsageError
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.entry_file import sources_for
from warpgrade.grading.reading.files import read_files
from warpgrade.grading.reading.joining import joined
from warpgrade.grading.reading.keeping import kept_of
from warpgrade.grading.reading.packing import pack, read_paths
from warpgrade.grading.running.replay_jobs import authors_code

ADD = problem("vector-add", cases=["short"])
FILES = in_two_files()
KERNELS, MAIN = FILES["kernels.py"], FILES["main.py"]
IMPORT = "from kernels import add_kernel"
CALLS_MATHS = KERNELS.replace("a + alpha * b", "scaled_sum(a, b, alpha)") + "from maths import scaled_sum\n"
MATHS = "import triton\n\n\n@triton.jit\ndef scaled_sum(a, b, alpha):\n    return a + alpha * b\n"


def importing(line):
    return MAIN.replace(IMPORT, line)


def packed(files):
    return pack((path, text.encode()) for path, text in files.items())


def with_helpers(helpers, **others):
    files = {f"helpers/{path}": text for path, text in helpers.items()}
    return dataclasses.replace(
        ADD, files=ADD.files | files | {f"{name}.py": text for name, text in others.items()}
    )


LAYOUTS = {
    "side by side": FILES,
    "relative, in no package": FILES | {"main.py": importing("from .kernels import add_kernel")},
    "by its module": FILES
    | {"main.py": importing("import kernels").replace("add_kernel", "kernels.add_kernel")},
    "inside the entry": FILES
    | {"main.py": importing("").replace("    add_kernel", f"    {IMPORT}\n    add_kernel")},
    "a package": {
        "lab/__init__.py": "from .ops.kernels import add_kernel",
        "lab/ops/kernels.py": KERNELS + "from .. import sizes",
        "lab/sizes.py": "",
        "lab/main.py": importing("from lab import add_kernel"),
    },
    "a repository": {
        "repo/src/lab/kernels.py": KERNELS,
        "repo/tests/adapters.py": importing("from lab.kernels import add_kernel"),
        "repo/broken.py": '  """(',
    },
    "on sys.path": {
        "my lib/kernels.py": KERNELS,
        "v1.2.py": f"import sys; sys.path.append('my lib')\n{MAIN}",
    },
    "in a circle": {
        "kernels.py": f"import submission\n{KERNELS}assert submission.triton",
        "submission.py": MAIN,
    },
    "a notebook": {
        "kernels.py": KERNELS,
        "a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": MAIN}]}),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_import_each_other_as_at_home(grader, layout):
    report = grader.grade(LAYOUTS[layout], ADD)
    assert report.passed, report.summary


def test_each_shape_gets_every_file_afresh_and_once(grader):
    counter = "import kernels, state\n    from . import state as same\n    state.calls += 1\n    assert same.calls == 1"
    main = MAIN.replace("    add_kernel", f"    {counter}\n    add_kernel")
    report = grader.grade(FILES | {"main.py": main, "state.py": "calls = 0"}, ADD)
    assert (report.passed, codes(report, "warning")) == (True, ["wrong-after-earlier-call"])


@pytest.mark.parametrize(
    ("changes", "code", "file", "text"),
    [
        ({"kernels.py": KERNELS + "1 / 0"}, "exception", "kernels.py", "1 / 0"),
        ({"kernels.py": KERNELS.replace(", mask=inside", "")}, "out-of-bounds", "kernels.py", "tl.load"),
        ({"kernels.py": KERNELS + "```"}, "markdown-fence", "kernels.py", "```"),
        (
            {"kernels.py": CALLS_MATHS, "maths.py": MATHS.replace("* b", "* c")},
            "kernel-compile-error",
            "maths.py",
            "* c",
        ),
        (
            {
                "main.py": MAIN.replace(
                    "    add_kernel", "    import steps\n    b = steps.scale(b)\n    add_kernel"
                ),
                "steps.py": "def scale(x):\n    return x * 1.0",
            },
            "torch-step",
            "steps.py",
            "x * 1.0",
        ),
    ],
)
def test_a_finding_names_the_file_and_its_own_line(grader, changes, code, file, text):
    report, line = grader.grade(FILES | changes, ADD), line_of(text, changes[file])
    found = report.findings[0]
    assert (found.code, found.file, found.line, text in found.source_line) == (code, file, line, True)
    assert report.summary.startswith(f"{file}, line {line}")


def test_a_syntax_error_counts_all_its_lines_in_its_own_file(grader):
    found = grader.grade(FILES | {"kernels.py": "def f():\nx = 1"}, ADD).findings[0]
    assert (found.code, found.line, "on line 1" in found.message) == ("syntax-error", 2, True)


def test_a_profile_lists_the_lines_of_each_file(sim):
    report = sim.grade(FILES | {"kernels.py": CALLS_MATHS, "maths.py": MATHS}, ADD, mode="profile")
    listed = {(item.file, item.line): item.source for item in report.profile.listing}
    assert listed["maths.py", 6] == "return a + alpha * b"
    assert "tl.store" in listed["kernels.py", line_of("tl.store", KERNELS)]


def test_a_file_that_was_not_sent_is_asked_for(grader):
    found = grader.grade(MAIN, ADD).findings[0]
    assert (found.file, found.line, "If kernels.py is a file of yours, send it too" in found.hint) == (
        None,
        2,
        True,
    )


def test_no_file_takes_an_installed_modules_place(grader):
    shadows = dict.fromkeys(
        ("triton.py", "torch/__init__.py", "colorsys.py", "warpgrade_sandbox/faults.py"), "1 / 0"
    )
    report = grader.grade(FILES | shadows | {"main.py": f"import torch, colorsys\n{MAIN}"}, ADD)
    assert (report.passed, codes(report, "warning")) == (True, ["file-left-out"])


@pytest.mark.parametrize(
    "sent",
    [
        MAIN,
        importing("from helpers.kernels import add_kernel"),
        {
            "main.py": importing("from .kernels import add_kernel"),
            "kernels.py": "1 / 0",
            "helpers/kernels.py": "1 / 0",
        },
    ],
    ids=["alone", "by the folder", "with namesakes"],
)
def test_the_problems_helper_is_the_one_imported(grader, sent):
    report = grader.grade(sent, with_helpers({"kernels.py": CALLS_MATHS, "maths.py": MATHS}))
    assert (report.passed, "file-left-out" in codes(report)) == (True, isinstance(sent, dict))


def test_the_problems_own_python_imports_its_helpers_and_no_others(grader):
    code = ADD.files["problem.py"] + "\nfrom course.maths import SIGN\n"
    code += "def expected(a, b, alpha):\n    return a + SIGN * alpha * b\n"
    helpers = {"kernels.py": KERNELS, "course/maths.py": "SIGN = 1"}
    sent = FILES | {"course/maths.py": "SIGN = 0"}
    report = grader.grade(sent, with_helpers(helpers, problem=code, reference=MAIN))
    assert (report.passed, report.cases[0].reference_error) == (True, 0)
    assert (
        grader.check_authors_code(with_helpers(helpers, problem=code, reference=MAIN).files, ADD.spec) == []
    )
    assert not grader.grade(
        sent, with_helpers(helpers | {"course/maths.py": "SIGN = -1"}, problem=code)
    ).passed
    assert (len(authors_code(ADD.files)), len(authors_code(with_helpers(helpers).files))) == (0, 2)


@pytest.mark.parametrize(
    ("helpers", "source", "code", "text"),
    [
        (
            {"checks.py": "def check():\n    1 / 0"},
            f"{RIGHT_ADD}import checks\nchecks.check()",
            "exception",
            "checks.check",
        ),
        ({"kernels.py": KERNELS.replace(", mask=inside", "")}, MAIN, "out-of-bounds", "add_kernel["),
        (
            {"maths.py": MATHS.replace("* b", "* c")},
            CALLS_MATHS + importing(""),
            "kernel-compile-error",
            "scaled_sum(",
        ),
    ],
    ids=["python", "a kernel", "a jit function"],
)
def test_a_fault_in_a_helper_is_on_the_line_that_calls_it(grader, helpers, source, code, text):
    found = grader.grade(source, with_helpers(helpers)).findings[0]
    assert (found.code, found.line) == (code, line_of(text, source))


@pytest.mark.parametrize(
    ("others", "entry"),
    [
        ({"starter.py": ADD.files["starter.py"], "test_add.py": RIGHT_ADD}, "main.py"),
        ({"bench.py": "def solve(): ..."}, "main.py"),
        ({"kernels.py": RIGHT_ADD}, "main.py"),
        ({"old/submission.py": RIGHT_ADD}, "old/submission.py"),
        ({"main.py": "from kernels import add as solve"}, "main.py"),
        ({"main.py": ""}, "kernels.py"),
        ({"old.py": RIGHT_ADD}, "Several of your files define `solve`: main.py, old.py. Send one"),
        (
            {"main.py": "\0", "kernels.py": "x = 1"},
            "defines `solve`: kernels.py. main.py was left out. The file is not",
        ),
    ],
)
def test_the_entrys_file_is_found_or_the_student_is_asked(others, entry):
    files = read_files(packed(FILES | others), 256)
    if entry.endswith(".py"):
        assert sources_for(files, ADD)[0].entry == entry
    else:
        with pytest.raises(Rejected, match=entry):
            sources_for(files, ADD)


def zipped(*members, mode=stat.S_IFREG, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members:
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            archive.writestr(member, text, method)
    return data.getvalue()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: zipped(("../a.py", "x")), "leads out"),
        (lambda: zipped(("/etc/a.py", "x")), "leads out"),
        (lambda: zipped(("a\n.py", "x")), "control character"),
        (lambda: zipped(("a/b.py", "x"), ("a\\b.py", "y")), "two files named"),
        (lambda: zipped(("a.py", "/etc/passwd"), mode=stat.S_IFLNK), "is a link"),
        (lambda: zipped(("a.py", "x"), method=zipfile.ZIP_BZIP2), "deflate"),
        (lambda: zipped(*((f"{number}.py", "#" * 2**22) for number in range(3))), "8 MiB in all"),
        (lambda: zipped(*((f"{number}.py", "") for number in range(201))), "200 files"),
        (lambda: zipped(*((f"{number}", "") for number in range(10_001))), "10,000 files"),
        (lambda: zipped(("a.py", "#" * 200_000), ("b.py", "#" * 200_000)), "256 KiB in all"),
        (lambda: zipped(("word/document.xml", "x")), "no Python file"),
        (lambda: f"import os\n{joined(FILES)}".encode(), "above the first"),
    ],
)
def test_a_hostile_archive_is_refused_and_kept_no_larger_than_the_limit(sim, make, words):
    report = sim.grade(data := make(), ADD)
    assert (report.verdict, words in report.summary) == ("invalid_submission", True)
    assert len(kept := kept_of(data, 256)) <= 2**18
    assert sim.grade(kept, ADD).findings == report.findings


@given(st.dictionaries(st.integers(0, 400), st.integers(0, 255), max_size=4))
def test_a_damaged_zip_gives_its_files_or_a_clear_error(changes):
    data = bytearray(zipped(("a.py", "x = 1"), ("b.py", "y = 2")))
    for position, byte in changes.items():
        data[4 + position % (len(data) - 4)] = byte
    try:
        assert set(read_files(bytes(data), 256).texts.values()) <= {"x = 1", "y = 2", ""}
    except Rejected as rejection:
        assert rejection.finding.code in ("not-text", "bad-files", "empty-file")


_LINES = st.sampled_from(
    ["", "x = 'é'", "# coding: latin-1", *(f"{'#' * n} ==== warpgrade file: z.py ====" for n in (1, 2))]
)


@given(
    st.dictionaries(st.sampled_from(["a.py", "b c.py", "d/e.py", "f.ipynb"]), st.lists(_LINES), min_size=2)
)
def test_the_editors_text_holds_the_files_exactly(lines):
    files = {path: "".join(f"{line}\n" for line in some) if any(some) else "" for path, some in lines.items()}
    text = joined(files).encode()
    assert read_files(text, 256).texts == read_files(kept_of(text, 256), 256).texts == files


def test_what_is_kept_is_one_archive_of_the_code():
    assert kept_of(
        zipped(*reversed(FILES.items()), ("notes.pdf", "%PDF"), ("__MACOSX/._a.py", "")), 256
    ) == packed(FILES)
    notebook = {"cells": [{"cell_type": "code", "source": MAIN, "outputs": ["x" * 2**20]}]}
    data = packed({"kernels.py": KERNELS, "a.ipynb": json.dumps(notebook)})
    assert len(kept := kept_of(data, 256)) < 3000
    assert read_files(kept, 256).texts == read_files(data, 256).texts


def test_files_and_folders_are_read_from_disk_without_what_tools_leave(tmp_path, sim):
    litter = dict.fromkeys(("env/pyvenv.cfg", "env/a.py", ".git/a.py", "notes.md"), RIGHT_ADD)
    for path, text in (FILES | litter).items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    assert read_files(data := read_paths([tmp_path]), 256).texts == FILES
    assert read_paths([tmp_path / name for name in ("notes.md", *FILES, "main.py")]) == data
    assert outcome(sim.grade(data, ADD)) == ("accepted", None)
    with pytest.raises(UsageError, match=r"Cannot read .*kernel\b"):
        read_paths([tmp_path / "main.py", tmp_path / "kernel"])
