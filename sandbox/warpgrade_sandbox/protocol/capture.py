"""Between the service and capture."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from warpgrade_sandbox.protocol.base import Message, Name, Remark
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.sources import Sources
from warpgrade_sandbox.protocol.speed import Build
from warpgrade_sandbox.protocol.task import Task
from warpgrade_sandbox.protocol.trace import Recording


class CaptureJob(Message):
    task: Task
    sources: Sources
    replay_compiles: bool
    calls_again: bool  # after a first call, to see whether the file keeps something that it should not
    only_timed: list[str]  # the cases that are too large for that
    # For a file that lacks the entry function: the starter's, and one that calls the file's own {wrapper}.
    starter_entry: str
    adapter: str | None
    is_literal: bool = False  # the IR keeps every assignment, for looking inside a kernel
    # A first try, with assistants, and without values at the cases that are only timed. A careful one may follow.
    is_quick: bool = False
    data_seconds: float | None = None  # for launches and torch's steps, where a GPU could do them instead


class Returned(Message):
    """What the entry function returned at the example."""

    type: Literal["returned"] = "returned"
    text: Name
    is_true: bool
    is_known: bool = True  # false if it rests on a launch that did not run


class Compiled(Message):
    """Sent for the example's kernels where replay compiles none."""

    type: Literal["compiled"] = "compiled"
    kernel: Name
    build: Build


class Noted(Message):
    type: Literal["noted"] = "noted"
    note: Remark


class Captured(Message):
    """Capture's last message. A failure here means that the file could not be loaded."""

    type: Literal["captured"] = "captured"
    failure: Remark | None = None


CaptureMessage = Kernel | Recording | Returned | Compiled | Noted | Captured
FROM_CAPTURE = TypeAdapter[CaptureMessage](Annotated[CaptureMessage, Field(discriminator="type")])
