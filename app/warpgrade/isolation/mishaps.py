"""What the host may do to a job. None of it is the file's fault, and a later try may go well."""

from warpgrade.errors import SandboxError
from warpgrade_sandbox.protocol.slots import Ending


class BusyError(SandboxError):
    """The host gave a sandbox too little time."""


class KilledError(BusyError):
    """Something outside a sandbox killed a process of it."""


def raise_for_mishap(ending: Ending, who: str) -> None:
    if ending.mishap == "killed":
        raise KilledError(f"{who} was killed from outside its sandbox, perhaps for want of memory.")
    if ending.mishap == "starved":
        raise BusyError(
            f"{who} was given too little time to finish: the machine is too busy, or it was stopped."
        )
