"""`warpgrade roster`, `gradebook`, `class` and `token`."""

import itertools
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from warpgrade.cli.client import Client, connect, route
from warpgrade.cli.confirming import Preview, Yes, YesErase, erase_after_preview, send_confirmed
from warpgrade.cli.options import AsJson, AssignmentFilter
from warpgrade.cli.output import local_time, print_json, print_table, say, write_output
from warpgrade.errors import NotFoundError, UsageError
from warpgrade.grading.basics import read_file
from warpgrade.platforms.tables import write_table

roster = typer.Typer(help="Manage who is in the course.", no_args_is_help=True)
gradebook = typer.Typer(help="Show and export the marks.", no_args_is_help=True)
the_class = typer.Typer(help="See how the class is doing.", no_args_is_help=True)
tokens = typer.Typer(help="Manage API tokens.", no_args_is_help=True)

Out = Annotated[Path | None, typer.Option(help="Write to this file, not to standard output.")]
ProblemFilter = Annotated[str | None, typer.Option(help="Only this problem.")]
Role = Literal["student", "ta", "instructor"]


def _list(found: list[dict[str, Any]], columns: tuple[str, ...], as_json: bool, if_empty: str) -> None:
    rows = ([local_time(one[c]) if c.endswith("_at") else one[c] for c in columns] for one in found)
    print_json(found) if as_json else print_table([c.replace("_", " ") for c in columns], rows, if_empty)


def user_id_of(client: Client, name: str) -> int:
    alike = [
        one for one in client.every(route("users"), search=name) if one["name"].casefold() == name.casefold()
    ]
    if not (found := [one for one in alike if one["name"] == name] or alike):
        raise NotFoundError(f"There is no user named {name}.")
    return int(found[0]["id"])


@roster.command("import")
def import_roster(
    file: Annotated[Path, typer.Argument(help="Canvas's gradebook export, or any CSV.")],
    yes: Yes = False,
) -> None:
    """Add the students of a file, and update those who are known. Nobody is removed."""
    result = send_confirmed(
        connect(), "POST", route("roster"), yes, files={"file": ("roster.csv", read_file(file))}
    )
    say(f"{len(result['added'])} added, {len(result['updated'])} updated, {result['unchanged']} unchanged.")
    if result["missing"]:
        say(f"Not in the file, and left as they are: {', '.join(result['missing'])}.")
    for warning in result.get("warnings", ()):
        say(warning)


@roster.command("list")
def list_roster(search: str | None = None, as_json: AsJson = False) -> None:
    """List everyone."""
    found = list(connect().every(route("users"), search=search))
    _list(found, ("name", "display_name", "email", "role", "active", "has_joined"), as_json, "Nobody.")


@roster.command("add")
def add_to_roster(
    name: str, role: Role = "student", display_name: str | None = None, email: str | None = None
) -> None:
    """Add one user, and print their invitation link."""
    client = connect()
    user = client.json(
        "POST",
        route("users"),
        json={"name": name, "role": role, "display_name": display_name, "email": email},
    )
    say(client.json("POST", route("users", user["id"], "link"))["url"])


@roster.command("set")
def set_user(
    name: str,
    role: Role | None = None,
    active: bool | None = None,
    email: str | None = None,
    login: Annotated[str | None, typer.Option(help="Their new login.")] = None,
    section: Annotated[str | None, typer.Option(help="Several are separated by commas.")] = None,
    yes: Yes = False,
) -> None:
    """Change a user's role, section, email or login, or switch them off."""
    client, changes = (
        connect(),
        {"role": role, "active": active, "email": email, "name": login, "section": section},
    )
    given = {key: value for key, value in changes.items() if value is not None}
    user = send_confirmed(client, "PATCH", route("users", user_id_of(client, name)), yes, json=given)
    say(f"{user['name']}: {user['role']}, {'active' if user['active'] else 'switched off'}.")


@roster.command()
def merge(
    name: Annotated[str, typer.Argument(help="The login that is deleted.")],
    into: Annotated[str, typer.Option(help="The login that stays.")],
    yes: Yes = False,
) -> None:
    """Make one account of a person's two."""
    client = connect()
    path = route("users", user_id_of(client, name), "merge")
    user = send_confirmed(client, "POST", path, yes, json={"into": user_id_of(client, into)})
    say(f"The two accounts are now {user['name']}.")


@roster.command()
def erase(name: str, preview: Preview = False, yes: YesErase = False) -> None:
    """Delete a student and all their work in the course, for good."""
    client = connect()
    erase_after_preview(client, route("users", user_id_of(client, name)), preview, yes)


@roster.command()
def invite(
    name: Annotated[
        str | None, typer.Argument(help="Print a new link for this user, as for a lost password.")
    ] = None,
    out: Out = None,
    again: Annotated[
        bool, typer.Option("--again", help="First revoke the links of all who have not joined.")
    ] = False,
    names: Annotated[bool, typer.Option("--names", help="Add a column of full names.")] = False,
) -> None:
    """Make a CSV of links, for a mail merge, for the students who have neither joined nor a live link."""
    client = connect()
    if name is not None:
        return say(client.json("POST", route("users", user_id_of(client, name), "link"))["url"])
    if out and (out.exists() or not out.parent.is_dir()):  # links are shown once, so none may be lost
        raise UsageError(f"--out takes a new file in a folder that exists, not {out}.")
    columns = {"login": "user", "email": "email", "link": "url", "expires": "expires_at"}
    columns |= {"name": "name"} if names else {}
    rows: list[list[Any]] = [list(columns)]
    try:
        while links := client.json("POST", route("roster", "invitations"), params={"again": again}):
            rows += [[link[key] for key in columns.values()] for link in links]
            again = False
    finally:
        write_output(write_table(rows), out)
    for login in client.json("GET", route("roster", "left-out")):
        say(
            f"{login} is left out: the account reaches beyond your courses, so an administrator must make "
            "its link, with `warpgrade course link`.",
            aside=True,
        )
    return None


@gradebook.command("show")
def show_gradebook(
    assignment: AssignmentFilter = None,
    search: str | None = None,
    sort: Annotated[
        str | None, typer.Option(help="login, name, section or total; --sort=-total falls.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show each student's score for each assignment. With --json, for each problem too."""
    found = list(connect().every(route("gradebook"), assignment=assignment, search=search, sort=sort))
    rows = ([one["user"], *(progress["score"] for progress in one["assignments"].values())] for one in found)
    headers = ["student", *(found[0]["assignments"] if found else ())]
    print_json(found) if as_json else print_table(headers, rows, "No students.")
    marks = (mark for one in found for progress in one["assignments"].values() for mark in progress["marks"])
    parts = (progress.get("by_hand") for one in found for progress in one["assignments"].values())
    by_hand = sum(part["is_unsettled"] for part in parts if part)
    _warn_of(by_hand + sum(any(map(mark.get, ("pending", "needs_rejudge", "awaits_time"))) for mark in marks))


@gradebook.command()
def export(
    form: Annotated[Literal["csv", "canvas", "moodle"], typer.Option("--format")] = "csv",
    assignment: AssignmentFilter = None,
    worksheet: Annotated[
        Path | None, typer.Option(help="For Moodle: the grading worksheet from there.")
    ] = None,
    points: Annotated[
        float | None, typer.Option(help="Scale one assignment's scores to these points, as it has in Canvas.")
    ] = None,
    out: Out = None,
) -> None:
    """Write the marks as plain CSV, for Canvas's import, or into Moodle's worksheet."""
    client = connect()
    if form != "moodle" and not worksheet:
        scope = {"assignment": assignment, "points": points}
        response = client.send("GET", route("gradebook", "export"), params={"format": form, **scope})
        if form == "canvas":
            for warning in client.json("GET", route("gradebook", "canvas-warnings"), params=scope):
                say(warning, aside=True)
        _warn_of(int(response.headers["Unsettled-Marks"]))
        return write_output(response.content, out)
    if not (assignment and worksheet and form == "moodle"):
        raise UsageError("--format moodle goes with --assignment and --worksheet.")
    if points is not None:
        raise UsageError("Moodle's worksheet has its own points, so leave out --points.")
    files = {"file": ("worksheet.csv", read_file(worksheet))}
    filled = client.json("POST", route("assignments", assignment, "moodle-worksheet"), files=files)
    for row in filled["unmatched"]:
        say(f"No student fits {row}.", aside=True)
    for login in filled["missing"]:
        say(f"The worksheet has no row for the mark of {login}.", aside=True)
    _warn_of(filled["unsettled"])
    return write_output(filled["csv"].encode(), out)


def _warn_of(unsettled: int) -> None:
    if unsettled:
        say(
            f"Marks that may still change: {unsettled}. They wait for a grade, a time, a rejudge, a marker or a release.",
            aside=True,
        )


@the_class.command()
def mistakes(
    problem: ProblemFilter = None, assignment: AssignmentFilter = None, as_json: AsJson = False
) -> None:
    """The mistakes that most students make. With --json, who made each."""
    found = list(connect().every(route("class", "mistakes"), problem=problem, assignment=assignment))
    _list(found, ("problem", "code", "students", "submissions", "summary"), as_json, "No mistakes yet.")


@the_class.command()
def stuck(
    problem: ProblemFilter = None, assignment: AssignmentFilter = None, as_json: AsJson = False
) -> None:
    """Who has failed a problem three times or more, and not solved it."""
    found = list(connect().every(route("class", "stuck"), problem=problem, assignment=assignment))
    _list(
        found,
        ("user", "problem", "failures", "last_mistake", "last_at", "last_submission"),
        as_json,
        "Nobody is stuck.",
    )


@the_class.command()
def submissions(
    user: Annotated[str | None, typer.Option(help="Only this student's.")] = None,
    problem: ProblemFilter = None,
    assignment: AssignmentFilter = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """The latest submissions. `warpgrade status ID` shows one."""
    every = connect().every(route("submissions"), user=user, problem=problem, assignment=assignment)
    columns = ("id", "created_at", "user", "problem", "mode", "assignment", "status", "verdict")
    _list(list(itertools.islice(every, limit)), columns, as_json, "No submissions.")


@the_class.command()
def sources(
    out: Annotated[Path, typer.Option(help="The zip to write.")] = Path("sources.zip"),
    problem: ProblemFilter = None,
    assignment: AssignmentFilter = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Only each student's last, for each problem.")
    ] = False,
) -> None:
    """Fetch the full submissions, a folder for each student, for a plagiarism checker."""
    params = {"problem": problem, "assignment": assignment, "latest": latest}
    write_output(connect().send("GET", route("class", "sources"), params=params).content, out)


@the_class.command()
def queue(as_json: AsJson = False) -> None:
    """The state of the queue and its workers."""
    status = connect().json("GET", route("queue"))
    if as_json:
        return print_json(status)
    say(f"{sum(status['waiting'].values())} waiting, {sum(status['running'].values())} running.")
    return _list(
        status["workers"],
        ("id", "state", "device", "sandbox", "busy", "slots", "detail"),
        False,
        "No worker is alive.",
    )


@tokens.command("create")
def create_token(
    label: str,
    days: Annotated[int | None, typer.Option(help="Until it expires.")] = None,
    user: Annotated[str | None, typer.Option(help="For somebody else; instructors only.")] = None,
    per_minute: Annotated[int | None, typer.Option(help="Its own rate limit; instructors only.")] = None,
    max_queued: Annotated[
        int | None, typer.Option(help="Its own limit on waiting work; instructors only.")
    ] = None,
    priority: Annotated[
        Literal["high", "normal", "low"] | None, typer.Option(help="Instructors only.")
    ] = None,
) -> None:
    """Make a token, and print it."""
    client = connect()
    asked = {
        "label": label,
        "days": days,
        "per_minute": per_minute,
        "max_queued": max_queued,
        "priority": priority,
    }
    say(
        client.json("POST", route("tokens"), json=asked | {"user_id": user and user_id_of(client, user)})[
            "token"
        ]
    )


@tokens.command("list")
def list_tokens(user: str | None = None, as_json: AsJson = False) -> None:
    """List your tokens, or as an instructor another user's."""
    client = connect()
    found = client.json("GET", route("tokens"), params={"user_id": user and user_id_of(client, user)})
    _list(
        found,
        ("id", "label", "created_at", "expires_at", "per_minute", "max_queued", "priority"),
        as_json,
        "No tokens.",
    )


@tokens.command()
def revoke(token_id: Annotated[int, typer.Argument(metavar="ID")]) -> None:
    """Revoke a token."""
    connect().send("DELETE", route("tokens", token_id))
    say("Revoked.")
