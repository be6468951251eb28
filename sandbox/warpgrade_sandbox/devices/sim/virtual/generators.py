"""CUDA's random generators, whose state is a seed and an offset. The CPU's generators draw the values."""

import struct
from typing import Any, Self

import torch

from warpgrade_sandbox.devices.sim.virtual.sides import DEVICE, mark

_Engine = torch.Generator
_STATE = struct.Struct("<Qq")
_OFFSET_STEP = 4  # CUDA's offsets are multiples of this


class _CudaGenerator(_Engine):
    """Kernels take the seed and offset for `tl.rand`, and checkpoints put a state back to draw the same again."""

    device = DEVICE

    def __new__(cls, engine: _Engine | None = None) -> Self:
        return super().__new__(cls)

    def __init__(self, engine: _Engine | None = None) -> None:
        self._engine = engine or self
        self._offset = 0
        self._engine_states: dict[tuple[int, int], bytes] = {}  # by seed and offset

    def initial_seed(self) -> int:
        return _Engine.initial_seed(self._engine)

    def manual_seed(self, seed: int) -> Self:
        _Engine.manual_seed(self._engine, seed)
        self._offset = 0
        self._engine_states[self.initial_seed(), 0] = _bytes_of(_Engine.get_state(self._engine))
        return self

    def get_offset(self) -> int:
        now, seed = _bytes_of(_Engine.get_state(self._engine)), self.initial_seed()
        while self._engine_states.setdefault((seed, self._offset), now) != now:  # values were drawn since
            self._offset += _OFFSET_STEP
        return self._offset

    def set_offset(self, offset: int) -> Self:
        self._offset = offset
        if known := self._engine_states.get((self.initial_seed(), offset)):
            _Engine.set_state(self._engine, _tensor_of(known))
        return self

    def get_state(self) -> torch.Tensor:
        return _tensor_of(_STATE.pack(self.initial_seed(), self.get_offset()))

    def set_state(self, state: torch.Tensor) -> Self:
        if state.nbytes != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        seed, offset = _STATE.unpack(_bytes_of(state))
        return (self if seed == self.initial_seed() else self.manual_seed(seed)).set_offset(offset)


def _bytes_of(tensor: torch.Tensor) -> bytes:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        return tensor.numpy().tobytes()


def _tensor_of(data: bytes) -> torch.Tensor:
    return mark(torch.frombuffer(bytearray(data), dtype=torch.uint8), False)


class _EitherKind(type):
    def __call__(cls, device: Any = "cpu") -> _Engine:
        return _CudaGenerator() if torch.device(device or "cpu").type == "cuda" else _Engine()

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _Engine)


class Generator(metaclass=_EitherKind):
    """Stands in for torch.Generator."""


DEFAULT_GENERATOR = _CudaGenerator(torch.default_generator)
