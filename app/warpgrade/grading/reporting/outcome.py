"""What the two sandboxes said in one grade."""

from dataclasses import dataclass, field

from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.capture import (
    Captured,
    Returned,
)
from warpgrade_sandbox.protocol.replay import Checked, Replayed
from warpgrade_sandbox.protocol.slots import Ending
from warpgrade_sandbox.protocol.speed import Build
from warpgrade_sandbox.protocol.trace import Recording


@dataclass
class Outcome:
    """What the two stages said. All from capture is a claim by the student's code."""

    returned: Returned | None = None
    notes: dict[str, Remark] = field(default_factory=dict)
    claims: dict[str, Remark | None] = field(default_factory=dict)  # for each recorded case, its failure
    launched: set[str] = field(default_factory=set)  # as each recording has it
    caveats: dict[str, list[Remark]] = field(default_factory=dict)  # by case
    later_calls: list[Recording] = field(default_factory=list)  # without their traces
    builds: dict[str, Build] = field(default_factory=dict)  # by kernel
    captured: Captured | None = None
    is_malformed: bool = False
    capture_ending: Ending | None = None

    checked: dict[str, Checked] = field(default_factory=dict)
    checked_later: list[Checked] = field(default_factory=list)
    replayed: Replayed | None = None
    replay_ending: Ending | None = None  # only if it ended before its last message
