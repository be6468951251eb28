"""The commands of whoever runs the server. They open the database itself, and need no token."""

import contextlib
from pathlib import Path
from typing import Annotated, Literal

import typer

from warpgrade.cli.options import Data, Device, Sandbox, SimGpu, settings_from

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
def backup(file: Path, data: Data = None) -> None:
    """Copy the whole database into one new file. The service may be running."""
    from warpgrade.store.backup import back_up

    print(f"Wrote {file}: {_contents(back_up(settings_from(data=data), file))}.")


@app.command()
def restore(file: Path, data: Data = None) -> None:
    """Copy a backup into an empty database, SQLite or PostgreSQL, before its first start."""
    from warpgrade.store import backup

    print(f"Restored {_contents(backup.restore(settings_from(data=data), file))}.")


def _contents(rows: dict[str, int]) -> str:
    return ", ".join(f"{rows[table]:,} {table}" for table in ("users", "submissions", "grades"))


@users.command("add")
def add_user(
    name: str,
    role: Annotated[Literal["student", "ta", "instructor"], typer.Option()] = "student",
    data: Data = None,
) -> None:
    """Add a user, and print their token."""
    from warpgrade.service.accounts import Accounts
    from warpgrade.service.credentials import Credentials
    from warpgrade.store.database import Database

    with contextlib.closing(Database.of(settings_from(data=data))) as database:
        print(Credentials(database).grant(Accounts(database).add(name, role), "user add").token)


@users.command()
def link(name: str, data: Data = None) -> None:
    """Print a link with which the user chooses a new password."""
    from warpgrade.service.accounts import Accounts
    from warpgrade.service.credentials import Credentials
    from warpgrade.store.database import Database

    settings = settings_from(data=data)
    with contextlib.closing(Database.of(settings)) as database:
        path = Credentials(database).link_for(Accounts(database).named(name)).path
    print((settings.public_url or f"http://localhost:{settings.port}").rstrip("/") + path)
