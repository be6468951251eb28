"""The commands that take problems to and from a server, and rejudge them."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from warpgrade.authoring.findings import CheckReport
from warpgrade.cli.client import Client, connect, route
from warpgrade.cli.confirming import Yes, describe_mark_change, send_confirmed
from warpgrade.cli.options import EXIT_FAILED, AsJson, AssignmentFilter
from warpgrade.cli.output import local_time, print_json, print_table, say
from warpgrade.cli.render_check import print_check
from warpgrade.cli.text import plain
from warpgrade.problems.archive import pack, unpack, write_folder
from warpgrade.problems.folder import check_slug, read_folder

problems = typer.Typer()
rejudges = typer.Typer(help="Grade a problem's submissions again.", no_args_is_help=True)

_POLL_SECONDS = 0.5
Slug = Annotated[str, typer.Argument(help="The problem's name on the server.")]
RejudgeId = Annotated[str, typer.Argument(metavar="ID")]
Practice = Annotated[bool | None, typer.Option(help="Whether students may use it outside an assignment.")]


@problems.command()
def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR")], practice: Practice = None, as_json: AsJson = False
) -> None:
    """Have the server check a problem, and publish it if it passes. Exits with 1 if it does not."""
    slug, client = folder.resolve().name, connect()
    archive = pack(slug, read_folder(folder))
    draft = client.json("POST", route("problems", slug, "drafts"), files={"file": (f"{slug}.zip", archive)})
    with Console(stderr=True).status("") as status:
        while draft["status"] != "done":
            status.update(plain(draft["progress"] or "Waiting for a worker"))
            time.sleep(_POLL_SECONDS)
            draft = client.json("GET", route("drafts", draft["id"]))
    print_json(draft) if as_json else print_check(CheckReport.model_validate(draft["check"]))
    if not draft["version_id"]:
        say("Nothing was published.", aside=as_json)
        raise typer.Exit(EXIT_FAILED)
    problem = client.json("PATCH", route("problems", slug), json={"practice": practice})
    audience = (
        "It is open for practice."
        if problem["practice"]
        else "Students see it once an assignment that holds it opens."
    )
    say(f"Published {slug}, version {draft['version_id']}. {audience}", aside=as_json)


@problems.command()
def pull(
    slug: Slug,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default, named as the problem.")
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="With the answers; for staff only.")] = False,
) -> None:
    """Fetch a copy that grades at home. No file is ever overwritten."""
    check_slug(slug)
    folder = folder or Path(slug)
    archive = connect().send("GET", route("problems", slug, "archive"), params={"whole": whole}).content
    write_folder(unpack(archive)[1], folder)
    shown = folder if folder.is_absolute() else f"./{folder}"  # a bare name could mean a bundled problem
    say(f"Wrote {folder}. Grade a file with: warpgrade grade FILE --problem {shown}")


@problems.command("list")
def list_problems(as_json: AsJson = False) -> None:
    """List the server's problems."""
    found = sorted(connect().json("GET", route("problems")), key=lambda one: one["order"])
    columns = ("slug", "title", "version", "practice", "progress")
    print_json(found) if as_json else print_table(
        columns, ([one[c] for c in columns] for one in found), "No problems."
    )


@problems.command("set")
def set_problem(
    slug: Slug,
    practice: Practice = None,
    released: Annotated[
        bool | None, typer.Option(help="Show everyone its walkthrough and reference now.")
    ] = None,
    leaderboard: Annotated[bool | None, typer.Option(help="Show students its leaderboard.")] = None,
    retired: Annotated[
        bool | None, typer.Option(help="End its practice, and keep it out of new assignments.")
    ] = None,
) -> None:
    """Change who may use a problem, and what they see of it."""
    switches = {"practice": practice, "released": released, "leaderboard": leaderboard}
    switches |= {} if retired is None else {"retired": retired}
    problem = connect().json("PATCH", route("problems", slug), json=switches)
    say(f"{slug}: " + ", ".join(f"{name} {'on' if problem[name] else 'off'}" for name in switches) + ".")


@problems.command()
def versions(slug: Slug, as_json: AsJson = False) -> None:
    """List a problem's versions, the newest first."""
    found = connect().json("GET", route("problems", slug, "versions"))
    rows = (
        (
            one["id"],
            one["author"] or "bundled",
            local_time(one["created_at"]),
            "live" if one["is_live"] else "",
        )
        for one in found
    )
    print_json(found) if as_json else print_table(("version", "by", "when", "state"), rows, "No versions.")


@problems.command("make-live")
def make_live(slug: Slug, version: str) -> None:
    """Go back, or forward, to one of a problem's versions. No grade changes."""
    connect().send("POST", route("problems", slug, "versions", version, "publish"))
    say(f"Version {version} of {slug} is live. Earlier grades stand until you rejudge.")


@rejudges.command()
def preview(slug: Slug, assignment: AssignmentFilter = None, as_json: AsJson = False) -> None:
    """Grade the full submissions again on the current version, and show whose grade would change."""
    client = connect()
    rejudge = client.json("POST", route("problems", slug, "rejudges"), params={"assignment": assignment})
    say(f"Started the rejudge {rejudge['id']}. It goes on if you interrupt this.", aside=True)
    _show(client, rejudge, as_json)


@rejudges.command()
def show(rejudge_id: RejudgeId, as_json: AsJson = False) -> None:
    """Wait for a rejudge, and show its changes."""
    client = connect()
    _show(client, client.json("GET", route("rejudges", rejudge_id)), as_json)


def _show(client: Client, rejudge: dict[str, Any], as_json: bool) -> None:
    with Console(stderr=True).status("") as status:
        while rejudge["status"] == "running":
            status.update(f"{rejudge['done']} of {rejudge['total']} graded")
            time.sleep(_POLL_SECONDS)
            rejudge = client.json("GET", route("rejudges", rejudge["id"]))
    changes = list(client.every(route("rejudges", rejudge["id"], "changes")))
    marks = client.json("GET", route("rejudges", rejudge["id"], "marks"))
    if as_json:
        return print_json({**rejudge, "changes": changes, "marks": marks})
    if rejudge["status"] == "superseded":
        return say("It is superseded: the problem has changed, or a later rejudge has been applied.")
    columns = ("user", "submission", "verdict_before", "verdict_after", "share_before", "share_after")
    print_table(
        [c.replace("_", " ") for c in columns],
        ([one[c] for c in columns] for one in changes),
        "No grade changes.",
    )
    for change in marks:
        say(describe_mark_change(change))
    failed = (
        f" The grader failed on {rejudge['failed']}, which keep their grade." if rejudge["failed"] else ""
    )
    advice = (
        f" Apply it with: warpgrade rejudge apply {rejudge['id']}" if rejudge["status"] == "ready" else ""
    )
    return say(f"{rejudge['changed']} of {rejudge['total']} differ.{failed}{advice}")


@rejudges.command()
def apply(rejudge_id: RejudgeId, yes: Yes = False) -> None:
    """Make a rejudge's grades count. The earlier ones are kept."""
    rejudge = send_confirmed(connect(), "POST", route("rejudges", rejudge_id, "apply"), yes)
    say(f"Applied: {rejudge['changed']} of {rejudge['total']} changed.")


@rejudges.command()
def discard(rejudge_id: RejudgeId) -> None:
    """Stop a rejudge that has not been applied, and drop its results."""
    connect().send("DELETE", route("rejudges", rejudge_id))
    say("Discarded.")
