"""The files that a new problem starts from."""

import json
import re
from pathlib import Path

from warpgrade.errors import NotFoundError
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.folder import bundled_slugs, read_folder

# Its files end in .in, so that no tool takes them for modules of this package.
_TEMPLATE = Path(__file__).with_name("new-problem")


def new_problem_files(slug: str, from_slug: str | None = None) -> dict[str, str]:
    """A small problem that passes the check, or a copy of a bundled one, with a title made from the slug."""
    if from_slug is None:
        files = {
            path.relative_to(_TEMPLATE).with_suffix("").as_posix(): path.read_text(encoding="utf-8")
            for path in sorted(_TEMPLATE.rglob("*.in"))
        }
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


def public_answers_notice(from_slug: str) -> str:
    """For the author alone: in a file, it would tell students where to look."""
    return (
        f"The reference, solutions and walkthrough of {from_slug} ship with warpgrade, so anyone can read them. "
        "Change the task until they no longer pass."
    )
