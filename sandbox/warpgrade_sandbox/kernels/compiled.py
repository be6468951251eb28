"""Stands in for Triton's `compile`, and for the kernels that it returns."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, get_args

from triton.compiler import ASTSource, make_backend

from warpgrade_sandbox.faults import Fault, Unfit
from warpgrade_sandbox.kernels.arguments import ask_allocator, flatten
from warpgrade_sandbox.kernels.compiler import (
    MAX_THREADS,
    VERSION,
    Binary,
    Code,
    check_threads,
    compile_fault,
    lower,
    target_of,
)
from warpgrade_sandbox.kernels.exceptions import as_out_of_resources
from warpgrade_sandbox.kernels.literal import constants_of, lowering_literally
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import KernelOptions, UnsafeOption


class ConstantsMissing(Fault):
    """A compiled kernel was launched as older Tritons wanted: without its constexpr arguments."""

    def __init__(self, missing: dict[int, tuple[str, object]]) -> None:
        names = ", ".join(f"`{name}`" for name, _ in missing.values())
        message = f"In Triton {VERSION}, the launch of a compiled kernel needs the constexpr arguments too: {names}."
        super().__init__("launch-arguments", message)
        self.missing = missing


@dataclass(frozen=True)
class Call:
    function: object
    name: str
    code: Code
    grid: tuple[Any, Any, Any]
    arguments: list[Any]  # those of the IR's function: no constexpr, no tuple


@dataclass(frozen=True)
class Memory:
    """What need not be done again, for each specialisation."""

    lowered: dict[str, str] = field(default_factory=dict)
    binaries: dict[str, Binary] = field(default_factory=dict)


class Compiler:
    """Stands in for `triton.compile`. Each launch of what it returns goes to `submit`.

    `foresee` hears of a kernel whose binary the file asks about, as a launch with no grid or arguments.
    """

    def __init__(
        self,
        card: Card,
        submit: Callable[[Call], None],
        foresee: Callable[[Call], None],
        memory: Memory,
        is_literal: bool,
    ) -> None:
        self.card, self.submit, self.foresee = card, submit, foresee
        self._lowering = lowering_literally if is_literal else contextlib.nullcontext
        self._is_literal = is_literal
        self._lowered, self.binaries = memory.lowered, memory.binaries
        self._codes: dict[Code, Code] = {}
        self._defaults = make_backend(target_of(card)).parse_options({})

    @as_out_of_resources()
    def compile(self, src: Any, target: Any = None, options: Any = None, **_: Any) -> "_Kernel":
        if not isinstance(src, ASTSource):
            raise Fault("forbidden-operation", "Only kernels written with @triton.jit can be graded.")
        if src.fn.is_gluon():
            message = (
                f"Gluon is not supported, and `{src.name}` is a Gluon kernel. Write it with @triton.jit."
            )
            raise Fault("forbidden-operation", message)
        parsed = make_backend(target_of(self.card)).parse_options(dict(options or {}))
        check_threads(parsed.num_warps, self.card)
        try:
            identity = src.hash()
        except (RuntimeError, AssertionError) as error:  # it walks the source, and gives no line
            lower(src, parsed, self.card)
            raise compile_fault(error) from None
        key = identity + repr(vars(parsed) | {"num_stages": None})
        if key not in self._lowered:
            with self._lowering():
                self._lowered[key] = lower(src, parsed, self.card)
        text = self._lowered[key]
        kept = {name: value for name, value in vars(parsed).items() if name in KernelOptions.model_fields}
        kept["ignored"] = tuple(
            name for name in get_args(UnsafeOption) if getattr(parsed, name) != getattr(self._defaults, name)
        )
        if '"scf.for"' not in text:
            kept["num_stages"] = 1  # only loops are pipelined, so these configs are all one
        try:
            code = Code(text, KernelOptions(**kept), self.card, constants_of(src) if self._is_literal else ())
        except ValueError:
            raise Unfit("kernel-compile-error", f"The launch's options are out of range: {kept}.") from None
        return _Kernel(self, src, self.shared(code))

    def shared(self, code: Code) -> Code:
        """The first that equals this one, so that nothing is compiled twice."""
        return self._codes.setdefault(code, code)


class _Kernel:
    """Stands in for Triton's CompiledKernel, and compiles when first asked about the binary."""

    module = function = packed_metadata = None
    n_max_threads = MAX_THREADS

    def __init__(self, compiler: Compiler, source: Any, code: Code) -> None:
        self._compiler, self._code = compiler, code
        self.src, self.name = source, source.name
        self._makes_descriptors = code.ir.count('= "tt.make_tensor_descriptor"(')

    @functools.cached_property
    def hash(self) -> str:
        return hashlib.sha256(repr(self._code).encode()).hexdigest()

    @property
    def _binary(self) -> Binary:
        if (key := self.hash) not in (binaries := self._compiler.binaries):
            self._compiler.foresee(Call(self.src.fn, self.name, self._code, (0, 0, 0), []))
            binaries[key] = self._code.binary
        return binaries[key]

    @property
    def metadata(self) -> SimpleNamespace:
        return SimpleNamespace(**self._binary.metadata)

    @property
    def asm(self) -> dict[str, str | bytes]:
        return {**self._binary.stages, "cubin": self._binary.cubin}

    @property
    def n_regs(self) -> int:
        return self._binary.resources.registers

    @property
    def n_spills(self) -> int:
        return self._binary.resources.spills

    @as_out_of_resources()
    def _init_handles(self) -> None:
        _ = self._binary

    def launch_metadata(self, *_: Any) -> None:
        return None

    def run(self, x: Any, y: Any, z: Any, *rest: Any) -> None:
        # After the grid come the stream, the function, two kinds of metadata and two hooks.
        self[x, y, z](*rest[6:])

    def __getitem__(self, grid: Sequence[Any]) -> Callable[..., None]:
        def launch(*arguments: Any, stream: object = None) -> None:
            types = tuple(self.src.signature.values())
            if len(arguments) != len(types):
                raise self._miscount(len(arguments))
            code, sizes = self._code, (grid[0], grid[1], grid[2])
            passed, options = flatten(types, arguments, code.card)
            if options:
                code = self._compiler.shared(replace(code, options=code.options.model_copy(update=options)))
            if self._makes_descriptors:
                ask_allocator(self._makes_descriptors * code.options.num_ctas, sizes)
            self._compiler.submit(Call(self.src.fn, self.name, code, sizes, passed))

        return launch

    def _miscount(self, given: int) -> Fault:
        function = self.src.fn
        constants = {
            at: (function.arg_names[at], self.src.constants.get((at,))) for at in function.constexprs
        }
        if given == len(function.arg_names) - len(constants):
            return ConstantsMissing(constants)
        return Fault(
            "launch-arguments", f"The kernel takes {len(function.arg_names)} arguments and was given {given}."
        )
