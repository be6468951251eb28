"""The commands of whoever runs the server. They open the database itself, and need no token."""

import contextlib
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from warpgrade.cli.choosing import CourseOption, chosen_course
from warpgrade.cli.options import Data, Device, Sandbox, SimGpu, settings_from
from warpgrade.errors import UsageError

if TYPE_CHECKING:
    from warpgrade.store.database import Database

_STREAM = Path("-")

app = typer.Typer()
users = typer.Typer(help="Manage who can sign in, on the server's own machine.", no_args_is_help=True)
app.add_typer(users, name="user")


@app.command()
def serve(
    data: Data = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on; loopback by default.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="8000 by default; 0 takes a free one.")
    ] = None,
    worker: Annotated[bool, typer.Option(help="Whether this process grades too.")] = True,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Run the service: the pages, the API and a worker."""
    from warpgrade.cli.serve import run_server

    settings = settings_from(data=data, host=host, port=port, device=device, sandbox=sandbox, sim_gpu=sim_gpu)
    run_server(settings, with_worker=worker)


@app.command()
def worker(data: Data = None, device: Device = None, sandbox: Sandbox = None, sim_gpu: SimGpu = None) -> None:
    """Grade for the service whose database WARPGRADE_DATABASE_URL or --data names."""
    from warpgrade.cli.serve import run_worker

    run_worker(settings_from(data=data, device=device, sandbox=sandbox, sim_gpu=sim_gpu))


@app.command()
def worker_health(data: Data = None) -> None:
    """Show the workers of this machine or container. Exits with 0 if there is one and all can grade, else 1."""
    from warpgrade.queue.fleet import Fleet
    from warpgrade.store.database import Database

    settings, workers = settings_from(data=data), []
    with contextlib.closing(Database.of(settings, revision=None)) as database, database.reading() as session:
        if database.revision:
            everyone = Fleet(database, settings).workers(session)
            workers = [one for one in everyone if one.host == socket.gethostname()]
    for one in workers:
        state = "overdue for a self-test" if one.state == "ready" and not one.is_tested else one.state
        print(f"{one.id} is {state}. {one.detail}".strip())
    if not workers:
        print("No worker is running here.")
    raise typer.Exit(0 if workers and all(one.state == "ready" and one.is_tested for one in workers) else 1)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")], data: Data = None
) -> None:
    """Copy the whole database into one new file. The service may be running."""
    from warpgrade.store.backup import back_up

    settings = settings_from(data=data)
    if file != _STREAM:
        print(f"Wrote {file}: {_contents(back_up(settings, file))}.")
        return
    if sys.stdout.isatty():
        raise UsageError("A backup is not text. Redirect it to a file; with `docker compose exec`, pass -T.")
    with tempfile.TemporaryDirectory() as folder:
        rows = back_up(settings, copy := Path(folder) / "backup")
        try:
            with copy.open("rb") as source, open(sys.stdout.fileno(), "wb", closefd=False) as output:
                shutil.copyfileobj(source, output)
        except OSError as error:
            raise UsageError(f"Cannot write the backup: {error.strerror}.") from None
    print(f"Wrote {_contents(rows)}.", file=sys.stderr)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")], data: Data = None
) -> None:
    """Copy a backup into an empty database, SQLite or PostgreSQL, before its first start."""
    from warpgrade.store import backup

    with tempfile.TemporaryDirectory() as folder:
        if file == _STREAM:
            with (file := Path(folder) / "standard-input").open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
        print(f"Restored {_contents(backup.restore(settings_from(data=data), file))}.")


def _contents(rows: dict[str, int]) -> str:
    return ", ".join(f"{rows[table]:,} {table}" for table in ("users", "submissions", "grades"))


@users.command("add")
def add_user(
    name: str,
    role: Annotated[Literal["student", "ta", "instructor"], typer.Option()] = "student",
    course: CourseOption = None,
    data: Data = None,
) -> None:
    """Add a user to a course, and print their token."""
    from warpgrade.service.course.courses import Courses
    from warpgrade.service.course.users import Users
    from warpgrade.service.identity.credentials import Credentials
    from warpgrade.store.scope import CourseDatabase

    with opened(data) as database:
        its_course = CourseDatabase(database, Courses(database).named(course or chosen_course()))
        print(Credentials(database).grant(Users(its_course).add(name, role).account, "user add").token)


@users.command()
def link(name: str, data: Data = None) -> None:
    """Print a link with which the user chooses a new password."""
    from warpgrade.service.identity.accounts import Accounts
    from warpgrade.service.identity.credentials import Credentials

    settings = settings_from(data=data)
    with opened(data) as database:
        path = Credentials(database).link_for(Accounts(database).named(name)).path
    print((settings.public_url or f"http://localhost:{settings.port}").rstrip("/") + path)


@users.command()
def admin(
    name: str,
    remove: Annotated[bool, typer.Option("--remove", help="Take the right away.")] = False,
    data: Data = None,
) -> None:
    """Make a user an administrator, who can make, copy and erase courses."""
    from warpgrade.service.identity.accounts import Accounts

    with opened(data) as database:
        account = Accounts(database).set_admin(name, not remove)
    print(f"{account.name} is {'no longer ' * remove}an administrator.")


def opened(data: Path | None) -> "contextlib.closing[Database]":
    from warpgrade.store.database import Database

    return contextlib.closing(Database.of(settings_from(data=data)))
