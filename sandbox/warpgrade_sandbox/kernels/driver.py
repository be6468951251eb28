"""Takes the place of Triton's driver and `compile`, on both devices.

So a kernel is lowered only to Triton IR until somebody needs more, no cache is kept on disk, and no C
compiler is needed for a launcher. Tests marked `internals` pin what this assumes of Triton.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

import torch
import triton
import triton.testing
from triton import knobs
from triton.compiler import ASTSource, make_backend
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, KernelInterface, TensorWrapper

from warpgrade_sandbox.faults import Fault, Unfit, check_resources
from warpgrade_sandbox.kernels.compiler import (
    MAX_THREADS,
    VERSION,
    WARP_SIZE,
    Code,
    compile_fault,
    lower,
    target_of,
)
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import KernelOptions


class ConstantsMissing(Fault):
    """A compiled kernel was launched as older Tritons wanted: without its constexpr arguments."""

    def __init__(self, missing: dict[int, tuple[str, object]]) -> None:
        names = ", ".join(f"`{name}`" for name, _ in missing.values())
        message = f"In Triton {VERSION}, the launch of a compiled kernel needs the constexpr arguments too: {names}."
        super().__init__("launch-arguments", message)
        self.missing = missing


def parameter_names(function: Any) -> list[str]:
    return list(function.arg_names)


def jit_function(value: object) -> object | None:
    """The `@triton.jit` function under any autotuner and heuristics."""
    while isinstance(value, KernelInterface) and not isinstance(value, JITFunction):
        value = value.fn
    return value if isinstance(value, JITFunction) else None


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
        return target_of(self.card)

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
            lower(src, parsed, self.card)
            raise compile_fault(error) from None
        key = (identity, repr(vars(parsed) | {"num_stages": None}))
        if key not in self._lowered:
            self._lowered[key] = lower(src, parsed, self.card)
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


def install_driver(card: Card, observer: Observer) -> None:
    """From now on, every launch in this process goes to the observer."""
    driver = _Driver(card, observer)
    triton.runtime.driver.set_active(driver)
    triton.compile = triton.compiler.compile = triton.compiler.compiler.compile = driver.compile
    Autotuner.run = lambda tuner, *args, **kwargs: driver.autotune(tuner, *args, **kwargs)
    vars(knobs.runtime)["interpret"] = False  # a value here outranks the environment


def replace_benchmarks(do_bench: Callable[..., Any], run_report: Callable[..., object]) -> None:
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = do_bench
    triton.testing.Mark.run = run_report
