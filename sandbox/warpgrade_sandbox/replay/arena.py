"""The buffers of one plan, rebuilt in one allocation between guard bands."""

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.work import Address, Allocation
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.base import KIB, MIB
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import ITEM_BYTES
from warpgrade_sandbox.protocol.trace import Buffer, Pointer, View
from warpgrade_sandbox.replay.comparison import widened
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.tracing.buffers import INTEGERS_BY_WIDTH

# Repeated, each of these 16-bit patterns is a NaN in every float type, and a huge integer.
_GUARD, SCRATCH_POISON, _OUTPUT_POISON = 0x7FFC, 0x7FFD, 0x7FFE
_GUARD_BYTES = 128 * KIB
_MOST_GUARDED = 32  # the largest buffers; any others lie side by side, between one pair of bands
_ALIGNMENT = 512  # as torch's allocator aligns


def poison_of_width(width: int, pattern: int = SCRATCH_POISON) -> int:
    return int(torch.full((4,), pattern, dtype=torch.int16).view(INTEGERS_BY_WIDTH[width])[0])


def _holds_poison(output: torch.Tensor) -> torch.Tensor:
    if (width := output.element_size()) == 1:  # each holds the half of the pattern that fell on its address
        reach = sum((size - 1) * stride for size, stride in zip(output.shape, output.stride(), strict=True))
        pattern = output.new_full((reach // 2 + 2,), _OUTPUT_POISON, dtype=torch.int16).view(torch.int8)
        return output == pattern.as_strided(output.shape, output.stride(), output.storage_offset() % 2)
    return output == poison_of_width(width, _OUTPUT_POISON)


class Arena:
    def __init__(self, plan: Plan, device: Device, limits: Limits) -> None:
        self._inputs, self._outputs, buffers = plan.inputs, plan.outputs, plan.buffers
        # The executor's bounds are exact, so only a GPU needs the bands.
        guard = 0 if device.sees_every_fault else _GUARD_BYTES
        tensors = {view.buffer for view in (*plan.inputs.values(), *plan.outputs.values())}
        order = sorted(buffers, key=lambda number: (number not in tensors, -buffers[number].nbytes))
        guarded, crowd = order[:_MOST_GUARDED], order[_MOST_GUARDED:]
        self._starts: dict[int, int] = {}
        blocks, end = [], guard  # each as (start, end), in bytes
        for block in (*([number] for number in guarded), *([crowd] if crowd else [])):
            for number in block:
                self._starts[number] = end
                # With a gap, so that an address just past one buffer is in no other.
                end += (buffers[number].nbytes // _ALIGNMENT + 1) * _ALIGNMENT
            blocks.append((self._starts[block[0]], self._starts[block[-1]] + buffers[block[-1]].nbytes))
            end += guard
        allowed_mib = min(limits.memory_mib, limits.gpu_memory_mib) // 4
        if end > allowed_mib * MIB:
            message = f"The kernel's buffers take {end // MIB:,} MiB, and {allowed_mib:,} MiB are allowed."
            raise Fault("gpu-memory-limit", message)
        self._memory = torch.empty(end, dtype=torch.uint8, device=device.torch_device)
        base, halves = self._memory.data_ptr(), self._memory.view(torch.int16)
        self.addresses = range(base, base + end)
        self.allocations = {
            n: Allocation(base + start, buffers[n].nbytes) for n, start in self._starts.items()
        }
        self._guards: list[torch.Tensor] = []
        if guard:
            halves.fill_(_GUARD)
            gaps = zip(
                [0, *(stop + 1 for _, stop in blocks)], [*(start for start, _ in blocks), end], strict=True
            )
            self._guards = [halves[first // 2 : last // 2] for first, last in gaps]

        covered = {view.buffer for view in plan.inputs.values() if view.nbytes == buffers[view.buffer].nbytes}
        # Arithmetic keeps a NaN's bits, so one that a kernel reads could pass for unwritten.
        self._poisons = [
            (
                halves[start // 2 : (stop + 1) // 2],
                _OUTPUT_POISON if number in plan.only_written else SCRATCH_POISON,
            )
            for number, (start, stop) in zip([*guarded, None], blocks, strict=False)
            if number not in covered
        ]
        self._contents = [self._contents_of(n, buffer) for n, buffer in buffers.items() if buffer.contents]

    @property
    def outputs(self) -> dict[str, torch.Tensor]:
        # Read as a bool, poison would be True, and so right wherever that is expected.
        return {
            name: self._as(torch.uint8, view) if view.dtype == "bool" else widened(self.tensor(view))
            for name, view in self._outputs.items()
        }

    def unwritten(self, name: str) -> torch.Tensor:
        """Which elements of an output still hold the poison."""
        return _holds_poison(self.bits(self._outputs[name]))

    def _contents_of(self, number: int, buffer: Buffer) -> tuple[torch.Tensor, torch.Tensor]:
        """The buffer as rows, and what each row starts as."""
        row = bytearray.fromhex(buffer.contents or "")
        for place, pointer in buffer.addresses:
            row[8 * place : 8 * place + 8] = int(self.address(pointer)).to_bytes(8, "little")
        rows = self._memory[self._starts[number] :][: buffer.nbytes].view(-1, len(row))
        return rows, torch.frombuffer(row, dtype=torch.uint8).to(rows.device)

    def address(self, pointer: Pointer) -> Address:
        return Address(self.allocations[pointer.buffer], pointer.offset)

    def tensor(self, view: View) -> torch.Tensor:
        return self._as(getattr(torch, view.dtype), view)

    def bits(self, view: View) -> torch.Tensor:
        return self._as(INTEGERS_BY_WIDTH[ITEM_BYTES[view.dtype]], view)

    def _as(self, dtype: torch.dtype, view: View) -> torch.Tensor:
        offset = self._starts[view.buffer] // dtype.itemsize + view.offset
        return self._memory.view(dtype).as_strided(view.shape, view.strides, offset)

    def load(self, inputs: dict[str, torch.Tensor]) -> None:
        """Whatever an earlier run left in these buffers is gone after this."""
        for halves, poison in self._poisons:
            halves.fill_(poison)
        for rows, row in self._contents:
            rows.copy_(row)
        for name, values in inputs.items():
            view = self._inputs[name]
            self.tensor(view)[view.distinct].copy_(values[view.distinct])

    def differs(self, view: View, values: torch.Tensor) -> bool:
        held = widened(self.tensor(view))
        return not torch.allclose(held, values.to(held.dtype), rtol=0, atol=0, equal_nan=True)

    def check_guards(self) -> None:
        if self._guards and bool((torch.cat(self._guards) != _GUARD).any()):
            raise Fault("out-of-bounds", "The kernel wrote outside its buffers.")
