"""Tensors for a function that is given them."""

from collections.abc import Iterable, Mapping

import torch

from warpgrade_sandbox.protocol.task import Case, Layout
from warpgrade_sandbox.tracing.buffers import Storages
from warpgrade_sandbox.tracing.flow import Moment
from warpgrade_sandbox.tracing.recorder import Recorder
from warpgrade_sandbox.tracing.tracer import aside

_RANDOM_STRETCH = 1 << 15
HOLLOW = Storages()  # those whose values nothing needs, and that are therefore never written


def fill_cheaply(tensor: torch.Tensor, distribution: str) -> torch.Tensor:
    """Repeats a stretch of random values: on a CPU, a large case's would take most of capture's time."""
    if tensor.untyped_storage() in HOLLOW:
        return tensor
    flat = tensor.new_empty(0).set_(tensor.untyped_storage())
    filled = min(len(flat), _RANDOM_STRETCH) if tensor.is_cpu else len(flat)
    if tensor.is_floating_point() and tensor.element_size() == 1:  # torch draws nothing in float8
        flat[:filled] = getattr(flat.new_empty(filled, dtype=torch.float16), distribution)()
    else:
        getattr(flat[:filled], distribution)()
    while filled < len(flat):
        flat[filled : 2 * filled] = flat[: min(filled, len(flat) - filled)]
        filled *= 2
    return tensor


class Given:
    """The values are stand-ins: the problem's own inputs exist only in replay."""

    def __init__(self, case: Case, outputs: Mapping[str, Layout], recorder: Recorder) -> None:
        self._recorder, inputs = recorder, case.inputs
        self.tensors = {
            name: torch.empty_strided(
                layout.shape, layout.strides, dtype=getattr(torch, layout.dtype), device="cuda"
            )
            for name, layout in {**inputs, **outputs}.items()
        }
        with aside():
            for tensor in map(self.tensors.__getitem__, inputs):
                fill_cheaply(tensor, "normal_" if tensor.is_floating_point() else "zero_")
            for name, values in case.own_inputs.items():
                own = torch.tensor(values, dtype=torch.float64).view(inputs[name].shape)
                self.tensors[name][inputs[name].distinct].copy_(own[inputs[name].distinct])
            self._views = {name: recorder.buffers.view(tensor) for name, tensor in self.tensors.items()}

    def at_the_start(self, names: Iterable[str]) -> dict[str, Moment]:
        return {name: Moment(self._views[name], 0) for name in names}

    def by_now(self, names: Iterable[str]) -> dict[str, Moment]:
        return {name: Moment(self._views[name], len(self._recorder.steps)) for name in names}
