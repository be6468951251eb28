"""Takes the place of Triton's driver and `compile`, on both devices.

So a kernel is lowered only to Triton IR until somebody needs more, no cache is kept on disk, and no C
compiler is needed for a launcher. Tests marked `internals` pin what this assumes of Triton.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
import triton
import triton.testing
from triton import knobs
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, KernelInterface

from warpgrade_sandbox.faults import Unfit
from warpgrade_sandbox.kernels.compiled import Call, Compiler
from warpgrade_sandbox.kernels.compiler import (
    WARP_SIZE,
    target_of,
)
from warpgrade_sandbox.protocol.cards import Card


def parameter_names(function: Any) -> list[str]:
    return list(function.arg_names)


def jit_function(value: object) -> object | None:
    """The `@triton.jit` function under any autotuner and heuristics."""
    while isinstance(value, KernelInterface) and not isinstance(value, JITFunction):
        value = value.fn
    return value if isinstance(value, JITFunction) else None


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


def install_driver(card: Card, observer: Observer) -> None:
    """From now on, every launch in this process goes to the observer."""
    driver = _Driver(card, observer)
    triton.runtime.driver.set_active(driver)
    triton.compile = triton.compiler.compile = triton.compiler.compiler.compile = Compiler(
        card, driver.submit
    ).compile
    Autotuner.run = lambda tuner, *args, **kwargs: driver.autotune(tuner, *args, **kwargs)
    vars(knobs.runtime)["interpret"] = False  # a value here outranks the environment


def replace_benchmarks(do_bench: Callable[..., Any], run_report: Callable[..., object]) -> None:
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = do_bench
    triton.testing.Mark.run = run_report
