"""A student's sections are one text, as rosters give them: `Lab 2`, or `Lab 2, Lecture A, and Tutorial 1`."""

import re
from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.service.course.search import natural_order
from warpgrade.store.tables import User

_BETWEEN = re.compile(r"\s*[,;]\s*(?:and\s+)?|\s+and\s+")


def _parts(text: str) -> str:
    return "".join(f"\0{' '.join(part.split())}" for part in _BETWEEN.split(text.casefold())) + "\0"


def is_in(section: str, sections: str | None) -> bool:
    """A section's own name may hold a comma or an `and` too."""
    return bool(sections and _parts(section) in _parts(sections))


def is_same(section: str, other: str) -> bool:
    return _parts(section) == _parts(other)


def sections_in_use(session: Session) -> list[str]:
    """Each text of the roster."""
    texts = select(User.section).where(User.active, User.role == "student").distinct()
    return [text for text in session.scalars(texts) if text]


def section_names(texts: Iterable[str]) -> list[str]:
    """Each once, however it is spelt. Of its spellings, one with capitals is shown."""
    spellings = sorted((part for text in texts for part in _BETWEEN.split(text) if part), reverse=True)
    return sorted({_parts(one): " ".join(one.split()) for one in spellings}.values(), key=natural_order)
