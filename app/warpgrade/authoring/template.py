"""The files that a new problem starts from."""

import json
import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.folder import bundled_slugs, read_folder
from warpgrade_sandbox.protocol.contract import EntryKind

# Its files end in .in, so that no tool takes them for modules of this package.
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("new-problem")),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEXTS = ("background.md", "problem.py", "problem.toml", "statement.md", "walkthrough.md")
_PROGRAMS = {
    "solutions/accepted/block_per_program.py": "right",
    "solutions/wrong_answer/not_squared.py": "wrong",
    "starter.py": "starter",
}
# What a student writes, under each kind of entry.
ENTRIES: dict[EntryKind, str] = {
    "solve": "a solve() that fills the outputs",
    "returns": "a function that returns its result",
    "autograd": "an autograd Function, with its backward",
    "module": "an nn.Module with a weight",
    "launch": "a kernel alone",
    "run": "a run() that makes its own tensors",
}


def new_problem_files(slug: str, from_slug: str | None = None, entry: str | None = None) -> dict[str, str]:
    """A small problem that passes the check, or a copy of a bundled one, with a title made from the slug."""
    if from_slug is None:
        files = _small_problem("solve" if entry is None else entry)
    elif entry is not None:
        raise UsageError("A copy keeps the entry of its problem, so choose a copy or an entry, not both.")
    elif from_slug in bundled_slugs():
        files = read_folder(BUNDLED_PROBLEMS / from_slug)
    else:
        raise NotFoundError(
            f"{from_slug!r} is not a bundled problem. They are: {', '.join(bundled_slugs())}."
        )
    title = " ".join(re.findall(r"[^\W_]+", slug)).capitalize() or "Untitled"
    for name, start, value in (
        ("problem.toml", "title = ", json.dumps(title, ensure_ascii=False)),
        ("statement.md", "# ", title),
    ):
        files[name] = re.sub(f"(?m)^{start}.*", start + value, files[name], count=1)
    return files


def _small_problem(entry: str) -> dict[str, str]:
    if entry not in ENTRIES:
        raise UsageError(f"{entry[:100]!r} is not a kind of entry. They are: {', '.join(ENTRIES)}.")
    program = _TEMPLATES.get_template("program.py.in")
    files = {name: _TEMPLATES.get_template(f"{name}.in").render(entry=entry) for name in _TEXTS}
    files |= {name: program.render(entry=entry, state=state) for name, state in _PROGRAMS.items()}
    # The reference is handed its tensors, so it cannot be a `run`.
    files["reference.py"] = program.render(entry="solve" if entry == "run" else entry, state="right")
    return dict(sorted(files.items()))


def public_answers_notice(from_slug: str) -> str:
    """For the author alone: in a file, it would tell students where to look."""
    return (
        f"The reference, solutions and walkthrough of {from_slug} ship with warpgrade, so anyone can read them. "
        "Change the task until they no longer pass."
    )
