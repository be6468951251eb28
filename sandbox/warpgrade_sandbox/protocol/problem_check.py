"""Replay tries a problem's own Python, for its author. The conversation ends with Replayed."""

from typing import Literal

from pydantic import TypeAdapter

from warpgrade_sandbox.protocol.base import Message, Name
from warpgrade_sandbox.protocol.binaries import CompileJob
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.debugging import DebugJob
from warpgrade_sandbox.protocol.replay import Replayed, ReplayJob
from warpgrade_sandbox.protocol.search import Screening, Search
from warpgrade_sandbox.protocol.survey import SurveyJob


class ProblemCheckJob(Message):
    files: dict[str, str]
    card: Card
    replay: ReplayJob | None  # None if problem.toml is too faulty to make one
    beyond_the_example: list[str] = []  # mistakes that the author knows it cannot show


class Doing(Message):
    """Sent before each call of the author's code, which may never return."""

    type: Literal["doing"] = "doing"
    file: Name
    doing: str


class ProblemRemark(Message):
    type: Literal["problem-remark"] = "problem-remark"
    severity: Literal["error", "warning"]
    file: Name
    message: str
    line: int | None = None
    key: tuple[str, ...] = ()  # its place in problem.toml
    function: str | None = None
    is_fatal: bool = False  # it ended the check


_FirstJob = ReplayJob | ProblemCheckJob | SurveyJob | DebugJob | Screening | Search | CompileJob
FIRST_TO_REPLAY = TypeAdapter[_FirstJob](_FirstJob)
FROM_PROBLEM_CHECK = TypeAdapter[Doing | ProblemRemark | Replayed](Doing | ProblemRemark | Replayed)
