"""A kernel, as it crosses from capture to replay."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from warpgrade_sandbox.protocol.base import Message, Name, Size

MAX_KERNELS = 512
MAX_CONSTANTS = 64


class Resources(Message):
    registers: int = Field(ge=0, le=255)
    spills: Size
    shared_bytes: Size
    warps: int = Field(ge=1, le=32)


# Launch options that would have the compiler read a file, or take flags, of the student's choosing.
UnsafeOption = Literal["extern_libs", "instrumentation_mode", "ir_override", "ptx_options", "ptx_version"]
Positions = Annotated[tuple[Size, ...], Field(max_length=256)]


class KernelOptions(Message):
    num_warps: Literal[1, 2, 4, 8, 16, 32]
    num_stages: int = Field(ge=0, le=32)
    maxnreg: int | None = Field(ge=1, le=255)
    enable_fp_fusion: bool
    enable_reflect_ftz: bool
    num_ctas: Literal[1, 2, 4, 8, 16] = 1
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    # What the IR does not say of the tensor descriptors that were made on the host, by their positions.
    padded_with_nan: Positions = ()
    rounded_to_tf32: Positions = ()
    ignored: tuple[UnsafeOption, ...] = Field((), max_length=len(get_args(UnsafeOption)))


class Kernel(Message):
    """Sent before any recording that uses it. Of two with one id, the first counts."""

    type: Literal["kernel"] = "kernel"
    id: Name
    name: Name
    ir: str
    options: KernelOptions
    # Beside literal IR: the constexpr arguments, in words.
    constants: Annotated[tuple[tuple[Name, Name], ...], Field(max_length=MAX_CONSTANTS)] = ()
