"""Why a try at a grade ended with no verdict on the file."""

from warpgrade.errors import SandboxError


class BrokenProblemError(SandboxError):
    """The problem's own code failed, and would fail again. The message is not for students."""
