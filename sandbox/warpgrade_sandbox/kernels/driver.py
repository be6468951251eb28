"""Takes the place of Triton's driver and `compile`, on both devices.

So a kernel is lowered only to Triton IR until somebody needs more, no cache is kept on disk, and no C
compiler is needed for a launcher. Tests marked `internals` pin what this assumes of Triton.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import torch
import triton
import triton.testing
from triton import knobs
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, KernelInterface, create_function_from_signature

from warpgrade_sandbox.kernels.autotuning import Tuning
from warpgrade_sandbox.kernels.compiled import Call, Compiler, Memory
from warpgrade_sandbox.kernels.compiler import (
    WARP_SIZE,
    target_of,
)
from warpgrade_sandbox.kernels.exceptions import as_out_of_resources
from warpgrade_sandbox.kernels.literal import unspecialised
from warpgrade_sandbox.kernels.printing import let_kernels_print_anything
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

    def launch(self, call: Call) -> None: ...


class CallCollector:
    """An observer that runs nothing, and keeps each launch."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def check(self, call: Call) -> None:
        pass

    def launch(self, call: Call) -> None:
        self.calls.append(call)


class _Driver:
    """What Triton, and files that ask about the card, need of a driver."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self.utils = self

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


def _binder(is_literal: bool, signature: Any, parameters: Any, backend: Any) -> Callable[..., Any]:
    """Triton looks at each tensor's type and address, which no stand-in or tracer needs to see."""
    bind = create_function_from_signature(
        signature, unspecialised(parameters) if is_literal else parameters, backend
    )

    def unobserved(*arguments: Any, **options: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return bind(*arguments, **options)

    return unobserved


def install_driver(
    card: Card,
    observer: Observer,
    tuning: Tuning | None = None,
    memory: Memory | None = None,
    is_literal: bool = False,
    foresee: Callable[[Call], None] = lambda call: None,
) -> None:
    """From now on, every launch in this process goes to the observer."""
    tuning = tuning or Tuning()

    def submit(call: Call) -> None:
        with as_out_of_resources():
            observer.check(call)
        if tuning.phase != "probe":
            observer.launch(call)

    triton.runtime.driver.set_active(_Driver(card))
    triton.compile = triton.compiler.compile = triton.compiler.compiler.compile = Compiler(
        card, submit, foresee, memory or Memory(), is_literal
    ).compile
    Autotuner.run = lambda tuner, *args, **kwargs: tuning.run(tuner, *args, **kwargs)
    triton.runtime.jit.create_function_from_signature = functools.partial(_binder, is_literal)
    let_kernels_print_anything()
    vars(knobs.runtime)["interpret"] = False  # a value here outranks the environment


def replace_benchmarks(do_bench: Callable[..., Any], run_report: Callable[..., object]) -> None:
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = do_bench
    triton.testing.Mark.run = run_report
