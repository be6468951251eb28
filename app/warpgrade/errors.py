"""The errors whose message is meant for the user. A wrong kernel is a verdict, never one of these."""


class WarpgradeError(Exception):
    pass


class UsageError(WarpgradeError):
    """The request cannot be met as it stands."""


class NotFoundError(UsageError):
    pass


class InvalidProblemError(UsageError):
    """A problem's folder is faulty."""


class SandboxError(WarpgradeError):
    """A sandbox did not start, or broke down."""
