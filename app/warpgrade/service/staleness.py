"""Keeps a form that was made before somebody else's change from undoing that change."""

import hashlib
import json

from pydantic_core import to_jsonable_python

from warpgrade.errors import StaleError


def version_of(*values: object) -> str:
    """For a thing that has no version of its own: a digest of what its form can change."""
    return hashlib.sha256(json.dumps(to_jsonable_python(values), sort_keys=True).encode()).hexdigest()[:16]


def require_version(expected: str | None, current: str, what: str) -> None:
    """Call it in the transaction that makes the change, with the row locked. None expects nothing."""
    if expected is not None and expected != current:
        raise StaleError(
            f"{what} changed after this page was opened, so nothing was saved. "
            "Look at the change in another tab. To replace it, send this form again."
        )
