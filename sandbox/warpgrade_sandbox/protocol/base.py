"""What every message is made of."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

KIB = 1 << 10
MIB = 1 << 20
MAX_MESSAGE_CHARS = 2000
Severity = Literal["error", "warning", "note"]
Scalar = bool | int | float
Name = Annotated[str, Field(max_length=200)]
Size = Annotated[int, Field(ge=0, lt=1 << 48)]
Line = Annotated[int, Field(ge=1, le=10_000_000)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, ser_json_inf_nan="constants")

    def to_line(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"


class Remark(Message):
    """A finding as a sandbox states it. The service turns the code into a verdict."""

    code: Name
    message: Annotated[str, Field(max_length=MAX_MESSAGE_CHARS)]
    line: Line | None = None
    fix: Annotated[str, Field(max_length=MAX_MESSAGE_CHARS)] | None = None  # lines of code to write
