"""The errors whose message is meant for the user. A wrong kernel is a verdict, never one of these."""

from collections.abc import Sequence


class WarpgradeError(Exception):
    pass


class UsageError(WarpgradeError):
    """The request cannot be met as it stands."""


class NotFoundError(UsageError):
    pass


class InvalidProblemError(UsageError):
    """A problem's folder is faulty."""


class NotSignedInError(UsageError):
    pass


class ForbiddenError(UsageError):
    pass


class ConflictError(UsageError):
    """The request is at odds with what is stored."""


class StaleError(ConflictError):
    """The request was made for an earlier version of what it would change."""


class TooManyError(UsageError):
    def __init__(self, message: str, retry_seconds: int) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class UnconfirmedError(ConflictError):
    """The request has effects that its author must see first. Sent again with `confirmation`, it goes through."""

    def __init__(self, message: str, confirmation: str, lowered: Sequence[object]) -> None:
        super().__init__(message)
        self.confirmation, self.lowered = confirmation, lowered


class SandboxError(WarpgradeError):
    """A sandbox did not start, or broke down."""


class UnavailableError(WarpgradeError):
    """A server or database does not answer."""
