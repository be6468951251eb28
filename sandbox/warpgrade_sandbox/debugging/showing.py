"""The tensors and launches of a trial, as the answer has them."""

from collections.abc import Collection

import torch

from warpgrade_sandbox.debugging.numbers import as_array, encoded
from warpgrade_sandbox.debugging.tensors import Shown, fair_shares, part_around
from warpgrade_sandbox.debugging.trial import Trial
from warpgrade_sandbox.diagnose.output import overview_of
from warpgrade_sandbox.protocol.debugging import UNWRITTEN, WRONG, Argument, KernelLaunch, Tensor
from warpgrade_sandbox.protocol.trace import Pointer
from warpgrade_sandbox.replay.comparison import widened

_MOST_LAUNCHES = 256
_MARK_BYTES = 4  # about what an element's state, writer and program take
_MOST_ELEMENTS = 1 << 18  # which a page draws at once


def _bytes_each(shown: Shown) -> int:
    width = 4 if shown.view.dtype == "bfloat16" else max(2, shown.width)
    return width + {"input": 0, "scratch": _MARK_BYTES, "output": _MARK_BYTES + max(4, width)}[shown.role]


def tensors_of(trial: Trial, centres: dict[int, tuple[int, ...]], most_bytes: int) -> list[Tensor]:
    listed = trial.catalogue.listed
    shares = fair_shares(
        [min(one.view.elements, _MOST_ELEMENTS) * _bytes_each(one) for one in listed], most_bytes
    )
    return [
        _tensor(
            trial,
            one,
            part_around(
                one.view.shape, centres.get(at, (0,) * len(one.view.shape)), share // _bytes_each(one)
            ),
        )
        for at, (one, share) in enumerate(zip(listed, shares, strict=True))
    ]


def _tensor(trial: Trial, shown: Shown, part: tuple[slice, ...]) -> Tensor:
    view, details = shown.view, dict[str, object]()
    values = trial.inputs[shown.name] if shown.role == "input" else widened(trial.runner.arena.tensor(view))
    if shown.role != "input":
        writers, programs = trial.writers.of(view)
        details = {"writers": encoded(writers[part]), "programs": encoded(programs[part])}
    if shown.role == "output":
        expected, states = trial.outputs[shown.name].expected, trial.outputs[shown.name].states
        is_narrow = values.is_floating_point() and values.dtype != torch.float64
        details |= {
            "expected": None
            if expected is None
            else encoded(as_array(expected[part].float() if is_narrow else expected[part])),
            "states": encoded(as_array(states[part])),
            "wrong": int((states == WRONG).sum()),
            "unwritten": int((states == UNWRITTEN).sum()),
            "overview": overview_of(states == WRONG, states == UNWRITTEN)
            if states[part].numel() < states.numel()
            else None,
        }
    return Tensor.model_validate(
        {
            "name": shown.name,
            "role": shown.role,
            "dtype": view.dtype,
            "shape": view.shape,
            "strides": view.strides,
            "bounds": (-view.offset, trial.plan.buffers[view.buffer].nbytes // shown.width - view.offset),
            "corner": tuple(one.start for one in part),
            "values": encoded(as_array(values[part])),
            **details,
        }
    )


def launches_of(trial: Trial, needed: Collection[int]) -> list[KernelLaunch]:
    """The first, and those of the programs that are kept."""
    found = []
    for number, launch in enumerate(trial.plan.launches):
        if number < _MOST_LAUNCHES or number in needed:
            kernel = trial.plan.kernels[launch]
            texts = (
                trial.catalogue.name_of(one) if isinstance(one, Pointer) else repr(one)
                for one in launch.arguments
            )
            passed = (*zip(kernel.program.module.parameters.names, texts, strict=True), *kernel.constants)
            arguments = [Argument(name=name, text=text[:200]) for name, text in passed]
            found.append(
                KernelLaunch(
                    number=number,
                    kernel=kernel.name,
                    line=launch.line,
                    grid=launch.grid,
                    is_trial=launch.is_trial,
                    arguments=arguments,
                )
            )
    return found
