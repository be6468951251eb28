"""The buffers of one choice, rebuilt in one allocation between guard bands."""

import torch

from warpgrade_sandbox.devices.work import Allocation
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.base import KIB, MIB
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import ITEM_BYTES
from warpgrade_sandbox.replay.choices import Choice, Place
from warpgrade_sandbox.tracing.recorder import INTEGERS_BY_WIDTH

# Repeated, each of these 16-bit patterns is a NaN in every float type, and a huge integer.
_GUARD, SCRATCH_POISON, _OUTPUT_POISON = 0x7FFC, 0x7FFD, 0x7FFE
_GUARD_BYTES = 128 * KIB
_ALIGNMENT = 512  # as torch's allocator aligns


def unwritten(output: torch.Tensor) -> torch.Tensor:
    """Which elements of an output still hold the poison."""
    if output.element_size() == 1:  # each holds the half of the pattern that fell on its address
        reach = sum((size - 1) * stride for size, stride in zip(output.shape, output.stride(), strict=True))
        pattern = output.new_full((reach // 2 + 2,), _OUTPUT_POISON, dtype=torch.int16).view(output.dtype)
        return output == pattern.as_strided(output.shape, output.stride(), output.storage_offset() % 2)
    poison = torch.full((4,), _OUTPUT_POISON, dtype=torch.int16).view(
        INTEGERS_BY_WIDTH[output.element_size()]
    )
    return output.view(poison.dtype) == poison[0].item()


class Arena:
    def __init__(self, choice: Choice, device: str, limits: Limits) -> None:
        self._choice = choice
        # The executor's bounds are exact, so only a GPU needs the bands.
        guard = _GUARD_BYTES if device == "cuda" else 0
        self._starts: dict[int, int] = {}
        end = guard
        for number, buffer in choice.buffers.items():
            self._starts[number] = end
            end += -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT + guard
        allowed_mib = min(limits.memory_mib, limits.gpu_memory_mib) // 4
        if end > allowed_mib * MIB:
            message = f"The kernel's buffers take {end // MIB:,} MiB, and {allowed_mib:,} MiB are allowed."
            raise Fault("gpu-memory-limit", message)
        self._memory = torch.empty(end, dtype=torch.uint8, device=device)
        self._guards: list[torch.Tensor] = []
        if guard:
            halves = self._memory.view(torch.int16).fill_(_GUARD)
            ends = [0, *(self._starts[n] + buffer.nbytes + 1 for n, buffer in choice.buffers.items())]
            self._guards = [
                halves[a // 2 : b // 2] for a, b in zip(ends, [*self._starts.values(), end], strict=True)
            ]
        self.allocations = {n: Allocation(self.address_of(n), b.nbytes) for n, b in choice.buffers.items()}
        self.outputs = {name: self._tensor(place) for name, place in choice.outputs.items()}

    def bytes_of(self, buffer: int) -> torch.Tensor:
        start = self._starts[buffer]
        return self._memory[start : start + self._choice.buffers[buffer].nbytes]

    def address_of(self, buffer: int) -> int:
        return self._memory.data_ptr() + self._starts[buffer]

    def _tensor(self, place: Place) -> torch.Tensor:
        layout = place.layout
        offset = self._starts[place.buffer] // ITEM_BYTES[layout.dtype] + layout.offset
        # Read as a bool, poison would be True, and so right wherever that is expected.
        dtype = torch.uint8 if layout.dtype == "bool" else getattr(torch, layout.dtype)
        return self._memory.view(dtype).as_strided(layout.shape, layout.strides, offset)

    def load(self, inputs: dict[str, torch.Tensor]) -> None:
        """Whatever torch had computed in these buffers is gone after this."""
        choice = self._choice
        output_buffers = {place.buffer for place in choice.outputs.values()}
        covered = {
            place.buffer
            for place in choice.inputs.values()
            if place.layout.elements * ITEM_BYTES[place.layout.dtype] == choice.buffers[place.buffer].nbytes
        }
        for number, buffer in choice.buffers.items():
            if number in covered:
                continue
            # Arithmetic keeps a NaN's bits, so one that the kernel reads could pass for unwritten.
            is_output = number in output_buffers and number not in choice.read_first
            contents = buffer.fill or buffer.integers
            if contents and not is_output:
                pattern = torch.frombuffer(bytearray.fromhex(contents), dtype=torch.uint8)
                self.bytes_of(number).view(-1, len(pattern)).copy_(pattern.to(self._memory.device))
            else:
                start = self._starts[number] // 2
                halves = self._memory.view(torch.int16)[start : start + (buffer.nbytes + 1) // 2]
                halves.fill_(_OUTPUT_POISON if is_output else SCRATCH_POISON)
        for name, place in choice.inputs.items():
            self._tensor(place).copy_(inputs[name])

    def differs(self, place: Place, values: torch.Tensor) -> bool:
        held = self._tensor(place)
        return not torch.allclose(held, values.to(held.dtype), rtol=0, atol=0, equal_nan=True)

    def check_guards(self) -> None:
        if self._guards and bool((torch.cat(self._guards) != _GUARD).any()):
            raise Fault("out-of-bounds", "The kernel wrote outside its buffers.")
