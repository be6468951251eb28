"""A kernel's IR, parsed and checked, with what is derived from it."""

import functools
import re

from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.kernels.ir import allowed
from warpgrade_sandbox.kernels.ir.addresses import cast_stored_pointers
from warpgrade_sandbox.kernels.ir.assignments import read_markers
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.parser import parse
from warpgrade_sandbox.kernels.ir.printer import print_module
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.kernels import KernelOptions


class Program:
    """`flow` expects IR that Triton has made or verified."""

    def __init__(self, ir: str) -> None:
        self._ir, self.module = ir, parse(ir)
        read_markers(self.module)
        cast_stored_pointers(self.module)
        self.with_dropped_hints = allowed.drop_unknown_hints(self.module)
        allowed.check(self.module)
        self.types = self.module.parameters.types
        self.widest_tensor = self.module.widest_tensor()

    @functools.cached_property
    def clean_text(self) -> str:
        return print_module(self.module)

    def with_block(self, old: int, new: int) -> "Program":
        """With `new` lanes along each axis that has `old`."""
        sized = re.sub(rf"(?<=[<x]){old}(?=x)", str(new), self._ir)
        return Program(re.sub(rf"(?<=end = ){old}(?= : i32)", str(new), sized))

    @functools.cached_property
    def flow(self) -> DataFlow:
        return DataFlow(self.module)


@functools.cache
def program_of(ir: str) -> Program:
    return Program(ir)


def alterations(program: Program, options: KernelOptions) -> list[Remark]:
    """Each way in which what replay compiles differs from what was written, at its first line."""
    prints = [op for op in program.module.walk() if op.name == "tt.print"]
    left_out = [
        *(("its `tl.device_print`", op.line) for op in prints[:1]),
        *(("a hint to the compiler", op.line) for op in program.with_dropped_hints[:1]),
        *((f"the launch option `{name}`", None) for name in options.ignored),
    ]
    return [
        remark("kernel-altered", f"The grader compiles the kernel without {what}.", line)
        for what, line in left_out
    ]
