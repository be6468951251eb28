"""The cache of binaries: between replay and the service, and between that and a sandbox that only compiles."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from warpgrade_sandbox.protocol.base import KIB, Message
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import KernelOptions, Resources

MAX_IR_CHARS = 256 * KIB

Whose = Literal["submission", "problem"]


class PackedBinary(Message):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    cubin: bytes
    ptx: str
    metadata: dict[str, Any]
    resources: Resources


class WantsBinary(Message):
    type: Literal["wants-binary"] = "wants-binary"
    number: int
    whose: Whose
    ir: str = Field(max_length=MAX_IR_CHARS)  # checked, and printed again
    options: KernelOptions


class FoundBinary(Message):
    type: Literal["binary"] = "binary"
    number: int = 0  # of the question
    binary: PackedBinary | None


class CompileJob(Message):
    """Answered with a FoundBinary."""

    ir: str
    options: KernelOptions
    card: Card
