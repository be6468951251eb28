"""What a batch grades."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import JsonValue

from warpgrade.platforms.downloads import Owner

MAX_ITEMS = 100_000


class Unreadable(Exception):
    """An item's bytes are out of reach, which says nothing of the kernel in them."""


@dataclass(frozen=True)
class Item:
    file: str
    read: Callable[[], bytes]  # raises Unreadable
    id: JsonValue = None
    owner: Owner | None = None
    fields: dict[str, JsonValue] = field(default_factory=dict)  # the rest of a JSON line


@dataclass(frozen=True)
class Listing:
    items: list[Item]
    skipped: list[str] = field(default_factory=list)  # files that are neither source nor a student's
