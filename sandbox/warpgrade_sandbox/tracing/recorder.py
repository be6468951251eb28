"""Writes down one call's launches and torch steps, in order."""

import contextlib
import functools
import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any, NamedTuple

import torch

from warpgrade_sandbox.devices.calls import arguments_of, grid_of
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.autotuning import Tuning
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.compiler import Code
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow, Effects
from warpgrade_sandbox.kernels.ir.parser import parse
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.sources import HELPERS_FOLDER
from warpgrade_sandbox.protocol.trace import (
    MAX_KEPT_BYTES,
    MAX_LISTED,
    Launch,
    Pointer,
    Step,
    TorchStep,
    TypeName,
    View,
)
from warpgrade_sandbox.tracing import forms
from warpgrade_sandbox.tracing.buffers import TYPE_NAMES, Buffers, Storages, is_describable
from warpgrade_sandbox.tracing.interception import Operator, Perform, tensors_in

_MAX_VIEWS = 16
_LEAST_ADDRESS = 1 << 31  # Triton passes a smaller number in 32 bits
_IN_A_HELPER = re.compile(rf'"{HELPERS_FOLDER}[^"\n]*":\d+')
_IS_WORD = re.compile(r"\w{0,80}", re.ASCII).fullmatch


class Escape(NamedTuple):
    """Python took values out of these views, just before the step with the index `at`."""

    name: str
    views: list[View]
    at: int
    line: int | None


class _Indescribable(Exception):
    pass


class Recorder:
    def __init__(self, file: str, named: Mapping[str, object], tuning: Tuning, addressed: Storages) -> None:
        self._file, self._named = file, named
        self._tuning, self._addressed = tuning, addressed
        self.buffers = Buffers(addressed)
        self.steps: list[Step] = []
        self.escapes: list[Escape] = []
        self.kernels: dict[str, Kernel] = {}
        self.effects: dict[str, Effects] = {}
        self.called = ""  # the torch function that the file is in
        # For a step that replay cannot run: copies of its results, should no input flow into it.
        self.outcomes: dict[int, list[torch.Tensor]] = {}
        # By buffer, the tensors there with at least this many elements, and their bases.
        self.least_elements: float = float("inf")
        self.large_views: dict[int, dict[View, None]] = defaultdict(dict)
        self.passed: dict[int, tuple[int, ...]] = {}  # by buffer, the shape that a kernel was first given

    def add_launch(self, call: Call) -> None:
        kernel = self.kernel_of(call)
        if (effects := self.effects.get(kernel.id)) is None:
            self.kernels[kernel.id], effects = kernel, self.effects.setdefault(kernel.id, effects_of(call))
        try:
            given = arguments_of(call)
        except Fault as fault:
            if fault.remark.code != "forbidden-operation":
                raise
            given = [value if isinstance(value, torch.Tensor) else 0 for value in call.arguments]
        arguments = tuple(self._passed(v) if isinstance(v, torch.Tensor) else self._number(v) for v in given)
        if effects.reveals_addresses:
            self._addressed.update(tensor.untyped_storage() for tensor in tensors_in(given))
        reachable = map(self.buffers.number, list(self._addressed)) if effects.follows_integers else ()
        launch = Launch(
            kernel=kernel.id,
            grid=grid_of(call),
            arguments=arguments,
            reachable=tuple(sorted(reachable)),
            config=self._tuning.config,
            line=self.line(),
            is_trial=self._tuning.phase == "trial",
        )
        self.steps.append(launch)

    def _passed(self, tensor: torch.Tensor) -> Pointer:
        pointer = self.buffers.pointer(tensor)
        if pointer.buffer not in self.passed:
            self.passed[pointer.buffer] = tuple(tensor.shape)
            self._note_views([] if tensor._base is None else [tensor._base])
        self._note_views([tensor])
        return pointer

    def kernel_of(self, call: Call) -> Kernel:
        names = (name for name, function in self._named.items() if function is call.function)
        line = self.line() if self._file == SUBMISSION_FILE and _is_a_helpers(call.code) else None
        return _kernel(next(names, call.name[:200]), call.code, line)

    def add_escape(self, name: str, tensors: Iterable[torch.Tensor]) -> None:
        views = [self.buffers.view(tensor) for tensor in tensors if _is_in_memory(tensor)]
        self.escapes.append(Escape(name, views, len(self.steps), self.line()))

    def add_operation(
        self, perform: Perform, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Has `perform` run it, and returns its result."""
        form = forms.form_of(operator)
        if form.kind == "view" or self._tuning.phase == "probe":
            return perform(operator, args, kwargs)
        if form.kind == "allocation":
            result = perform(operator, args, kwargs)
            if _is_in_memory(result):
                self.buffers.add_unset(result)
                self._note_views([result])
            return result
        if form.kind == "escape":
            self.add_escape(self.called or form.operation, tensors_in(args))
            return perform(operator, args, kwargs)
        # Before it runs, for what a buffer holds at its first use.
        named = forms.arguments_of(operator, args, kwargs)
        sources = list(filter(_is_in_memory, tensors_in(named.values())))
        changed = list(filter(_is_in_memory, tensors_in(forms.changed_by(operator, args, kwargs))))
        views = tuple(map(self.buffers.view, sources))
        for tensor in changed:
            self.buffers.pointer(tensor)
        arguments = None
        with contextlib.suppress(_Indescribable):
            arguments = tuple((name, self._value(value)) for name, value in named.items())

        result = perform(operator, args, kwargs)

        given = result if form.renamed is None else result[0]
        written = changed or list(filter(_is_in_memory, tensors_in([given])))
        for tensor in written:
            self.buffers.add_unset(tensor)
        self._note_views([*sources, *written])
        if not written:
            return result
        overload = form.overload
        if overload is None or arguments is None or not all(map(is_describable, written)):
            overload, arguments = "unknown", (("reads", views[:MAX_LISTED]),)
            if all(is_describable(tensor) and tensor.nbytes <= MAX_KEPT_BYTES for tensor in written):
                self.outcomes[len(self.steps)] = [tensor.clone() for tensor in written]
        step = TorchStep(
            operation=form.operation[:80],
            overload=overload,
            arguments=arguments,
            results=tuple(map(self.buffers.view, written)),
            called=self.called,
            line=self.line(),
            is_trial=self._tuning.phase == "trial",
        )
        self.steps.append(step)
        return result

    def line(self) -> int | None:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_filename != self._file:
            frame = frame.f_back
        return frame.f_lineno or None if frame else None

    def _number(self, value: float) -> Pointer | float:
        return (type(value) is int and value >= _LEAST_ADDRESS and self.buffers.pointer_at(value)) or value

    def _value(self, value: Any, is_listed: bool = False) -> Any:
        match value:
            case torch.Tensor() if _is_in_memory(value) and is_describable(value):
                return self.buffers.view(value)
            case list() | tuple() if not is_listed and len(value) <= MAX_LISTED:
                return tuple(self._value(item, is_listed=True) for item in value)
            case torch.dtype() if value in TYPE_NAMES:
                return TypeName(dtype=TYPE_NAMES[value])
            case int() | float():
                return self._number(value)
            case None:
                return None
            case str() if _IS_WORD(value):
                return value
        raise _Indescribable

    def _note_views(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            if tensor.numel() >= self.least_elements and is_describable(tensor):
                view = self.buffers.view(tensor)
                if len(views := self.large_views[view.buffer]) < _MAX_VIEWS:
                    views[view] = None


def _is_in_memory(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested)


@functools.cache
def _is_a_helpers(code: Code) -> bool:
    return f'"{SUBMISSION_FILE}":' not in code.ir and bool(_IN_A_HELPER.search(code.ir))


@functools.cache
def _kernel(name: str, code: Code, launch_line: int | None) -> Kernel:
    """A kernel that has no line of the student's takes that of its launch."""
    ir = _IN_A_HELPER.sub(f'"{SUBMISSION_FILE}":{launch_line}', code.ir) if launch_line else code.ir
    identity = hashlib.sha256(f"{name}{code.options!r}{code.constants}{ir}".encode()).hexdigest()[:12]
    return Kernel(id=identity, name=name, ir=ir, options=code.options, constants=code.constants)


def effects_of(call: Call) -> Effects:
    """Of a kernel that replay would refuse too: it matters only if the outputs depend on it."""
    with contextlib.suppress(Fault):
        return call.code.program.flow.effects
    return _effects_of_refused(call.code.ir, len(call.arguments))


@functools.cache
def _effects_of_refused(ir: str, arguments: int) -> Effects:
    everything = set(range(arguments))
    with contextlib.suppress(Fault):
        flow = DataFlow(parse(ir))
        assembly = (op for op in flow.module.walk() if op.name == "tt.elementwise_inline_asm")
        if not any(type_.pointer for op in assembly for type_ in op.signature.arguments):
            return flow.effects
    return Effects(reads=everything, writes=everything, read_first=everything)
