"""`warpgrade assignment`."""

import re
from typing import Annotated, Any, Literal

import typer

from warpgrade.cli.client import connect, route
from warpgrade.cli.confirming import Yes, send_confirmed
from warpgrade.cli.options import AsJson
from warpgrade.cli.output import local_time, print_json, print_table, say
from warpgrade.errors import UsageError

app = typer.Typer(help="Set assignments, and adjust them for one student.", no_args_is_help=True)

Slug = Annotated[str, typer.Argument(help="The assignment's short name.")]
Student = Annotated[str, typer.Argument(help="The student's login.")]
SubmissionId = Annotated[str, typer.Argument(metavar="SUBMISSION")]
Reason = Annotated[str, typer.Option(help="Kept in the log. An override's is shown to the student.")]
_TIME = "Such as '2030-03-01 23:59', in the assignment's time zone unless it has an offset."
_NONE = "none"


def _item(text: str) -> dict[str, Any]:
    problem, _, points = text.partition("=")
    try:
        numbers = [float(part) for part in points.split("+")] if points else []
        return {
            "problem": problem,
            **dict(zip(("points", "speed_points")[: len(numbers)], numbers, strict=True)),
        }
    except ValueError:
        raise UsageError(
            f"--problem takes NAME, NAME=POINTS or NAME=POINTS+SPEED_POINTS, not {text!r}."
        ) from None


def _section_time(text: str) -> tuple[str, str]:
    section, _, time = text.rpartition("=")
    if not section.strip():
        raise UsageError(f"--section-due takes SECTION=TIME or SECTION=none, not {text!r}.")
    return section.strip(), time.strip()


def _criterion(text: str, earlier: list[dict[str, Any]]) -> dict[str, Any]:
    """One with the title of an earlier keeps that one's scores, and its guidance unless it has its own."""
    if not (found := re.fullmatch(r"(.+?)=\s*([0-9]*\.?[0-9]+)\s*(?::(.*))?", text)):
        raise UsageError(f"--criterion takes TITLE=POINTS, TITLE=POINTS:GUIDANCE or none, not {text!r}.")
    title, points, guidance = found[1].strip(), float(found[2]), found[3]
    same = next((one for one in earlier if one["title"].casefold() == title.casefold()), {})
    return same | {"title": title, "points": points} | ({} if guidance is None else {"guidance": guidance})


@app.command("set")
def set_assignment(
    slug: Slug,
    problem: Annotated[
        list[str] | None,
        typer.Option(help="NAME[=POINTS[+SPEED_POINTS]], once for each. Replaces the whole list."),
    ] = None,
    due: Annotated[str | None, typer.Option(help=_TIME)] = None,
    section_due: Annotated[
        list[str] | None,
        typer.Option(help="SECTION=TIME, or SECTION=none to end that. Once for each section."),
    ] = None,
    title: str | None = None,
    time_zone: Annotated[str | None, typer.Option(help="Such as Europe/Berlin. UTC by default.")] = None,
    opens: Annotated[str | None, typer.Option(help="A time, or `none` for at once.")] = None,
    grace_minutes: Annotated[int | None, typer.Option(help="Work within these is not late.")] = None,
    late_days: Annotated[int | None, typer.Option(help="For how long late work is taken.")] = None,
    late_percent_per_day: Annotated[float | None, typer.Option(help="Taken off for each day begun.")] = None,
    max_attempts: Annotated[str | None, typer.Option(help="At each problem, or `none`.")] = None,
    counts: Literal["best", "last"] | None = None,
    credit: Annotated[
        Literal["all", "groups", "example"] | None, typer.Option(help="What earns points.")
    ] = None,
    speed_target: Annotated[
        float | None, typer.Option(help="The share of the reference's speed that earns all.")
    ] = None,
    release: Annotated[
        Literal["closed", "solved", "never"] | None, typer.Option(help="When answers show.")
    ] = None,
    release_at: Annotated[
        str | None, typer.Option(help="A time at which answers show instead, or `none`.")
    ] = None,
    criterion: Annotated[
        list[str] | None,
        typer.Option(
            help="TITLE=POINTS[:GUIDANCE] that staff mark, once for each, or `none`. Replaces the rubric."
        ),
    ] = None,
    write_up: Annotated[bool | None, typer.Option(help="Whether students hand in a PDF or Markdown.")] = None,
    yes: Yes = False,
) -> None:
    """Create an assignment, or change the terms that are given."""
    client = connect()
    given = {
        "title": title,
        "problems": list(map(_item, problem)) if problem else None,
        "time_zone": time_zone,
        "opens_at": opens,
        "due_at": due,
        "grace_minutes": grace_minutes,
        "late_days": late_days,
        "late_percent_per_day": late_percent_per_day,
        "max_attempts": max_attempts,
        "counts": counts,
        "credit": credit,
        "speed_target": speed_target,
        "release": release,
        "release_at": release_at,
        "write_up": write_up,
    }
    earlier = {one["slug"]: one for one in client.json("GET", route("assignments"))}.get(slug, {})
    if not earlier and not (problem and due):
        raise UsageError("A new assignment needs --problem and --due.")
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    changes |= {name: None for name in ("opens_at", "max_attempts", "release_at") if given[name] == _NONE}
    terms, params = earlier.get("terms", {"title": slug}) | changes, {"revision": earlier.get("revision")}
    if section_due:
        times = terms.get("section_due_at", {}) | dict(map(_section_time, section_due))
        terms["section_due_at"] = {name: time for name, time in times.items() if time != _NONE}
    if criterion:
        terms["rubric"] = [_criterion(text, terms.get("rubric", [])) for text in criterion if text != _NONE]
    saved = send_confirmed(client, "PUT", route("assignments", slug), yes, json=terms, params=params)
    say(f"{slug} is due at {local_time(saved['terms']['due_at'])}, for {saved['mine']['points']:g} points.")


@app.command("list")
def list_assignments(as_json: AsJson = False) -> None:
    """List the assignments. With --json, all their terms."""
    found = connect().json("GET", route("assignments"))
    rows = (
        (
            one["slug"],
            terms["title"],
            local_time(terms["opens_at"]),
            local_time(terms["due_at"]),
            names,
            one["mine"]["points"],
        )
        for one in found
        for terms in [one["terms"]]
        for names in [", ".join(item["problem"] for item in terms["problems"])]
    )
    headers = ("name", "title", "opens", "due", "problems", "points")
    print_json(found) if as_json else print_table(headers, rows, "No assignments.")


@app.command()
def delete(slug: Slug) -> None:
    """Delete an assignment that nobody has submitted to."""
    connect().send("DELETE", route("assignments", slug))
    say("Deleted.")


@app.command()
def extend(
    slug: Slug,
    student: Student,
    reason: Reason,
    due: Annotated[str | None, typer.Option(help=f"{_TIME} Or `none`.")] = None,
    extra_attempts: Annotated[int | None, typer.Option(help="In all, at each problem.")] = None,
    yes: Yes = False,
) -> None:
    """Give a student more time or attempts. What is not given stays. With neither, withdraw their extension."""
    asked: dict[str, Any] = {"user": student, "reason": reason}
    if due is not None:
        asked["due_at"] = None if due == _NONE else due
    if extra_attempts is not None:
        asked["extra_attempts"] = extra_attempts
    _adjust(route("assignments", slug, "extensions"), asked, yes)


@app.command()
def override(
    slug: Slug,
    student: Student,
    problem: str,
    score: Annotated[str, typer.Argument(help="A number, or `none` to withdraw an override.")],
    reason: Reason,
    yes: Yes = False,
) -> None:
    """Set a student's score for one problem. It outlasts later submissions and rejudges."""
    asked = {
        "user": student,
        "problem": problem,
        "score": None if score == _NONE else score,
        "reason": reason,
    }
    _adjust(route("assignments", slug, "overrides"), asked, yes)


@app.command("return")
def return_attempt(submission_id: SubmissionId, reason: Reason, yes: Yes = False) -> None:
    """Give an attempt back. The submission no longer costs one, nor earns a score."""
    _adjust(route("submissions", submission_id, "return"), {"reason": reason}, yes)


@app.command()
def reinstate(submission_id: SubmissionId, reason: Reason, yes: Yes = False) -> None:
    """Undo the return of an attempt."""
    _adjust(route("submissions", submission_id, "reinstate"), {"reason": reason}, yes)


@app.command()
def log(slug: Slug, as_json: AsJson = False) -> None:
    """List the extensions, overrides and returned attempts, with their reasons."""
    entries = list(connect().every(route("assignments", slug, "adjustments")))
    rows = ((local_time(one["created_at"]), one["author"], _describe(one), one["reason"]) for one in entries)
    print_json(entries) if as_json else print_table(("when", "by", "what", "why"), rows, "No adjustments.")


def _adjust(path: str, asked: dict[str, Any], yes: bool) -> None:
    say(_describe(send_confirmed(connect(), "POST", path, yes, json=asked)))


def _describe(entry: dict[str, Any]) -> str:
    if entry["kind"] == "extension":
        due = local_time(entry["due_at"]) or "as for everyone"
        return f"{entry['user']}: due {due}, with {entry['extra_attempts']} extra attempts."
    if entry["kind"] == "override":
        return f"{entry['user']}: {entry['problem']} " + (
            "as graded." if entry["score"] is None else f"set to {entry['score']:g}."
        )
    state = "returned" if entry["kind"] == "return" else "no longer returned"
    return f"{entry['user']}: the attempt {entry['submission_id']} is {state}."
