"""TAs see all work and adjust it. Only instructors change what the course is, or who is in it."""

from warpgrade.errors import ForbiddenError
from warpgrade.store.tables import User


def require_staff(viewer: User) -> None:
    if not viewer.is_staff:
        raise ForbiddenError("Only a TA or an instructor may do this.")


def require_instructor(viewer: User) -> None:
    if not viewer.is_instructor:
        raise ForbiddenError("Only an instructor may do this.")
