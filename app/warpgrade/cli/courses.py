"""`warpgrade course`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from warpgrade.cli.client import Client, connect, route
from warpgrade.cli.confirming import Preview, YesErase, erase_after_preview
from warpgrade.cli.hosting import opened
from warpgrade.cli.options import AsJson, settings_from
from warpgrade.cli.output import print_json, print_table, say
from warpgrade.errors import NotSignedInError, UsageError

app = typer.Typer(help="Make and manage the courses of a server.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The course's short name.")]
NewName = Annotated[str, typer.Argument(help="A short name such as gpu-2031, or a title to make one from.")]
Title = Annotated[str | None, typer.Option(help="What the pages call it; by default, NAME.")]
Instructor = Annotated[str | None, typer.Option(help="Its instructor's login; by default, yours.")]
OwnData = Annotated[
    Path | None,
    typer.Option("--data", help="On the server's own machine: the folder that holds the database."),
]


def _client_unless_local(data: Path | None) -> Client | None:
    """Whoever runs the server needs no login."""
    if data:
        return None
    try:
        return connect()
    except NotSignedInError:
        from warpgrade.store.database import FILE_NAME

        if (settings := settings_from()).database_url or (settings.data / FILE_NAME).exists():
            return None
        raise


def _named(name: str, title: str | None) -> dict[str, Any]:
    from warpgrade.service.models import slug_of

    return {"title": title or name, "slug": slug_of(name) or None}


def _say_made(slug: str) -> None:
    say(f"The course {slug} is made. Commands name it with --course {slug}.")


@app.command()
def add(name: NewName, title: Title = None, instructor: Instructor = None, data: OwnData = None) -> None:
    """Make a course, with the bundled problems open for practice. For administrators."""
    asked = _named(name, title) | {"instructor": instructor}
    if client := _client_unless_local(data):
        return _say_made(client.json("POST", route("courses"), json=asked)["slug"])
    from pydantic import ValidationError

    from warpgrade.service.course.courses import Courses, NewCourse
    from warpgrade.service.identity.accounts import Accounts

    try:
        new = NewCourse(**asked)
    except ValidationError:
        raise UsageError("A title or a login has 1 to 200 characters, and no control characters.") from None
    with opened(data) as database:
        first = next((one.name for one in Accounts(database).administrators()), None)
        return _say_made(Courses(database).add(new, new.instructor or first).slug)


@app.command("list")
def list_courses(as_json: AsJson = False) -> None:
    """List your courses, or as an administrator all."""
    found = connect().json("GET", route("courses"))
    rows = (
        (one["slug"], one["title"], one["role"], "archived" if one["archived_at"] else "open")
        for one in found
    )
    print_json(found) if as_json else print_table(("course", "title", "role", "state"), rows, "No courses.")


@app.command("set")
def set_course(
    name: Name,
    title: Annotated[str | None, typer.Option(help="Its new title.")] = None,
    instructor: Annotated[
        str | None, typer.Option(help="Add this login as an instructor; for administrators.")
    ] = None,
) -> None:
    """Change a course's title, or give it another instructor."""
    client = connect()
    course = client.json("PATCH", route("courses", name), json={"title": title})
    if instructor:
        client.send("POST", route("courses", name, "instructors"), json={"name": instructor})
    say(f"{course['slug']}: {course['title']}.")


@app.command()
def archive(name: Name, undo: Annotated[bool, typer.Option("--undo", help="Open it again.")] = False) -> None:
    """Close a course to all changes. Everyone in it can still read it."""
    course = connect().json("PATCH", route("courses", name), json={"archived": not undo})
    say(f"{course['slug']} is {'open again' if undo else 'archived'}.")


@app.command()
def copy(
    name: Name,
    new_name: NewName,
    title: Title = None,
    shift_days: Annotated[
        int | None, typer.Option(help="Move every date by these; 364 keeps the weekdays.")
    ] = None,
    first_due: Annotated[
        str | None,
        typer.Option(help="Or so that the first assignment is due on this day, such as 2031-10-17."),
    ] = None,
) -> None:
    """Start a new term with a course's problems, assignments and instructors. For administrators."""
    if (shift_days is None) == (first_due is None):
        raise UsageError("Give either --shift-days or --first-due.")
    asked = _named(new_name, title) | {"shift_days": shift_days, "first_due_on": first_due}
    _say_made(connect().json("POST", route("courses", name, "copies"), json=asked)["slug"])


@app.command()
def export(
    name: Name, out: Annotated[Path | None, typer.Option(help="A new file; NAME.course by default.")] = None
) -> None:
    """Write a course, with all its work, into one file."""
    from warpgrade.service.models import slug_of

    client, path = connect(), out or Path(f"{slug_of(name)}.course")
    try:
        with contextlib.ExitStack() as undo:
            path.touch(0o600, exist_ok=False)
            undo.callback(path.unlink)
            with path.open("wb") as file:
                client.download(route("courses", name, "export"), file)
            undo.pop_all()
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    say(f"Wrote {path}.")


@app.command("import")
def import_course(
    file: Annotated[Path, typer.Argument(help="An export, or the backup of a server with one course.")],
    name: Annotated[str | None, typer.Option(help="Its short name here; by default as it was.")] = None,
    title: Annotated[str | None, typer.Option(help="By default as it was.")] = None,
) -> None:
    """Make a new course from a file. For administrators."""
    from warpgrade.service.models import slug_of

    if name and not slug_of(name):
        raise UsageError("--name needs a Latin letter or a digit. A title in any script goes in --title.")
    client, params = connect(), {"slug": slug_of(name) if name else None, "title": title}
    client.send("GET", route("administrators"))  # a refusal in the middle of a long upload would be lost
    try:
        with file.open("rb") as data:
            made = client.json(
                "POST", route("course-imports"), params=params, files={"file": ("course", data)}, timeout=None
            )
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    _say_made(made["course"]["slug"])
    for line in (f"Users: {made['users']:,}. Submissions: {made['submissions']:,}.", *made["warnings"]):
        say(line)


@app.command()
def erase(name: Name, preview: Preview = False, yes: YesErase = False) -> None:
    """Delete a course and all work in it, for good. For administrators."""
    erase_after_preview(connect(), route("courses", name), preview, yes)


@app.command()
def link(login: str) -> None:
    """Print a link with which a person of any course chooses a password. For administrators."""
    say(connect().json("POST", route("accounts", "link"), json={"name": login})["url"])
