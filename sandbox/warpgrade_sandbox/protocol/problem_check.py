"""Replay tries a problem's own Python, for its author. The conversation ends with Replayed."""

from typing import Literal

from pydantic import TypeAdapter

from warpgrade_sandbox.protocol.base import Message, Name
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.replay import Replayed, ReplayJob


class AuditJob(Message):
    files: dict[str, str]
    card: Card
    replay: ReplayJob | None  # None if problem.toml is too faulty to make one


class AuditStep(Message):
    """Sent before each call of the author's code, which may never return."""

    type: Literal["audit-step"] = "audit-step"
    file: Name
    doing: str


class Flaw(Message):
    type: Literal["flaw"] = "flaw"
    severity: Literal["error", "warning"]
    file: Name
    message: str
    line: int | None = None
    key: tuple[str, ...] = ()  # its place in problem.toml
    function: str | None = None
    is_fatal: bool = False  # it ended the audit


FIRST_TO_REPLAY = TypeAdapter[ReplayJob | AuditJob](ReplayJob | AuditJob)
FROM_AUDIT = TypeAdapter[AuditStep | Flaw | Replayed](AuditStep | Flaw | Replayed)
