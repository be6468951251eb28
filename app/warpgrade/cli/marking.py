"""`warpgrade marking`, and a student's `hand-in` and `feedback`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from warpgrade.cli.assignments import Slug, Student, SubmissionId
from warpgrade.cli.client import Client, connect, route
from warpgrade.cli.confirming import Yes, send_confirmed
from warpgrade.cli.course import user_id_of
from warpgrade.cli.options import AsJson
from warpgrade.cli.output import local_time, print_json, print_table, say, write_output
from warpgrade.errors import NotFoundError, UsageError
from warpgrade.grading.basics import read_file

app = typer.Typer(help="Mark by hand, comment on lines, and release that.", no_args_is_help=True)
for_students = typer.Typer()

Section = Annotated[str | None, typer.Option(help="Only this section's students.")]


def _sheet_path(client: Client, slug: str, student: str) -> str:
    return route("assignments", slug, "sheets", user_id_of(client, student))


def _describe_write_up(one: dict[str, Any]) -> str:
    late = f", {days} day{'s' * (days > 1)} late" if (days := one["days_late"]) else ""
    return f"{one['file_name'] or one['kind']}, handed in at {local_time(one['created_at'])}{late}"


def _describe_comment(one: dict[str, Any]) -> str:
    place = ", ".join(filter(None, (one["problem"], one["path"], f"line {one['line']}")))
    return f"{place} (comment {one['id']}, by {one['author']}): {one['text']}"


def _print_feedback(found: dict[str, Any]) -> None:
    progress, part = found["progress"], found["progress"]["by_hand"]
    rows = [(one["problem"], one["score"], one["points"], one["submission"]) for one in progress["marks"]]
    rows += [
        (one["name"], part["scores"].get(one["name"]), one["points"], one["title"]) for one in found["rubric"]
    ]
    rows.append(("total", progress["score"], progress["points"], None))
    print_table(("part", "score", "of", "submission or criterion"), rows, "")
    lines = [f"Write-up: {_describe_write_up(one)}." for one in found["write_ups"] if one["counts"]]
    if part and not part["is_released"]:
        lines.append("The part that staff mark is not released, so it is not in the total.")
    if part and part["earned"] is not None and part["days_late"]:
        lines.append(f"The work was late, so the points from staff come to {part['earned']:g}.")
    if part and part["feedback"]:
        lines.append(f"Feedback: {part['feedback']}")
    for line in (*lines, *map(_describe_comment, found["comments"])):
        say(line)


def _print_sheet(sheet: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(sheet)
    state = (sheet["progress"]["by_hand"] or {}).get("state", "nothing to mark")
    say(f"{sheet['user']}: {state.replace('_', ' ')}.")
    return _print_feedback(sheet)


@for_students.command("hand-in")
def hand_in(
    slug: Slug, file: Annotated[Path, typer.Argument(help="A PDF or Markdown.")], yes: Yes = False
) -> None:
    """Hand in your write-up for an assignment. The last one counts."""
    path, files = route("assignments", slug, "write-ups"), {"file": (file.name, read_file(file))}
    say(f"Your write-up is {_describe_write_up(send_confirmed(connect(), 'POST', path, yes, files=files))}.")


@for_students.command()
def feedback(slug: Slug, as_json: AsJson = False) -> None:
    """Show your write-up for an assignment and, once they are released, the staff's marks and comments."""
    found = connect().json("GET", route("assignments", slug, "feedback"))
    print_json(found) if as_json else _print_feedback(found)


@app.command("list")
def list_sheets(slug: Slug, section: Section = None, as_json: AsJson = False) -> None:
    """Show how far each student's marking is."""
    found = list(connect().every(route("assignments", slug, "sheets"), section=section))
    rows = (
        (one["user"], part["state"].replace("_", " "), part["earned"], part["points"], one["marker"])
        for one in found
        for part in [one["by_hand"]]
    )
    headers = ("student", "state", "score", "of", "with")
    print_json(found) if as_json else print_table(headers, rows, "Nothing to mark.")


@app.command("next")
def take_next(
    slug: Slug,
    after: Annotated[str | None, typer.Option(help="Skip this student, and go on from them.")] = None,
    section: Section = None,
    as_json: AsJson = False,
) -> None:
    """Take the next work that needs marking. For a while, no other marker is given it."""
    client = connect()
    params = {"after": user_id_of(client, after) if after else None, "section": section}
    if (sheet := client.json("POST", route("assignments", slug, "turns"), params=params)) or as_json:
        return _print_sheet(sheet, as_json)
    return say("No work waits for a marker.")


@app.command()
def show(slug: Slug, student: Student, as_json: AsJson = False) -> None:
    """Show one student's work, marks and comments."""
    client = connect()
    _print_sheet(client.json("GET", _sheet_path(client, slug, student)), as_json)


@app.command("write-up")
def write_up(
    slug: Slug, student: Student, out: Annotated[Path | None, typer.Option(help="Write to this file.")] = None
) -> None:
    """Download the write-up that counts. By default, to a file that is named after the student."""
    from warpgrade.service.models import slug_of

    client = connect()
    sheet = client.json("GET", _sheet_path(client, slug, student))
    if not (found := next((one for one in sheet["write_ups"] if one["counts"]), None)):
        raise NotFoundError(f"{sheet['user']} has no write-up that counts.")
    # Never to the terminal, which would obey a student's escape codes.
    name = f"{slug_of(slug)}-{slug_of(student) or sheet['user_id']}.{slug_of(found['kind'])}"
    write_output(client.send("GET", route("write-ups", found["id"])).content, out or Path(name))


def _score(text: str, rubric: list[dict[str, Any]]) -> tuple[str, str | None]:
    name, _, score = (part.strip() for part in text.rpartition("="))
    if not (name and score):
        raise UsageError(f"A score is CRITERION=POINTS or CRITERION=none, not {text!r}.")
    # A title comes first, since a reworded criterion's name can be another's title.
    names = {one[key].casefold(): one["name"] for key in ("name", "title") for one in rubric}
    if name.casefold() not in names:
        raise UsageError(
            f"The rubric has no {name!r}. It has: {', '.join(one['name'] for one in rubric) or 'nothing'}."
        )
    return names[name.casefold()], None if score == "none" else score


@app.command("set")
def set_mark(
    slug: Slug,
    student: Student,
    scores: Annotated[
        list[str] | None, typer.Argument(help="CRITERION=POINTS, by its name or title.")
    ] = None,
    feedback: Annotated[str | None, typer.Option(help="For the student.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Also change what is there already.")] = False,
    yes: Yes = False,
) -> None:
    """Give scores by the rubric, and feedback. What is not given stays."""
    client = connect()
    sheet = client.json("GET", path := _sheet_path(client, slug, student))
    asked = {"scores": dict(_score(text, sheet["rubric"]) for text in scores or ()), "feedback": feedback}
    params = {"revision": sheet["revision"] if replace else None}
    _print_sheet(send_confirmed(client, "PATCH", path, yes, json=asked, params=params), as_json=False)


@app.command()
def comment(
    submission_id: SubmissionId,
    line: Annotated[str, typer.Argument(help="A line's number, or FILE:NUMBER if there are several files.")],
    text: str,
) -> None:
    """Comment on a line of a submission."""
    path, _, number = line.rpartition(":")
    asked = {"path": path, "line": number, "text": text}
    say(
        _describe_comment(connect().json("POST", route("submissions", submission_id, "comments"), json=asked))
    )


@app.command()
def uncomment(
    submission_id: SubmissionId, comment_id: Annotated[int, typer.Argument(metavar="COMMENT")]
) -> None:
    """Remove a comment."""
    connect().send("DELETE", route("submissions", submission_id, "comments", comment_id))
    say("Removed.")


@app.command()
def release(
    slug: Slug,
    undo: Annotated[bool, typer.Option("--undo", help="Withhold them again.")] = False,
    yes: Yes = False,
) -> None:
    """Show students the marks and comments, and add the points to their totals."""
    send_confirmed(connect(), "DELETE" if undo else "POST", route("assignments", slug, "marks-release"), yes)
    say(f"The marks of {slug} are {'withheld' if undo else 'released'}.")
