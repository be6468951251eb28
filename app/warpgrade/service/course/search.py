"""Finds and orders people as they are typed. Done here, since SQLite folds the case of ASCII alone."""

import re
import unicodedata

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.store.tables import User

# Letters that Unicode does not take apart into a base and an accent, and the apostrophes that phones type.
_BASES = str.maketrans("\u0131øłđ\u2018\u2019\u02bc", "iold'''")


def plain_letters(text: str) -> str:
    """Without case or accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(one for one in letters if not unicodedata.combining(one)).translate(_BASES)


def natural_order(text: str) -> list[tuple[int, str]]:
    """A key that puts `Lab 2` before `lab 10`."""
    parts = re.split("0*([0-9]+)", plain_letters(text))
    return [(len(part) if at % 2 else 0, part) for at, part in enumerate(parts)]


def users_matching(session: Session, search: str) -> set[int]:
    """The ids of those with each of its words in their login, name, email or section."""
    words = plain_letters(search).split()
    rows = session.execute(select(User.id, User.name, User.display_name, User.email, User.section))
    texts = ((number, plain_letters(" ".join(filter(None, fields)))) for number, *fields in rows)
    return {number for number, text in texts if all(word in text for word in words)}
