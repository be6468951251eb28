"""The only user of Triton's internals. Tests marked `internals` pin what it assumes of them.

Triton's driver and `compile` are replaced, on both devices. So a kernel is lowered only to Triton IR
until somebody needs more, no cache is kept on disk, and no C compiler is needed for a launcher.
"""

import contextlib
import functools
import hashlib
import re
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

import torch
import triton
import triton.testing
from triton import knobs
from triton._C.libtriton import ir as mlir
from triton._C.libtriton import nvidia, passes
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.compiler import ASTSource, make_backend
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import PTXASError
from triton.runtime.jit import JITFunction, KernelInterface, TensorWrapper

from warpgrade_sandbox.cubin import registers_and_spills
from warpgrade_sandbox.faults import Fault, Unfit, check_resources, malformed
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol import Card, KernelOptions, Resources

VERSION: str = triton.__version__
WARP_SIZE = 32
MAX_THREADS = 1024
_LONG_MESSAGE_CHARS = 300

# Lowering as for this older card turns tensor descriptors into plain pointers.
_CAPABILITY_WITHOUT_DESCRIPTORS = 80


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    metadata: dict[str, Any]
    stages: dict[str, str]

    @property
    def symbol(self) -> str:
        return str(self.metadata["name"])

    @property
    def shared_bytes(self) -> int:
        return int(self.metadata["shared"])

    @property
    def threads(self) -> int:
        return WARP_SIZE * int(self.metadata["num_warps"])

    @functools.cached_property
    def resources(self) -> Resources:
        registers, spills = registers_and_spills(self.cubin)
        warps = self.threads // WARP_SIZE
        return Resources(registers=registers, spills=spills, shared_bytes=self.shared_bytes, warps=warps)


class ConstantsMissing(Fault):
    """A compiled kernel was launched as older Tritons wanted: without its constexpr arguments."""

    def __init__(self, missing: dict[int, tuple[str, object]]) -> None:
        names = ", ".join(f"`{name}`" for name, _ in missing.values())
        message = f"In Triton {VERSION}, the launch of a compiled kernel needs the constexpr arguments too: {names}."
        super().__init__("launch-arguments", message)
        self.missing = missing


def _target(card: Card) -> Any:
    return GPUTarget("cuda", card.capability, WARP_SIZE)


def _new_context(backend: Any) -> Any:
    context = mlir.context()
    mlir.load_dialects(context)
    backend.load_dialects(context)
    return context


def _read_ir(text: str, backend: Any) -> Any:
    context = _new_context(backend)
    with tempfile.NamedTemporaryFile(suffix=".ttir", buffering=0) as file:
        file.write(text.encode())
        try:
            module = mlir.parse_mlir_module(file.name, context)
        except RuntimeError:
            raise malformed("Triton's verifier refuses the IR") from None
    module.context = context
    return module


def verify_ir(text: str, card: Card) -> None:
    _read_ir(text, make_backend(_target(card)))


@contextlib.contextmanager
def _pipeline(
    text: str, options: KernelOptions, card: Card
) -> Iterator[tuple[Any, dict[str, Any], dict[str, Any]]]:
    """The parsed module, the compiler's stages by name, and the metadata that they fill."""
    backend = make_backend(_target(card))
    parsed_options = backend.parse_options(options.model_dump())
    stages: dict[str, Any] = {}
    backend.add_stages(stages, parsed_options, Language.TRITON)
    try:
        yield _read_ir(text, backend), stages, {"target": _target(card), **vars(parsed_options)}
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


def compile_ir(text: str, options: KernelOptions, card: Card) -> Binary:
    with _pipeline(text, options, card) as (code, stages, metadata):
        texts = {"ttir": str(code)}
        for name in ("ttgir", "llir", "ptx"):
            code = stages[name](code, metadata)
            texts[name] = str(code)
            if name == "llir":
                _check_shared_memory(metadata["shared"], card)
        return Binary(stages["cubin"](code, metadata), metadata, texts)


def shared_bytes(text: str, options: KernelOptions, card: Card) -> int:
    """What `compile_ir` would give, without LLVM and the assembler, which take seconds over a large tile."""
    with _pipeline(text, options, card) as (code, stages, metadata):
        module = stages["ttgir"](code, metadata)
        manager = mlir.pass_manager(module.context)
        passes.ttgpuir.add_combine_tensor_select_and_if(manager)
        passes.convert.add_scf_to_cf(manager)
        ptx_version = get_ptx_version_from_options(SimpleNamespace(ptx_version=None), card.capability)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, card.capability, ptx_version)
        manager.run(module, "shared_bytes")
        return int(module.get_int_attr("ttg.shared"))


def _check_shared_memory(needed: int, card: Card) -> None:
    check_resources("bytes of shared memory", needed, card.shared_bytes, card.name)


def _lower(source: Any, options: Any, card: Card) -> str:
    """The kernel's Triton IR, in MLIR's generic form."""
    target = _target(card)
    backend = make_backend(target)
    context = _new_context(backend)
    try:
        codegen = backend.get_codegen_implementation(options)
        module = source.make_ir(target, options, codegen, backend.get_module_map(), context)
        backend.make_ttir(module, {}, options, min(card.capability, _CAPABILITY_WITHOUT_DESCRIPTORS))
    except Exception as error:
        raise _compile_fault(error) from None
    # A module that fails verification is printed in the generic form, which has no other switch.
    module.set_attr("generic", mlir.builder(context).get_unit_attr())
    return str(module.str()).replace("}) {generic} : () -> ()", "}) : () -> ()")


def _compile_fault(error: BaseException) -> Fault:
    """Triton wraps an error once for each call. The innermost has the cause and the best line."""
    kind, message, line = Fault, str(error), None
    cause: BaseException | None = error
    while isinstance(cause, CompilationError):
        message = cause.error_message or message
        kind = Unfit if isinstance(cause, CompileTimeAssertionFailure) else kind
        owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(cause.__traceback__))
        generators = [owner for owner in owners if isinstance(owner, CodeGenerator)]
        if generators and generators[-1].file_name == SUBMISSION_FILE and hasattr(cause.node, "lineno"):
            line = generators[-1].begin_line + cause.node.lineno
        inner = cause.__cause__ or cause.__context__
        if inner is not None and not isinstance(inner, CompilationError):
            message = str(inner) or message
        cause = inner
    if kind is Unfit:
        message = "a static assertion failed" + (f": {message}" if message != str(error) else "")
    return kind(
        "kernel-compile-error", f"Triton could not compile the kernel: {_first_sentences(message)}", line
    )


def _first_sentences(message: str) -> str:
    text = " ".join(message.split())
    return text.partition(". ")[0] + "." if len(text) > _LONG_MESSAGE_CHARS else text


def is_options_error(error: BaseException) -> bool:
    """Triton refuses bad options, such as `num_warps=3`, with plain built-in exceptions."""
    return any(frame.f_code.co_name == "parse_options" for frame, _ in traceback.walk_tb(error.__traceback__))


def parameter_names(function: Any) -> list[str]:
    return list(function.arg_names)


def jit_function(value: object) -> object | None:
    """The `@triton.jit` function under any autotuner and heuristics."""
    while isinstance(value, KernelInterface) and not isinstance(value, JITFunction):
        value = value.fn
    return value if isinstance(value, JITFunction) else None


@dataclass(frozen=True)
class Code:
    """One specialisation of a kernel."""

    ir: str
    options: KernelOptions
    card: Card

    @functools.cached_property
    def binary(self) -> Binary:
        return compile_ir(self.ir, self.options, self.card)

    @functools.cached_property
    def _shared_bytes(self) -> int:
        return shared_bytes(self.ir, self.options, self.card)

    def check_shared_memory(self) -> None:
        _check_shared_memory(self._shared_bytes, self.card)


@dataclass(frozen=True)
class Call:
    function: object
    name: str
    code: Code
    grid: tuple[Any, Any, Any]
    arguments: list[Any]  # those of the IR's function: no constexpr, no tuple


class Observer(Protocol):
    def check(self, call: Call) -> None:
        """Raises Unfit if the card cannot run this."""

    def launch(self, calls: Sequence[Call]) -> None:
        """One launch: a call for each of the autotuner's configs, of which the first is to run."""


class CallCollector:
    """An observer that runs nothing, and keeps the first config of each launch."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def check(self, call: Call) -> None:
        pass

    def launch(self, calls: Sequence[Call]) -> None:
        self.calls.append(calls[0])


class _Driver:
    """What Triton, and files that ask about the card, need of a driver."""

    def __init__(self, card: Card, observer: Observer) -> None:
        self.card = card
        self.observer = observer
        self.utils = self
        self._trial_calls: list[Call] | None = None
        self._lowered: dict[tuple[str, str], str] = {}
        self._codes: dict[Code, Code] = {}

    def get_current_target(self) -> Any:
        return _target(self.card)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self.card.capability, 10)

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": self.card.shared_bytes,
            "max_num_regs": 65_536,
            "multiprocessor_count": self.card.multiprocessors,
            "warpSize": WARP_SIZE,
            "sm_clock_rate": self.card.clock_khz,
            "mem_clock_rate": self.card.memory_clock_khz,
            "mem_bus_width": self.card.memory_bus_bits,
        }

    def compile(self, src: Any, target: Any = None, options: Any = None, **_: Any) -> "_Kernel":
        if not isinstance(src, ASTSource):
            raise Fault("forbidden-operation", "Only kernels written with @triton.jit can be graded.")
        parsed = make_backend(self.get_current_target()).parse_options(dict(options or {}))
        check_resources("threads in a program", parsed.num_warps * WARP_SIZE, MAX_THREADS, self.card.name)
        try:
            identity = src.hash()
        except (RuntimeError, AssertionError) as error:  # it walks the source, and gives no line
            _lower(src, parsed, self.card)
            raise _compile_fault(error) from None
        key = (identity, repr(vars(parsed) | {"num_stages": None}))
        if key not in self._lowered:
            self._lowered[key] = _lower(src, parsed, self.card)
        text = self._lowered[key]
        kept = {name: getattr(parsed, name) for name in KernelOptions.model_fields}
        if '"scf.for"' not in text:
            kept["num_stages"] = 1  # only loops are pipelined, so these configs are all one
        try:
            code = Code(text, KernelOptions(**kept), self.card)
        except ValueError:
            raise Unfit("kernel-compile-error", f"The launch's options are out of range: {kept}.") from None
        return _Kernel(self, src, self._codes.setdefault(code, code))

    def submit(self, call: Call) -> None:
        self.observer.check(call)
        if self._trial_calls is None:
            self.observer.launch([call])
        else:
            self._trial_calls.append(call)

    def autotune(self, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        """Stands in for `Autotuner.run`: offers every config that fits, and remembers no winner."""
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        calls: list[Call] = []
        fitting, refusal = [], None
        outer_calls, self._trial_calls = self._trial_calls, calls
        try:
            for config in configs:
                try:
                    fitting.append((config, tuner.fn.run(*args, **kwargs, **config.all_kwargs())))
                except Unfit as unfit:
                    refusal = unfit
        finally:
            self._trial_calls = outer_calls
        if not fitting:
            raise refusal or ValueError("the autotuner has no configs")
        tuner.best_config, kernel = fitting[0]
        named_arguments = {**tuner.nargs, **kwargs, **tuner.best_config.all_kwargs()}
        if len(tuner.configs) > 1:
            tuner.pre_hook(named_arguments, reset_only=True)
        if tuner.best_config.pre_hook:
            tuner.best_config.pre_hook(named_arguments)
        tuner.nargs = None
        if outer_calls is not None:
            outer_calls += calls
        elif calls:
            self.observer.launch(calls)
        return kernel


class _Kernel:
    """Stands in for Triton's CompiledKernel, and compiles when first asked about the binary."""

    module = function = packed_metadata = None
    n_max_threads = MAX_THREADS

    def __init__(self, driver: _Driver, source: Any, code: Code) -> None:
        self._driver, self._code = driver, code
        self.src, self.name = source, source.name

    @property
    def hash(self) -> str:
        return hashlib.sha256(repr(self._code).encode()).hexdigest()

    @property
    def metadata(self) -> SimpleNamespace:
        return SimpleNamespace(**self._code.binary.metadata)

    @property
    def asm(self) -> dict[str, str | bytes]:
        return {**self._code.binary.stages, "cubin": self._code.binary.cubin}

    @property
    def n_regs(self) -> int:
        return self._code.binary.resources.registers

    @property
    def n_spills(self) -> int:
        return self._code.binary.resources.spills

    def _init_handles(self) -> None:
        _ = self._code.binary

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
            passed = list(_runtime_arguments(types, arguments))
            self._driver.submit(Call(self.src.fn, self.name, self._code, (grid[0], grid[1], grid[2]), passed))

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


def _runtime_arguments(type_: Any, value: Any) -> Iterator[Any]:
    if isinstance(type_, tuple):
        for pair in zip(type_, value, strict=True):
            yield from _runtime_arguments(*pair)
    elif type_.startswith("tensordesc"):
        raise Fault(
            "forbidden-operation", "A tensor descriptor must be made in the kernel, not passed to it."
        )
    elif type_ != "constexpr":
        yield value.base if isinstance(value, TensorWrapper) else value


def install(card: Card, observer: Observer) -> None:
    """From now on, every launch in this process goes to the observer."""
    driver = _Driver(card, observer)
    triton.runtime.driver.set_active(driver)
    triton.compile = triton.compiler.compile = triton.compiler.compiler.compile = driver.compile
    Autotuner.run = lambda tuner, *args, **kwargs: driver.autotune(tuner, *args, **kwargs)
    vars(knobs.runtime)["interpret"] = False  # a value here outranks the environment


def replace_benchmarks(do_bench: Callable[..., Any], run_report: Callable[..., object]) -> None:
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = do_bench
    triton.testing.Mark.run = run_report
