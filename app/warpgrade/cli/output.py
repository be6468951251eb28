"""Tables, lines and files for the commands that talk to a server. All text from there is shown as text."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from warpgrade.cli.text import plain
from warpgrade.errors import UsageError


def say(text: str, *, aside: bool = False) -> None:
    Console(highlight=False, stderr=aside).print(plain(text), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(plain(header), overflow="fold")
    for row in rows:
        table.add_row(
            *(
                plain("" if cell is None else f"{cell:g}" if isinstance(cell, float) else str(cell))
                for cell in row
            )
        )
    # In a pipe nothing is folded, so that ids stay whole.
    Console(highlight=False, width=None if sys.stdout.isatty() else 400).print(
        table if table.rows else if_empty
    )


def write_output(data: bytes, path: Path | None) -> None:
    if path is None:
        sys.stdout.buffer.write(data)
        return
    try:
        path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    say(f"Wrote {path}.", aside=True)


def local_time(text: str | None) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M %Z}" if text else ""
