"""`warpgrade login`, `logout`, `submit` and `status`."""

import contextlib
import socket
import time
import uuid
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import typer

from warpgrade.cli.choosing import chosen_course
from warpgrade.cli.client import Client, connect, login_path, route, save_login, saved_login, server_url
from warpgrade.cli.options import AsJson, Files, announce_search, show_and_exit
from warpgrade.cli.output import local_time, print_json, print_table, say
from warpgrade.errors import NotSignedInError, UnavailableError, UsageError, WarpgradeError
from warpgrade.grading.basics import DEFAULT_PROBLEM, MAX_SEED
from warpgrade.grading.reading.packing import read_paths

app = typer.Typer()

_SEARCH_SECONDS = 30


@app.command()
def login(
    url: Annotated[str, typer.Argument(help="The server's address, or an invitation or reset link.")],
    token: Annotated[str | None, typer.Option(help="An API token, in place of a name and password.")] = None,
    name: Annotated[str | None, typer.Option(help="Your name there; asked for if left out.")] = None,
) -> None:
    """Sign in to a server, and remember any --course. With single sign-on, make a token on its Account page."""
    server, label = server_url(url), f"login on {socket.gethostname()}"[:100]
    if server.startswith("http://") and urlsplit(server).hostname not in ("localhost", "127.0.0.1", "::1"):
        say("This address is not HTTPS, so others on the network can read what you send.", aside=True)
    if token is None and "/join/" in url:
        password = typer.prompt("Choose a password", hide_input=True, confirmation_prompt=True, err=True)
        asked = {"link": url.strip(), "password": password, "label": label}
        token = Client(server).json("POST", route("join"), json=asked)["token"]
    elif token is None:
        name = name or typer.prompt("Name", err=True)
        asked = {
            "name": name,
            "password": typer.prompt("Password", hide_input=True, err=True),
            "label": label,
        }
        token = Client(server).json("POST", route("sign-in"), json=asked)["token"]
    try:
        me = Client(server, token, chosen_course()).json("GET", route("me"))
    except NotSignedInError:
        raise
    except UsageError as error:  # the token may be good, and only the course in doubt
        Client(server, token).json("GET", route("courses"))
        save_login(server, str(token))
        if chosen_course():
            raise
        return say(f"Signed in to {server}. {error}")
    save_login(server, str(token), chosen_course())
    return say(f"Signed in to {server} as {me['name']} ({me['role']}).")


@app.command()
def logout() -> None:
    """Revoke this machine's token, and forget it."""
    saved = saved_login()  # not a token from the environment, which other programs may share
    login_path().unlink(missing_ok=True)  # first, so that a shared computer never keeps it
    try:
        if saved:
            Client(*saved[:2]).send("DELETE", route("tokens", "current"))
    except NotSignedInError:
        pass
    except UnavailableError:
        say(
            "The token is forgotten here, but not revoked. Do that later, with `warpgrade token`.", aside=True
        )
        raise
    say("Signed out.")


@app.command()
def submit(
    files: Files,
    problem: Annotated[str, typer.Option(help="The problem's name on the server.")] = DEFAULT_PROBLEM,
    mode: Annotated[
        Literal["sample", "full"], typer.Option(help="The example alone costs no attempt.")
    ] = "full",
    assignment: Annotated[str | None, typer.Option(help="Needed if two open ones hold the problem.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=MAX_SEED, help="For staff only.")] = None,
    wait: Annotated[bool, typer.Option(help="Follow the grade, or only print the submission's id.")] = True,
    as_json: AsJson = False,
) -> None:
    """Send a submission to the server, and follow its grade. Exits as `grade` does."""
    data, client = read_paths(files), connect()
    name = ", ".join(path.absolute().name for path in files)
    submission = client.json(
        "POST",
        route("problems", problem, "submissions"),
        repeatable=True,
        params={"mode": mode, "assignment": assignment, "seed": seed},
        files={"file": (name.encode(errors="replace").decode(), data)},
        headers={"Idempotency-Key": uuid.uuid4().hex},
    )
    if not wait:
        return print_json(submission) if as_json else say(submission["id"])
    purpose = f"for {submission['assignment']}" if submission["assignment"] else "as practice"
    say(f"Stored as {submission['id']}, {purpose}.", aside=True)
    try:
        return _follow_and_exit(client, submission["id"], as_json)
    except typer.Exit:
        if submission["assignment"]:
            with contextlib.suppress(WarpgradeError):  # the exit status is the grade's
                _say_mark(client, submission["assignment"], submission["problem"])
        raise


def _say_mark(client: Client, assignment: str, problem: str) -> None:
    marks = client.json("GET", route("assignments", assignment))["mine"]["marks"]
    for mark in (one for one in marks if one["problem"] == problem):
        parts = ["none yet" if mark["score"] is None else f"{mark['score']:g} of {mark['points']:g}"]
        if days := mark["days_late"]:
            parts.append(f"{days} day{'s' * (days > 1)} late")
        if mark.get("awaits_time"):
            parts.append("still to be timed on a GPU")
        if (left := mark["attempts_left"]) is not None:
            parts.append(f"{left} attempt{'s' * (left != 1)} left")
        say(f"Your mark for {problem}: {', '.join(parts)}.", aside=True)


@app.command()
def status(
    submission_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Follow and show this one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show your marks and latest submissions, or one submission's report."""
    client = connect()
    if submission_id:
        return _follow_and_exit(client, submission_id, as_json)
    me, assignments = client.json("GET", route("me")), client.json("GET", route("assignments"))
    latest = client.json("GET", route("submissions"), params={"user": me["name"], "limit": 10})
    if as_json:
        return print_json({"assignments": assignments, "submissions": latest})
    marks = (
        (
            one["slug"],
            local_time(one["mine"]["due_at"]),
            mark["problem"],
            mark["score"],
            mark["points"],
            mark["attempts_left"],
        )
        for one in assignments
        for mark in one["mine"]["marks"]
    )
    print_table(("assignment", "due", "problem", "score", "of", "attempts left"), marks, "No assignments.")
    for one in assignments:
        if part := one["mine"].get("by_hand"):
            missing = " You have handed in no write-up." * bool(
                one["terms"].get("write_up") and not part["has_write_up"]
            )
            state = "is released" if part["is_released"] else "is not released yet"
            say(
                f"{one['slug']}: the part that staff mark {state}.{missing} See: warpgrade feedback {one['slug']}"
            )
    if any(mark.get("awaits_time") for one in assignments for mark in one["mine"]["marks"]):
        say("Some points for speed are still to come: a right file waits to be timed on a GPU.", aside=True)
    rows = (
        (s["id"], local_time(s["created_at"]), s["problem"], s["mode"], s["verdict"] or s["status"])
        for s in latest
    )
    return print_table(("submission", "sent", "problem", "mode", "result"), rows, "No submissions.")


def _after_the_search(client: Client, path: str, submission: dict[str, Any]) -> dict[str, Any]:
    """On a busy server it may be long in coming, and the report is of use without it."""
    announce_search(submission["verdict"])
    deadline = time.monotonic() + _SEARCH_SECONDS
    with contextlib.suppress(UnavailableError, KeyboardInterrupt):
        while submission["is_searching"] and time.monotonic() < deadline:
            time.sleep(0.5)
            submission = client.json("GET", path)
    if submission["is_searching"]:
        say(f"The search goes on. See its result with: warpgrade status {submission['id']}", aside=True)
    return submission


def _follow_and_exit(client: Client, submission_id: str, as_json: bool) -> None:
    path = route("submissions", submission_id)
    try:
        if (submission := client.json("GET", path))["status"] != "done":
            if submission["needs_gpu"]:
                say("It needs a worker with a real GPU.", aside=True)
            for kind, data in client.events(submission_id):
                if kind == "place":
                    say(f"Waiting: place {data['place']} in the queue.", aside=True)
                elif kind == "queued" and (pause := data.get("retry_seconds")):
                    say(
                        f"The grader had trouble, and tries again in {pause:g} s. It costs nothing.",
                        aside=True,
                    )
                elif kind == "running":
                    say("Grading.", aside=True)
                elif kind == "case":
                    result = "skipped" if data["skipped"] else "ok" if data["passed"] else "failed"
                    say(f"  {data['name']}: {result}", aside=True)
            submission = client.json("GET", path)
        if submission.get("is_searching") and not as_json:
            submission = _after_the_search(client, path, submission)
    except (UnavailableError, KeyboardInterrupt):
        say(
            f"The submission is stored, and will be graded. See it with: warpgrade status {submission_id}",
            aside=True,
        )
        raise
    from warpgrade.report import Report  # slow to import, so the file is sent first

    show_and_exit(Report.model_validate(submission["report"]), as_json)
