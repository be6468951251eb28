"""A kernel's IR, parsed and checked, with what is derived from it."""

import functools

from warpgrade_sandbox.kernels.ir import allowed
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.parser import parse
from warpgrade_sandbox.kernels.ir.printer import print_module


class Program:
    """`flow` expects IR that Triton has made or verified."""

    def __init__(self, ir: str) -> None:
        self.module = parse(ir)
        allowed.check(self.module)
        self.types = self.module.parameters.types
        self.widest_tensor = self.module.widest_tensor()

    @functools.cached_property
    def clean_text(self) -> str:
        return print_module(self.module)

    @functools.cached_property
    def flow(self) -> DataFlow:
        return DataFlow(self.module)


@functools.cache
def program_of(ir: str) -> Program:
    return Program(ir)
