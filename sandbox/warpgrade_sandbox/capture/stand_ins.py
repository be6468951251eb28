"""Stands in for what files use besides the exercise: benchmarks, plots, other compilers and tools."""

import importlib.abc
import importlib.util
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np
import torch

from warpgrade_sandbox.capture import libraries
from warpgrade_sandbox.capture.imports import mend_on_import
from warpgrade_sandbox.devices.placement import Note, note_timing
from warpgrade_sandbox.kernels import inductor, missing_tools
from warpgrade_sandbox.kernels.driver import replace_benchmarks


def install(note: Note) -> None:
    install_for_timers_and_compilers(note)
    # Nobody is there to type. The report points to the debugger.
    sys.breakpointhook = _go_on
    mend_on_import({"pdb": lambda pdb: vars(pdb).update(set_trace=_go_on)})
    sys.meta_path.insert(0, _NoPlots(note))
    libraries.drop_those_of_earlier_imports()


def install_for_timers_and_compilers(note: Note) -> None:
    def do_bench(fn: Callable[[], object], *args: Any, **kwargs: Any) -> float | list[float]:
        note_timing(note)
        start = time.perf_counter()
        fn()
        milliseconds = 1000 * (time.perf_counter() - start)
        quantiles = kwargs.get("quantiles") or (args[3] if len(args) > 3 else None) or ()
        if len(quantiles) > 1 or kwargs.get("return_mode") == "all":
            return [milliseconds] * max(1, len(quantiles))
        return milliseconds

    def skip_report(*args: object, **kwargs: object) -> object:
        note(
            "benchmark-skipped",
            "Your file's perf_report benchmark was skipped: the grader does its own timing.",
        )
        return _Anything()

    def leave_uncompiled(function: Any = None, *args: object, **kwargs: object) -> Any:
        return function or leave_uncompiled

    def skip_compile(model: Any = None, **options: object) -> Any:
        note(
            "interpreter-ignored",
            "torch.compile is not supported, so your code ran without it. It makes no kernel here: what it wraps "
            "counts as torch's steps, and only what you write with @triton.jit counts as Triton.",
        )
        return skip_compile if model is None else model

    replace_benchmarks(do_bench, skip_report)
    vars(torch)["compile"] = skip_compile
    vars(torch.jit)["script"] = leave_uncompiled
    vars(torch)["_disable_dynamo"] = leave_uncompiled  # or a custom operator imports it, which takes seconds
    vars(torch.library).update(wrap_triton=leave_uncompiled, triton_op=torch.library.custom_op)
    vars(torch.library)["opcheck"] = lambda *args, **kwargs: {}  # it tests an operator for torch.compile
    mend_on_import(inductor.MENDS)
    missing_tools.install()


def _go_on(*args: object, **kwargs: object) -> None:
    pass


class _Anything:
    """Accepts whatever plotting code does to it."""

    def __call__(self, *args: object, **kwargs: object) -> "_Anything":
        return self

    __getitem__ = __enter__ = __neg__ = __call__
    __add__ = __sub__ = __mul__ = __truediv__ = __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __call__

    def __format__(self, style: str) -> str:
        return "(skipped)"

    def __repr__(self) -> str:
        return format(self)

    def __getattr__(self, name: str) -> "_Anything":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def __exit__(self, *details: object) -> None:
        pass

    def __iter__(self) -> Iterator["_Anything"]:
        yield self  # as in `line, = plt.plot(...)`


def _subplots(
    nrows: int = 1, ncols: int = 1, *, squeeze: bool = True, **kwargs: object
) -> tuple[object, object]:
    axes = np.empty((nrows, ncols), object)
    axes.fill(_Anything())
    return _Anything(), axes.squeeze()[()] if squeeze else axes


class _NoPlots(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, note: Note) -> None:
        self._note = note

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        is_plotting = name.partition(".")[0] in ("matplotlib", "pandas", "pylab", "seaborn")
        return importlib.util.spec_from_loader(name, self, is_package=True) if is_plotting else None

    def exec_module(self, module: ModuleType) -> None:
        self._note("plot-skipped", "Your file's plots and tables were skipped: the grader has no screen.")
        vars(module).update(__getattr__=_Anything().__getattr__, subplots=_subplots)
