"""TAs see all work and adjust it. Only instructors change what the course is, or who is in it.

An administrator makes and ends courses, and sees into one only as a member of it.
"""

from warpgrade.errors import ForbiddenError
from warpgrade.service.identity.caller import Caller
from warpgrade.store.tables import User


def require_staff(viewer: User) -> None:
    if not viewer.is_staff:
        raise ForbiddenError("Only a TA or an instructor may do this.")


def require_instructor(viewer: User) -> None:
    if not viewer.is_instructor:
        raise ForbiddenError("Only an instructor may do this.")


def require_admin(caller: Caller) -> None:
    if not caller.is_admin:
        raise ForbiddenError("Only an administrator may do this.")
