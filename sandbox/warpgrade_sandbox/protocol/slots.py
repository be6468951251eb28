"""Between the service and a slot's supervisor.

They exchange frames. DATA frames carry the child's own channel, on which each message is one line of JSON.
"""

import hashlib
import struct
from enum import IntEnum
from pathlib import Path
from typing import Literal

from pydantic import Field

from warpgrade_sandbox.protocol.base import Message
from warpgrade_sandbox.protocol.cards import Card

MAX_SCRATCH_FILES = 4096

Role = Literal["capture", "replay"]


PACKAGE_FOLDER = Path(__file__).parents[1]


def code_digest() -> str:
    """Identifies this package's code, so that the service can refuse a stale sandbox image."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE_FOLDER.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class Frame(IntEnum):
    DATA = 1  # either way: bytes of the child's channel
    START = 2  # to the slot: a job begins, under this Allowance; sent again, it restarts the clock
    STOP = 3  # to the slot, last in every job: end it if need be, and make the next child
    IDLE = 6  # to the slot: stop the clock until the next START
    PAUSE = 8  # to the slot: the job waits for the grader, and its time does not count until RESUME
    RESUME = 9
    SPENT = 7  # to the service, now and then: a Spent
    ENDED = 4  # to the service: an Ending
    REFUSED = 5  # to the service: why this slot cannot start, as text

    def pack(self, payload: bytes = b"") -> bytes:
        return FRAME_HEADER.pack(self, len(payload)) + payload


# In a STOP: the cores are all busy, so the next child spends nothing on being quick.
IN_A_HURRY = b"hurry:"
FRAME_HEADER = struct.Struct(">BI")


class Limits(Message):
    source_kib: int = Field(256, gt=0)
    output_kib: int = Field(64, gt=0, le=512)
    capture_seconds: float = Field(20, gt=0)
    replay_seconds: float = Field(20, gt=0)
    # Of the processor's, so that a busy host gives the same findings.
    diagnosis_seconds: float = Field(0.35, gt=0)
    search_seconds: float = Field(20, ge=0)
    memory_mib: int = Field(4096, gt=0)
    gpu_memory_mib: int = Field(4096, gt=0)
    tasks: int = Field(128, gt=0)
    scratch_mib: int = Field(512, gt=0)
    recording_mib: int = Field(16, gt=0)


class SlotConfig(Message):
    role: Role
    gpu: bool
    confinement: Literal["local", "container", "none"]
    scratch: str
    scratch_bytes: int  # the hard limit, above any job's
    hidden: list[str]
    once: bool  # for one submission: nothing is spent on making later jobs quick
    assistants: int  # for each warm child of a capture
    nice: int
    code: str


class TimeLimit(Message):
    seconds: float  # of the job's own time: that for which it is given a core, or chooses to sleep
    ceiling_seconds: float  # of the wall's, after which the job counts as starved


class Allowance(Message):
    lap: int  # tells what is said of this start of the clock from what was said of the last
    time: TimeLimit | None
    stopped_seconds: float  # for which something outside may keep it stopped
    limits: Limits


class Spent(Message):
    lap: int
    seconds: float


Limit = Literal["time", "memory", "gpu-memory", "tasks", "scratch", "recording"]
Mishap = Literal["starved", "killed"]  # by the host, and so no fault of the job's


class Ending(Message):
    status: int  # the exit status, or minus the signal
    limit: Limit | None
    mishap: Mishap | None
    lap: int | None
    output: str
    output_cut: bool


class Ready(Message):
    """A child's first message, sent before it has seen a job."""

    triton: str
    torch: str
    card: Card | None
    is_warm: bool
