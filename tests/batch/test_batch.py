import contextlib
import csv
import io
import json
import signal
import subprocess
import time
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.server import COMMAND
from support.several_files import in_two_files
from support.submissions import PARTLY_RIGHT_ADD, RIGHT_ADD, at_import, problem
from warpgrade.authoring.template import ENTRIES, new_problem_files
from warpgrade.batch import files
from warpgrade.batch.items import Item, Unreadable
from warpgrade.batch.job import Destination, open_listing, run_batch
from warpgrade.batch.journal import Journal
from warpgrade.batch.output import Scheme, csv_header, csv_row, describe
from warpgrade.batch.replies import code_in
from warpgrade.batch.runner import Graded, Plan
from warpgrade.errors import SandboxError, UsageError
from warpgrade.problems.entry import EntrySpec
from warpgrade.problems.folder import Problem
from warpgrade.report import KernelTiming, Timing, Verdict

ADD = problem("vector-add", cases=("short", "scaled"))


def write(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def zipped(path, contents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in contents:
            archive.writestr(name, data)
    return path


def rows_of(path, *columns):
    with path.open(newline="", encoding="utf-8") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def listed(source, **options):
    with open_listing(source, Destination(source.parent / "out.csv", None), **options) as listing:
        return [(item.file, item.id, item.read()) for item in listing.items]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.fixture
def run(sim, out):
    def run(source, problem=ADD, grader=sim, **options):
        plan, destination = Plan(problem, **options), Destination(out, out.with_suffix(".jsonl"))
        with open_listing(source, destination, plan.markdown, spec=problem.spec) as listing:
            return run_batch(grader, listing, plan, Scheme(problem.spec, "groups", 8), destination)

    return run


class Altered:
    """The real grader, with its reports changed on their way out."""

    def __init__(self, grader, **changes):
        self._grader, self._changes = grader, changes

    def __getattr__(self, name):
        return getattr(self._grader, name)

    def grade(self, *arguments, **options):
        return self._grader.grade(*arguments, **options).model_copy(update=self._changes)


def test_a_canvas_download_gets_a_row_for_each_file(run, tmp_path, out):
    contents = [
        ("alphaélève_101_9001_add.py", RIGHT_ADD),
        ("betapupil_LATE_102_9002_add-1.py", PARTLY_RIGHT_ADD),
        ("gammapupil_103_9003_add.pdf", "%PDF"),
        ("=cmd().py", ""),
        ("__MACOSX/._add.py", "litter"),
    ]
    run(zipped(tmp_path / "submissions.zip", contents))
    assert rows_of(out, "file", "id", "student", "late", "verdict", "score", "finding") == [
        ("'=cmd().py", "", "", "", "invalid_submission", "0", "empty-file"),
        (contents[0][0], "101", "alphaélève", "false", "accepted", "8", ""),
        (contents[1][0], "102", "betapupil", "true", "wrong_answer", "6", "alpha-ignored"),
        (contents[2][0], "103", "gammapupil", "false", "invalid_submission", "0", "not-text"),
    ]


@pytest.mark.parametrize(
    "place",
    [
        "class/{who}/{name}.py",
        "{who}_10{id}_900{id}_{name}-{id}.py",
        "{who}_{id}_assignsubmission_file/lab/{name}.py",
    ],
)
def test_a_students_files_are_one_row_and_reach_no_other_students(run, tmp_path, out, place):
    right, partly = in_two_files(RIGHT_ADD), in_two_files(PARTLY_RIGHT_ADD)
    students = {"ann": right, "bob": partly, "cat": {"main.py": right["main.py"]}}
    contents = [
        (place.format(who=who, id=id, name=name.removesuffix(".py")), text)
        for id, (who, files) in enumerate(students.items(), 1)
        for name, text in files.items()
    ]
    run(zipped(tmp_path / "in.zip", contents))
    mains = [name for name, _ in contents if "main" in name]
    assert rows_of(out, "file", "score") == list(zip(mains, ("8", "6", "0"), strict=True))


def test_a_package_and_a_zip_are_one_row_each_and_no_answer_is_borrowed(run, tmp_path, out):
    files = in_two_files(RIGHT_ADD)
    package = {
        "ann/lab/__init__.py": "SIZE = 1",
        "ann/lab/main.py": files["main.py"].replace("from kernels", "from . import SIZE\nfrom .kernels"),
        "ann/lab/kernels.py": files["kernels.py"],
        "copier.py": files["main.py"].replace("from kernels", "from honest"),
        "honest.py": RIGHT_ADD,
    }
    zipped(write(tmp_path / "in", package) / "bob.zip", files.items())
    run(tmp_path / "in")
    assert rows_of(out, "file", "score") == [
        ("ann/lab/main.py", "8"),
        ("bob.zip", "8"),
        ("copier.py", "0"),
        ("honest.py", "8"),
    ]


def test_a_second_run_grades_only_what_changed(run, tmp_path, out):
    folder = write(tmp_path / "in", {"a.py": RIGHT_ADD, "b/b.py": ""})
    assert run(folder).reused == 0
    first = out.read_bytes()
    assert (run(folder).reused, out.read_bytes()) == (2, first)
    write(folder, {"b/b.py": PARTLY_RIGHT_ADD})
    assert run(folder).reused == 1
    assert rows_of(out, "file", "verdict") == [("a.py", "accepted"), ("b/b.py", "wrong_answer")]
    write(folder, {"a.py": "", "b/b.py": " "})
    run(folder)
    assert run(folder, seed=1).reused == 0
    assert run(folder, Problem(ADD.slug, ADD.files | {"statement.md": "Corrected."}, ADD.spec)).reused == 0


def test_a_grader_error_has_no_score_and_is_tried_again(run, sim, tmp_path, out):
    folder = write(tmp_path / "in", {"a.py": ""})
    run(folder, grader=Altered(sim, verdict=Verdict.GRADER_ERROR))
    assert rows_of(out, "verdict", "score") == [("grader_error", "")]
    assert run(folder).reused == 0
    assert rows_of(out, "verdict", "score") == [("invalid_submission", "0")]


def test_speed_ups_are_written_unless_disturbed_and_can_be_timed_again(run, sim, tmp_path, out):
    times = {"submission": 40, "torch": 50, "reference": 30}
    kernels = [KernelTiming(shape={"N": 8}, name=name, us=us, gbps=1) for name, us in times.items()]

    def speeds(disturbed, **options):
        timing = Timing(device="", simulated=False, wall_ms=1, kernels=kernels, disturbed=disturbed)
        run(write(tmp_path / "in", {"a.py": RIGHT_ADD}), grader=Altered(sim, timing=timing), **options)
        return rows_of(out, "speed_vs_torch", "speed_vs_reference", "disturbed")

    assert speeds(True) == speeds(False) == [("", "", "true")]
    assert speeds(False, retime=True) == [("1.25", "0.75", "false")]


def test_a_sandbox_that_cannot_start_stops_the_batch(run, sim, tmp_path):
    class Broken(Altered):
        def warm_up(self, problem):
            raise SandboxError("No sandbox became ready.")

    with pytest.raises(SandboxError):
        run(write(tmp_path / "in", {"a.py": "", "b.py": " "}), grader=Broken(sim))


def test_json_lines_keep_their_ids_and_other_fields(run, tmp_path, out):
    reply = f"Here it is:\n\n```python\n{RIGHT_ADD}```\n"
    lines = [
        {"id": 2**63 + 1, "response": reply, "reward": float("nan")},
        {"task_id": "add/0", "response": reply},
        {"task_id": "add/0", "response": None},
    ]
    (tmp_path / "in.jsonl").write_text("\n\n".join(map(json.dumps, lines)), "utf-16")
    run(tmp_path / "in.jsonl", markdown=True)
    results = [json.loads(line) for line in out.with_suffix(".jsonl").read_text().splitlines()]
    assert [(row["file"], row["id"], row["verdict"], row["report"]["passed"]) for row in results] == [
        ("in.jsonl:1", 2**63 + 1, "accepted", True),
        ("in.jsonl:3", "add/0", "accepted", True),
        ("in.jsonl:5", "add/0", "invalid_submission", False),
    ]
    assert results[0]["input"] == {"id": 2**63 + 1, "reward": None}
    assert rows_of(out, "id")[0] == (str(2**63 + 1),)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"code": "x"', "in.jsonl:2: not one JSON object"),
        ("[]", "in.jsonl:2: each line must be a JSON object"),
        ('{"text": "x"}', "which of .'text'. holds the code.*--code-field"),
        ('{"code": "x", "response": "y"}', "--code-field"),
        ('{"code": 1}', "must be a string"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_faulty_json_line_is_named(tmp_path, line, message):
    with pytest.raises(UsageError, match=message):
        listed(write(tmp_path, {"in.jsonl": f'{{"code": "x"}}\n{line}'}) / "in.jsonl")


def test_json_fields_can_be_named(tmp_path):
    path = (
        write(tmp_path, {"in.jsonl": '{"id": 1, "key": "k", "code": "x", "text": "a\u2028b"}'}) / "in.jsonl"
    )
    assert listed(path, code_field="text", id_field="key") == [("in.jsonl:1", "k", "a\u2028b".encode())]


KERNEL, ENTRY = "def add_kernel(): ...\n", "def solve(): ...\n"
WHOLE = f"import triton\n{KERNEL}{ENTRY}"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (WHOLE, WHOLE),
        (f"```sh\npip install triton\n```\n```Python\n{WHOLE}```\n```py\nimport mine\n```", WHOLE),
        (f"```\n{WHOLE}draft\n```\nBetter:\n~~~python\n{WHOLE}~~~", WHOLE),
        (f"```\n{WHOLE}```\nA fix:\n```\n{ENTRY}```", f"{WHOLE}\n{ENTRY}"),
        (
            f"```\nimport triton\n{KERNEL}```\n```\n{ENTRY}```\n```\nTrue\n```",
            f"import triton\n{KERNEL}\n{ENTRY}",
        ),
        (f"<think>```\n{ENTRY}</think>\n<answer>\n```python\n{WHOLE}```\n</answer>", WHOLE),
        ("1. Code:\n   ```python\n   import triton\n   ```", "import triton\n"),
        (f"```python\r\n{WHOLE}", WHOLE),
        pytest.param(f"```\n{WHOLE}```\n" + "- a\n" * 200_000 + f"```\n{ENTRY}```", WHOLE, id="endless"),
    ],
)
def test_the_code_in_a_reply(reply, code):
    assert code_in(reply.encode(), ADD.spec.entry).decode() == code


@pytest.mark.parametrize("kind", ENTRIES)
def test_the_last_whole_program_is_taken_for_each_kind_of_entry(kind):
    mine = Problem.from_files("mine", new_problem_files("mine", entry=kind))
    draft, final = mine.files["starter.py"], mine.files["solutions/accepted/block_per_program.py"]
    reply = "".join(f"```python\n{block}```\n" for block in (draft, final, "import mine\n"))
    assert code_in(reply.encode(), mine.spec.entry).decode() == final


JIT, NET = "import triton\n@triton.jit\ndef mine(): ...\n", "import torch\nclass Net: ...\n"
FIX = "@triton.autotune(\n    [],\n)\n@triton.jit\ndef mine(x): ...\n"


@pytest.mark.parametrize(
    ("entry", "blocks", "kept"),
    [
        ({"module": "Net"}, [JIT, NET], [0, 1]),
        ({"module": "Net"}, ["import torch\nclass Model: ...\n", JIT + NET, FIX, "import net\n"], [1, 2]),
        ({"module": "Net", "kernel": ["mine", "add_kernel"]}, [KERNEL, JIT + NET], [0, 1]),
        ({"module": "Net", "function": "solve"}, [JIT + ENTRY, JIT + NET], [1]),
        ({"returns": "net"}, [JIT + NET, "net = Net.apply\n"], [0, 1]),
    ],
)
def test_a_reply_keeps_the_kernels_that_its_entry_needs(entry, blocks, kept):
    reply = "".join(f"```\n{block}```\n" for block in blocks)
    assert code_in(reply.encode(), EntrySpec(**entry)).decode() == "\n".join(blocks[at] for at in kept)


def test_a_moodle_folder_and_what_is_left_out(tmp_path):
    name = "Pupil Alpha_7_assignsubmission_file/add.py"
    litter = {".git/a.py": "", "b/.ipynb_checkpoints/a.ipynb": "", "out.csv": "", "notes.txt": ""}
    folder = write(tmp_path / "in", {name: "x", **litter})
    with open_listing(folder, Destination(folder / "out.csv", None)) as listing:
        assert [(item.file, item.id, item.owner.name) for item in listing.items] == [
            (name, "7", "Pupil Alpha")
        ]
        assert listing.skipped == ["notes.txt"]


def test_a_link_out_of_the_folder_is_not_read(run, tmp_path, out):
    folder = write(tmp_path, {"in/a.py": "", "private.txt": "my secret("}) / "in"
    (folder / "b.py").symlink_to(tmp_path / "private.txt")
    run(folder)
    assert rows_of(out, "verdict", "score")[1] == ("grader_error", "")
    assert "secret" not in out.with_suffix(".jsonl").read_text()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_is_never_unpacked_and_loses_no_file(tmp_path):
    path = zipped(tmp_path / "in.zip", [("../up.py", "1"), ("a\\b.py", "2"), ("c.py", "3"), ("c.py", "4")])
    assert [(file, data) for file, _, data in listed(path)] == [
        ("../up.py", b"1"),
        ("a/b.py", b"2"),
        ("c.py", b"3"),
        ("c.py (2)", b"4"),
    ]


def test_a_zip_bomb_is_read_only_as_far_as_the_limit(run, tmp_path, out):
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("bomb.py", bytes(100 * 2**20))
    tracemalloc.start()
    run(tmp_path / "in.zip")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows_of(out, "finding") == [("file-too-large",)]
    assert peak < 50 * 2**20


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_ITEMS", "too many"),
        ("MAX_UNPACKED_BYTES", "unpacks to"),
        ("_MAX_DIRECTORY_BYTES", "lists too"),
    ],
)
def test_a_huge_zip_is_refused(tmp_path, monkeypatch, limit, message):
    path = zipped(tmp_path / "in.zip", [(f"{number}.py", "x") for number in range(101)])
    monkeypatch.setattr(files, limit, 100)
    with pytest.raises(UsageError, match=message):
        listed(path)


def test_a_zip_that_cannot_be_read_in_bounded_memory_is_refused(tmp_path):
    with pytest.raises(UsageError, match="deflate"):
        listed(zipped(tmp_path / "in.zip", [("a.py", "x")], zipfile.ZIP_BZIP2))


@given(changes=st.lists(st.tuples(st.integers(0, 199), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_zip_gives_its_files_or_a_clear_error(tmp_path, changes):
    data = bytearray(zipped(io.BytesIO(), [("a.py", "x = 1"), ("b.py", "y = 2")]).getvalue())
    for place, value in changes:
        data[place] = value
    (tmp_path / "in.zip").write_bytes(data)
    with contextlib.suppress(UsageError, Unreadable):
        assert {data for _, _, data in listed(tmp_path / "in.zip")} <= {b"x = 1", b"y = 2"}


def test_a_name_that_is_not_unicode_is_still_written():
    graded = Graded(Item("caf\udce9\x1b.py", bytes), Verdict.GRADER_ERROR, "Unread.")
    table = csv_header() + csv_row(describe(graded, Scheme(ADD.spec, "all", 1)))
    assert next(csv.DictReader(io.StringIO(table.decode())))["file"] == "caf\ufffd\ufffd.py"


@pytest.mark.parametrize(
    ("table", "lines", "message"),
    [
        (None, None, "Say where"),
        (None, "in.jsonl", "different files"),
        ("out", "out", "different files"),
        ("none/out.csv", None, "folder that exists"),
        ("kernel.py", None, "named like a submission"),
    ],
)
def test_a_destination_that_would_lose_something_is_refused(tmp_path, table, lines, message):
    with pytest.raises(UsageError, match=message):
        Destination(table and tmp_path / table, lines and tmp_path / lines).check(tmp_path / "in.jsonl")


def test_the_journal_refuses_a_second_batch_and_another_file(tmp_path):
    with contextlib.closing(Journal(tmp_path / "a")), pytest.raises(UsageError, match="Another batch"):
        Journal(tmp_path / "a")
    with pytest.raises(UsageError, match="Delete it"):
        Journal(write(tmp_path, {"b": "not a journal"}) / "b")


@pytest.mark.thorough("2-130")
@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_command_resumes_after_it_was_stopped(tmp_path, out, stop, status):
    sources = {f"{n}.py": at_import(f"import time; time.sleep(0.2)  # {n}", RIGHT_ADD) for n in range(8)}
    folder = write(tmp_path / "in", sources | {"[red]\x1b.txt": ""})
    command = [
        *COMMAND,
        "batch",
        folder,
        "--problem",
        "vector-add",
        "--csv",
        out,
        "--mode",
        "sample",
        "--device",
        "sim",
    ]
    command += ["--jobs", "1"]
    with subprocess.Popen(command) as first:
        while first.poll() is None and not (
            out.exists() and len(before := rows_of(out, "file", "seed")) >= 2
        ):
            time.sleep(0.02)
        first.send_signal(stop)
    assert first.returncode == status

    second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 0, second.stderr
    assert rows_of(out, "file", "verdict", "score") == [(name, "accepted", "1") for name in sources]
    assert rows_of(out, "file", "seed")[: len(before)] == before
    assert "[red]\\x1b.txt" in second.stderr
    assert "8/8" in second.stderr
