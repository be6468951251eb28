"""Stops a change until its author has seen what it would do."""

from collections.abc import Sequence

from pydantic import BaseModel

from warpgrade.errors import UnconfirmedError
from warpgrade.service.staleness import version_of


def confirmation_of(warnings: Sequence[str], lowered: Sequence[BaseModel] = (), about: object = None) -> str:
    """It fits only these effects, and the state named by `about`."""
    return version_of(warnings, lowered, about)


def require_confirmed(
    confirmed: str | None, warnings: Sequence[str], lowered: Sequence[BaseModel] = (), about: object = None
) -> None:
    """None asks nothing."""
    if confirmed is None or not (warnings or lowered):
        return
    if confirmed != (confirmation := confirmation_of(warnings, lowered, about)):
        falls = [f"This lowers {len(lowered)} mark{'s' * (len(lowered) > 1)}."] * bool(lowered)
        raise UnconfirmedError(" ".join([*warnings, *falls]), confirmation, lowered)
