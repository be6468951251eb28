"""Triton's compiler, stage by stage. Tests marked `internals` pin what this assumes of it."""

import contextlib
import functools
import re
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import triton
import triton.testing
from triton._C.libtriton import ir as mlir
from triton._C.libtriton import nvidia, passes
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.compiler import make_backend
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import PTXASError

from warpgrade_sandbox.faults import Fault, Unfit, check_resources, malformed
from warpgrade_sandbox.kernels.common_library import use_the_common_library
from warpgrade_sandbox.kernels.cubin import registers_and_spills
from warpgrade_sandbox.kernels.exceptions import FailedAssertion, NotCompiled
from warpgrade_sandbox.kernels.ir.assignments import has_markers
from warpgrade_sandbox.kernels.ir.shared_memory import most_shared_bytes, specialises_warps
from warpgrade_sandbox.kernels.program import Program, program_of
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import KernelOptions, Resources

VERSION: str = triton.__version__
WARP_SIZE = 32
MAX_THREADS = 1024
_LONG_MESSAGE_CHARS = 300
_CAPABILITIES_WITH_TENSOR_MEMORY = range(100, 120)
_idle_contexts: list[Any] = []

use_the_common_library()


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    metadata: dict[str, Any]
    stages: dict[str, str]
    is_fenced: bool = False  # the PTX among the stages is from before that
    resources_as_written: Resources | None = None  # without the fence, where that is known

    @property
    def symbol(self) -> str:
        return str(self.metadata["name"])

    @property
    def shared_bytes(self) -> int:
        return int(self.metadata["shared"])

    @property
    def threads(self) -> int:
        return WARP_SIZE * int(self.metadata["num_warps"])

    @property
    def scratch_bytes(self) -> int:
        """Global memory for each block of threads, in which it builds its tensor descriptors."""
        return int(self.metadata["global_scratch_size"])

    @functools.cached_property
    def resources(self) -> Resources:
        if self.resources_as_written:
            return self.resources_as_written
        registers, spills = registers_and_spills(self.cubin)
        warps = self.threads // WARP_SIZE
        return Resources(registers=registers, spills=spills, shared_bytes=self.shared_bytes, warps=warps)


class Needs(NamedTuple):
    """The memories on the chip that one program takes."""

    shared_bytes: int
    tensor_columns: int

    def check(self, card: Card) -> None:
        check_resources("bytes of shared memory", self.shared_bytes, card.shared_bytes, card.name)
        columns = 576 if card.capability == 107 else 512  # as in Triton's loader
        check_resources("columns of tensor memory", self.tensor_columns, columns, card.name)


def target_of(card: Card) -> Any:
    return GPUTarget("cuda", card.capability, WARP_SIZE)


@contextlib.contextmanager
def _context(backend: Any) -> Iterator[Any]:
    """Loading the dialects takes as long as a small kernel's passes, so contexts are used again."""
    try:
        context = _idle_contexts.pop()
    except IndexError:
        context = mlir.context()
        mlir.load_dialects(context)
        backend.load_dialects(context)
    yield context
    _idle_contexts.append(context)


@contextlib.contextmanager
def _read_ir(text: str, backend: Any) -> Iterator[Any]:
    with _context(backend) as context:
        with tempfile.NamedTemporaryFile(suffix=".ttir", buffering=0) as file:
            file.write(text.encode())
            try:
                module = mlir.parse_mlir_module(file.name, context)
            except RuntimeError:
                raise malformed("Triton's verifier refuses the IR") from None
        module.context = context
        yield module


def verify_ir(text: str, card: Card) -> None:
    with _read_ir(text, make_backend(target_of(card))):
        pass


@contextlib.contextmanager
def _stages(
    options: KernelOptions, card: Card, **more: str
) -> Iterator[tuple[Any, dict[str, Any], dict[str, Any]]]:
    """The backend, its stages by name, and the metadata that they fill."""
    backend = make_backend(target_of(card))
    try:
        parsed_options = backend.parse_options(options.model_dump() | more)
    except ValueError:
        raise Fault(
            "kernel-compile-error", f"The {card.name} lacks what the launch's options ask for."
        ) from None
    stages: dict[str, Any] = {}
    backend.add_stages(stages, parsed_options, Language.TRITON)
    try:
        yield backend, stages, {"target": target_of(card), **vars(parsed_options)}
    except PTXASError as error:
        reason = re.search(r"(?:error|fatal) +: ([^/\n]+)", str(error))
        message = f"NVIDIA's assembler refused the kernel for the {card.name}"
        raise Unfit("kernel-compile-error", f"{message}: {reason[1]}" if reason else f"{message}.") from None
    except Fault:
        raise
    except RuntimeError:
        raise Fault(
            "kernel-compile-error", f"Triton could not compile the kernel for the {card.name}."
        ) from None


def compile_to_ptx(text: str, options: KernelOptions, card: Card) -> Binary:
    """All but its cubin."""
    with _stages(options, card) as (backend, stages, metadata), _read_ir(text, backend) as code:
        texts = {"ttir": str(code)}
        for name in ("ttgir", "llir", "ptx"):
            code = stages[name](code, metadata)
            texts[name] = str(code)
            if name == "llir":
                Needs(metadata["shared"], metadata["tmem_size"]).check(card)
                check_threads(metadata["num_warps"], card)  # warp specialisation adds some
        return Binary(b"", metadata, texts)


def assemble(ptx: str, options: KernelOptions, card: Card, is_hasty: bool = False) -> bytes:
    with _stages(options, card, **{"ptx_options": "-O1"} if is_hasty else {}) as (_, stages, metadata):
        return bytes(stages["cubin"](ptx, metadata))


def compile_ir(text: str, options: KernelOptions, card: Card) -> Binary:
    binary = compile_to_ptx(text, options, card)
    return replace(binary, cubin=assemble(binary.stages["ptx"], options, card))


def needs_of(text: str, options: KernelOptions, card: Card) -> Needs:
    """What `compile_ir` would give, without LLVM and the assembler, which take seconds over a large tile."""
    with _stages(options, card) as (backend, stages, metadata), _read_ir(text, backend) as code:
        module = stages["ttgir"](code, metadata)
        manager = mlir.pass_manager(module.context)
        passes.ttgpuir.add_combine_tensor_select_and_if(manager)
        passes.convert.add_scf_to_cf(manager)
        ptx_version = get_ptx_version_from_options(SimpleNamespace(ptx_version=None), card.capability)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, card.capability, ptx_version)
        nvidia.passes.ttnvgpuir.add_allocate_tensor_memory(manager)
        manager.run(module, "needs")
        return Needs(module.get_int_attr("ttg.shared"), module.get_int_attr("ttg.tensor_memory_size"))


def check_threads(warps: int, card: Card) -> None:
    check_resources("threads in a program", warps * WARP_SIZE, MAX_THREADS, card.name)


def lower(source: Any, options: Any, card: Card) -> str:
    """The kernel's Triton IR, in MLIR's generic form."""
    target = target_of(card)
    backend = make_backend(target)
    with _context(backend) as context:
        try:
            codegen = backend.get_codegen_implementation(options)
            module = source.make_ir(target, options, codegen, backend.get_module_map(), context)
            backend.make_ttir(module, {}, options, card.capability)
        except Exception as error:
            raise compile_fault(error) from None
        # A module that fails verification is printed in the generic form, which has no other switch.
        module.set_attr("generic", mlir.builder(context).get_unit_attr())
        return str(module.str()).replace("}) {generic} : () -> ()", "}) : () -> ()")


def compile_fault(error: BaseException) -> Fault:
    """Triton wraps an error once for each call. The innermost has the cause and the best line."""
    kind, message, line = NotCompiled, str(error), None
    cause: BaseException | None = error
    while isinstance(cause, CompilationError):
        message = cause.error_message or message
        kind = FailedAssertion if isinstance(cause, CompileTimeAssertionFailure) else kind
        owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(cause.__traceback__))
        generators = [owner for owner in owners if isinstance(owner, CodeGenerator)]
        if generators and generators[-1].file_name == SUBMISSION_FILE and hasattr(cause.node, "lineno"):
            line = generators[-1].begin_line + cause.node.lineno
        inner = cause.__cause__ or cause.__context__
        if inner is not None and not isinstance(inner, CompilationError):
            message = _missing_overload(inner) or str(inner) or message
        cause = inner
    if kind is FailedAssertion:
        message = "a static assertion failed" + (f": {message}" if message != str(error) else "")
    return kind(
        "kernel-compile-error", f"Triton could not compile the kernel: {_first_sentences(message)}", line
    )


def _missing_overload(error: BaseException) -> str | None:
    """Given types that a libdevice function does not take, Triton raises a KeyError that says only those."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not isinstance(error, KeyError) or not frames or frames[-1].f_code.co_name != "extern_elementwise":
        return None
    overloads = frames[-1].f_locals["arg_type_symbol_dict"]
    given, *taken = (f"({', '.join(map(str, types))})" for types in (error.args[0], *overloads))
    return f"this library function takes {' or '.join(taken)}, and was given {given}."


def _first_sentences(message: str) -> str:
    text = " ".join(message.split())
    return text.partition(". ")[0] + "." if len(text) > _LONG_MESSAGE_CHARS else text


def is_options_error(error: BaseException) -> bool:
    """Triton refuses bad options, such as `num_warps=3`, with plain built-in exceptions."""
    return any(frame.f_code.co_name == "parse_options" for frame, _ in traceback.walk_tb(error.__traceback__))


@dataclass(frozen=True)
class Code:
    """One specialisation of a kernel."""

    ir: str
    options: KernelOptions
    card: Card
    constants: tuple[tuple[str, str], ...] = ()  # only beside literal IR

    @property
    def program(self) -> Program:
        return program_of(self.ir)

    @property
    def _compilable(self) -> str:
        return self.program.clean_text if has_markers(self.ir) else self.ir

    @functools.cached_property
    def binary(self) -> Binary:
        return compile_ir(self._compilable, self.options, self.card)

    @functools.cached_property
    def needs(self) -> Needs:
        if specialises_warps(self.program.module):  # the quick count leaves out the passes for that
            return Needs(self.binary.shared_bytes, self.binary.metadata["tmem_size"])
        return needs_of(self._compilable, self.options, self.card)

    @functools.cached_property
    def may_not_fit(self) -> bool:
        """Where this is false, `check_fit` would pass, and the compiler can be spared."""
        module = self.program.module
        if self.card.capability in _CAPABILITIES_WITH_TENSOR_MEMORY and module.has("tt.dot", "tt.dot_scaled"):
            return True
        return specialises_warps(module) or most_shared_bytes(module, self.options) > self.card.shared_bytes

    def check_fit(self) -> None:
        self.needs.check(self.card)
