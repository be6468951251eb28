"""Tensors for a function that is given its inputs and outputs, as `solve` is."""

import torch

from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.cutting import Moments
from warpgrade_sandbox.tracing.flow import Moment
from warpgrade_sandbox.tracing.recorder import Recorder
from warpgrade_sandbox.tracing.tracer import aside

_RANDOM_STRETCH = 1 << 15


def fill_cheaply(tensor: torch.Tensor, distribution: str) -> torch.Tensor:
    """Repeats a stretch of random values: on a CPU, a large case's would take most of capture's time."""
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

    def __init__(self, case: Case, recorder: Recorder) -> None:
        self._case, self._recorder = case, recorder
        self.tensors = {
            name: torch.empty_strided(
                layout.shape, layout.strides, dtype=getattr(torch, layout.dtype), device="cuda"
            )
            for name, layout in (case.inputs | case.outputs).items()
        }
        with aside():
            for tensor in map(self.tensors.__getitem__, case.inputs):
                fill_cheaply(tensor, "normal_" if tensor.is_floating_point() else "zero_")
            self._views = {name: recorder.buffers.view(tensor) for name, tensor in self.tensors.items()}

    def moments(self) -> tuple[Moments, Moments]:
        """The inputs before the call, and the outputs after it."""
        end = len(self._recorder.steps)
        return (
            {name: Moment(self._views[name], 0) for name in self._case.inputs},
            {name: Moment(self._views[name], end) for name in self._case.outputs},
        )
