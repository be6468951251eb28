"""The kernels of one submission: checked, and on a GPU compiled side by side as they arrive."""

import functools
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.kernels.compilation import Compilation, Compilers
from warpgrade_sandbox.kernels.compiler import Binary, verify_ir
from warpgrade_sandbox.kernels.program import Program, program_of
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import MAX_KERNELS, Kernel, KernelOptions
from warpgrade_sandbox.protocol.trace import Launch, Pointer


@dataclass(frozen=True)
class CheckedKernel:
    name: str
    program: Program
    options: KernelOptions
    card: Card
    compiling: Compilation | None
    constants: tuple[tuple[str, str], ...] = ()

    @property
    def binary(self) -> Binary:
        assert self.compiling is not None
        return self.compiling.binary.result()

    @functools.cached_property
    def identity_on_the_executor(self) -> tuple[str, str]:
        """Warps and stages mean nothing there."""
        return self.program.clean_text, self.options.model_dump_json(
            exclude={"num_warps", "num_stages", "maxnreg"}
        )


class Kernels:
    def __init__(self, card: Card, compilers: Compilers | None = None) -> None:
        self.card, self._compilers = card, compilers
        self._kernels: dict[str, CheckedKernel | Fault] = {}
        self._unguessable = uuid.uuid4().hex  # for ids that capture could not have sent
        self._verified: set[str] = set()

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
        self._register(kernel.id, kernel.name, program, kernel.options, kernel.constants)

    def _register(
        self,
        identity: str,
        name: str,
        program: Program,
        options: KernelOptions,
        constants: tuple[tuple[str, str], ...] = (),
    ) -> None:
        compiling = self._compilers.start(program, options, self.card) if self._compilers else None
        self._kernels[identity] = CheckedKernel(name, program, options, self.card, compiling, constants)

    def with_warps(self, launch: Launch, warps: int) -> Launch:
        kernel = self[launch]
        identity = f"{self._unguessable}/{warps}/{launch.kernel}"
        if identity not in self._kernels:
            self._register(
                identity, kernel.name, kernel.program, kernel.options.model_copy(update={"num_warps": warps})
            )
        return launch.model_copy(update={"kernel": identity})

    def with_block(self, launch: Launch, old: int, new: int) -> str:
        """For the executor alone: the id of this kernel with wider tiles."""
        kernel = self[launch]
        identity = f"{self._unguessable}/{old}/{new}/{launch.kernel}"
        if identity not in self._kernels:
            program = kernel.program.with_block(old, new)
            self._kernels[identity] = CheckedKernel(kernel.name, program, kernel.options, self.card, None)
        return identity

    def compilations(self, launches: Iterable[Launch]) -> list[Compilation]:
        used = map(self._kernels.get, dict.fromkeys(launch.kernel for launch in launches))
        return [one.compiling for one in used if isinstance(one, CheckedKernel) and one.compiling]

    def __getitem__(self, launch: Launch) -> CheckedKernel:
        found = self._kernels.get(launch.kernel)
        if found is None and len(self._kernels) >= MAX_KERNELS:
            raise Fault(
                "recording-too-large", f"The file compiles more than {MAX_KERNELS} different kernels."
            )
        if found is None:
            raise malformed("a launch names no kernel")
        if isinstance(found, Fault):
            raise Fault(found.remark.code, found.remark.message, found.remark.line or launch.line)
        return found

    def check_types(self, launch: Launch) -> None:
        types = self[launch].program.types
        if len(types) != len(launch.arguments):
            raise malformed("a launch does not match its kernel")
        for type_, argument in zip(types, launch.arguments, strict=True):
            if isinstance(argument, Pointer):
                fits = type_.pointer or type_.element == "i64"
            else:
                fits = not type_.pointer and (type_.is_float or not isinstance(argument, float))
            if not fits:
                raise malformed("a launch does not match its kernel")

    def check_specialisation(self, launch: Launch) -> None:
        """The compiler uses wide, aligned accesses on the promise that an argument is a multiple of 16."""
        module = self[launch].program.module
        promises = module.entry.properties.get("arg_attrs", [])
        for name, promised, argument in zip(
            module.parameters.names, promises, launch.arguments, strict=False
        ):
            divisor = int(promised.get("tt.divisibility", 1))
            value = argument.offset if isinstance(argument, Pointer) else argument
            if divisor > 1 and value % divisor:
                raise Fault(
                    "misaligned-access",
                    f"The kernel was compiled for a `{name}` that is a multiple of {divisor}, "
                    "and then launched with one that is not.",
                    launch.line,
                )
