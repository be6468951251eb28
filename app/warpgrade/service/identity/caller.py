"""Who makes a request, and which of their courses they mean."""

from dataclasses import dataclass, replace
from typing import Self

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.service.models import slug_of
from warpgrade.store.tables import Account, Token, User


class NoCourseError(UsageError):
    """The request names no course, and none goes without saying."""


@dataclass(frozen=True)
class Caller:
    account: Account
    token: Token
    users: tuple[User, ...]  # one for each course that the token opens, with that course loaded
    course_name: str | None = None

    def naming(self, course_name: str | None) -> Self:
        """A course that is not theirs is refused as one that does not exist."""
        named = replace(self, course_name=course_name or None)
        if course_name and named.user_if_any is None:
            raise NotFoundError(f"You are in no such course. {self._listing}")
        return named

    @property
    def _listing(self) -> str:
        return f"Your courses are: {', '.join(one.course.slug for one in self.users) or 'none yet'}."

    @property
    def is_admin(self) -> bool:
        return self.account.is_admin and self.token.user_id is None

    @property
    def current(self) -> list[User]:
        """In the courses that are not archived, if there are any."""
        return [one for one in self.users if not one.course.archived_at] or list(self.users)

    @property
    def user_if_any(self) -> User | None:
        """With no course named: in the first course or, for somebody who is not in it, in their only one."""
        if self.course_name is not None:
            return next((one for one in self.users if one.course.slug == slug_of(self.course_name)), None)
        only = self.current[0] if len(self.current) == 1 else None
        return next((one for one in self.users if one.course.is_first), only)

    @property
    def user(self) -> User:
        if user := self.user_if_any:
            return user
        raise NoCourseError(f"Say which course you mean, with `--course` or `?course=`. {self._listing}")
