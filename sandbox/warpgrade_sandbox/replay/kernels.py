"""The kernels of one submission: checked, and on a GPU compiled side by side as they arrive."""

import os
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from warpgrade_sandbox.faults import Fault, Unfit, malformed
from warpgrade_sandbox.kernels.compiler import Binary, compile_ir, verify_ir
from warpgrade_sandbox.kernels.program import Program, program_of
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import MAX_KERNELS, Kernel, KernelOptions
from warpgrade_sandbox.protocol.trace import Config, Launch, Pointer, Recording

_MAX_COMPILERS = 8


@dataclass(frozen=True)
class CheckedKernel:
    name: str
    program: Program
    options: KernelOptions
    card: Card
    compiling: Future[Binary] | None

    @property
    def binary(self) -> Binary:
        assert self.compiling is not None
        return self.compiling.result()


class Kernels:
    def __init__(self, card: Card, compiles: bool, on_compiled: Callable[[], object] = lambda: None) -> None:
        self.card, self._on_compiled = card, on_compiled
        self._compilers = ThreadPoolExecutor(min(_MAX_COMPILERS, os.cpu_count() or 1)) if compiles else None
        self._kernels: dict[str, CheckedKernel | Fault] = {}
        self._verified: set[str] = set()
        self._binaries: dict[tuple[str, KernelOptions], Future[Binary]] = {}

    def add(self, kernel: Kernel) -> None:
        if kernel.id in self._kernels or len(self._kernels) >= MAX_KERNELS:
            return
        try:
            program = program_of(kernel.ir)
            if program.clean_text not in self._verified:
                verify_ir(program.clean_text, self.card)
                self._verified.add(program.clean_text)
        except Fault as fault:
            self._kernels[kernel.id] = fault
            return
        self._register(kernel.id, kernel.name, program, kernel.options)

    def _register(self, identity: str, name: str, program: Program, options: KernelOptions) -> None:
        key = (program.clean_text, options)
        if self._compilers and key not in self._binaries:
            self._binaries[key] = self._compilers.submit(compile_ir, *key, self.card)
            self._binaries[key].add_done_callback(lambda _: self._on_compiled())
        self._kernels[identity] = CheckedKernel(name, program, options, self.card, self._binaries.get(key))

    def with_warps(self, config: Config, warps: int) -> Config:
        kernel = self[config]
        identity = uuid.uuid4().hex  # no id that capture could have sent
        self._register(
            identity, kernel.name, kernel.program, kernel.options.model_copy(update={"num_warps": warps})
        )
        return config.model_copy(update={"kernel": identity})

    def binary(self, config: Config) -> Binary:
        """Waits for the compiler."""
        return self[config].binary

    def have_compiled(self, recording: Recording) -> bool:
        used = map(self._kernels.get, {config.kernel for launch in recording.launches for config in launch})
        return all(k.compiling.done() for k in used if isinstance(k, CheckedKernel) and k.compiling)

    def __getitem__(self, config: Config) -> CheckedKernel:
        found = self._kernels.get(config.kernel)
        if found is None and len(self._kernels) >= MAX_KERNELS:
            raise Fault(
                "recording-too-large", f"The file compiles more than {MAX_KERNELS} different kernels."
            )
        if found is None:
            raise malformed("a launch names no kernel")
        if isinstance(found, Fault):
            raise found
        return found

    def check_types(self, config: Config) -> None:
        types = self[config].program.types
        if len(types) != len(config.arguments):
            raise malformed("a launch does not match its kernel")
        for type_, argument in zip(types, config.arguments, strict=True):
            if type_.pointer != isinstance(argument, Pointer) or (
                isinstance(argument, float) and not type_.is_float
            ):
                raise malformed("a launch does not match its kernel")

    def check_specialisation(self, config: Config) -> None:
        """The compiler uses wide, aligned accesses on the promise that an argument is a multiple of 16."""
        module = self[config].program.module
        promises = module.entry.properties.get("arg_attrs", [])
        for name, promised, argument in zip(
            module.parameters.names, promises, config.arguments, strict=False
        ):
            divisor = int(promised.get("tt.divisibility", 1))
            value = argument.offset if isinstance(argument, Pointer) else argument
            if divisor > 1 and value % divisor:
                raise Fault(
                    "misaligned-access",
                    f"The kernel was compiled for a `{name}` that is a multiple of {divisor}, "
                    "and then launched with one that is not.",
                )

    def fitting(self, launch: Launch) -> Launch:
        """The launch without the configs that the card cannot run. Waits for the compiler."""
        configs, refusal = [], None
        for config in launch:
            try:
                self.binary(config)
                configs.append(config)
            except Unfit as unfit:
                refusal = unfit
        if refusal and not configs:
            raise refusal
        return tuple(configs)
