"""Lets the files that torch.compile writes launch their kernels as any other file does.

Inductor would compile them in other processes, through a cache on disk and a driver of its own.
"""

import linecache
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import triton
from triton.runtime.jit import KernelInterface

from warpgrade_sandbox.modules import SUBMISSION_FILE, compile_source


class _Tuned(KernelInterface):  # type: ignore[misc]
    """Stands in for CachingAutotuner, whose `run` works out the grid."""

    def __init__(self, tuner: Any, grid_of: Callable[[dict[str, Any]], Any]) -> None:
        self.fn, self._grid_of = tuner, grid_of

    def run(self, *args: Any, stream: object = None, **kwargs: Any) -> Any:
        return self.fn.run(*args, **{"grid": self._grid_of, "warmup": False, **kwargs})


def _mend_heuristics(module: ModuleType) -> None:
    def cached_autotune(
        size_hints: object,
        configs: Sequence[Any],
        triton_meta: dict[str, Any],
        heuristic_type: object,
        filename: object = None,
        inductor_meta: dict[str, Any] | None = None,
        **options: object,
    ) -> Callable[[Any], _Tuned]:
        about = {"grid_type": "Grid1D", **(inductor_meta or {})}

        def grid_of(arguments: dict[str, Any]) -> Any:
            return module.GridExpr.from_meta(about, arguments).eval_slow(arguments)

        def decorate(function: Any) -> _Tuned:
            for config in configs:  # a kernel may fix a block's size in its own body
                config.kwargs = {n: size for n, size in config.kwargs.items() if n in function.arg_names}
            tune = triton.autotune(
                module.unique_configs(configs),
                key=[],
                reset_to_zero=list(triton_meta.get("reset_to_zero", ())),
                restore_value=[*about.get("mutated_arg_names", ()), *triton_meta.get("restore_value", ())],
            )
            return _Tuned(tune(function), grid_of)

        return decorate

    vars(module)["cached_autotune"] = cached_autotune


def _compile_here(self: object, kernel_name: str, source_code: str, device_str: str = "cuda") -> object:
    """The source is a string in the file. Compiled at its place there, it has the student's own lines."""
    before, found, _ = "".join(linecache.getlines(SUBMISSION_FILE)).partition(source_code)
    if found:
        code = compile("\n" * before.count("\n") + source_code, SUBMISSION_FILE, "exec", dont_inherit=True)
    else:
        code = compile_source(source_code, f"{kernel_name}.py")
    names = {"__name__": kernel_name, "__file__": code.co_filename}
    exec(code, names)
    return names[kernel_name]


def _mend_async_compile(module: ModuleType) -> None:
    module.AsyncCompile.triton = _compile_here


def _mend_helpers(module: ModuleType) -> None:
    vars(module)["set_driver_to_gpu"] = lambda: None


def _mend_dynamo(module: ModuleType) -> None:
    vars(module)["reset"] = lambda: None  # nothing was compiled, and it would look for CUDA graphs


# Importing any of these takes seconds, so each is mended only once a file has asked for it.
MENDS = {
    "torch._dynamo": _mend_dynamo,
    "torch._inductor.async_compile": _mend_async_compile,
    "torch._inductor.runtime.triton_helpers": _mend_helpers,
    "torch._inductor.runtime.triton_heuristics": _mend_heuristics,
}
