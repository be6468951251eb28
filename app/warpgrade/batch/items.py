"""What a batch grades."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import JsonValue

from warpgrade.platforms.downloads import Owner
from warpgrade.problems.folder import Problem

MAX_ITEMS = 100_000
_CANVAS_COPY = re.compile(r"-\d+(?=\.\w+$)")  # it numbers a name that the student has used before


class Unreadable(Exception):
    """An item's bytes are out of reach, which says nothing of the kernel in them."""


@dataclass(frozen=True)
class Unmatched:
    """Why an item is for none of many problems."""

    code: str
    message: str


@dataclass(frozen=True)
class Item:
    file: str
    read: Callable[[], bytes]  # raises Unreadable
    id: JsonValue = None
    owner: Owner | None = None
    fields: dict[str, JsonValue] = field(default_factory=dict)  # the rest of a JSON line
    is_line: bool = False
    # In a batch of many problems, it has one of these two.
    problem: Problem | None = None
    unmatched: Unmatched | None = None

    @property
    def path(self) -> str:
        """As the student had it."""
        if not self.owner:
            return self.file
        return _CANVAS_COPY.sub("", self.owner.file) if self.owner.platform == "canvas" else self.owner.file


@dataclass(frozen=True)
class Listing:
    items: list[Item]
    skipped: list[str] = field(default_factory=list)  # files that are neither source nor a student's
