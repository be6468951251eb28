"""Shows whose marks a command would lower, or what it would erase, before it does."""

import sys
from typing import Annotated, Any

import typer

from warpgrade.cli.client import Client
from warpgrade.cli.output import say
from warpgrade.errors import UnconfirmedError, UsageError

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask before marks are lowered.")]
YesErase = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
Preview = Annotated[bool, typer.Option("--preview", help="Only show what would be erased.")]


def describe_mark_change(change: Any) -> str:
    before, after = ("no mark" if change[at] is None else f"{change[at]:g}" for at in ("before", "after"))
    return f"{change['user']}, {change['assignment']}, {change['problem']}: from {before} to {after}"


def erase_after_preview(client: Client, path: str, preview_only: bool, yes: bool) -> None:
    """Here a script does not go on unless it says so."""
    preview = client.json("GET", f"{path}/erasure")
    say(preview["summary"])
    if preview_only:
        return
    if not (yes or (sys.stdin.isatty() and typer.confirm("Go ahead?", err=True))):
        raise UsageError("Nothing was erased. To go ahead without being asked, pass --yes.")
    client.send("DELETE", path, params={"confirmed": preview["confirmation"]}, timeout=None)
    say("Erased.")


def send_confirmed(client: Client, method: str, path: str, yes: bool, **options: Any) -> Any:
    """Only a terminal is asked. A script is told, and goes on."""
    params, confirmed = options.pop("params", {}), ""
    while True:
        try:
            return client.json(method, path, params={**params, "confirmed": confirmed}, **options)
        except UnconfirmedError as effects:
            for line in (str(effects), *map(describe_mark_change, effects.lowered)):
                say(line, aside=True)
            if not yes and sys.stdin.isatty() and not typer.confirm("Go ahead?", err=True):
                raise UsageError("Nothing was changed.") from None
            confirmed = effects.confirmation
