"""The least time that a card could take over a case, by its memory or by its arithmetic."""

from typing import Literal

from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.task import ITEM_BYTES, Case

# Of one multiprocessor's tensor cores in one cycle, on dense 16-bit tiles, by capability.
_FLOP_PER_CYCLE = {75: 1024, 80: 2048, 86: 1024, 89: 1024, 90: 4096, 100: 8192}


def roof(case: Case, flops: int | None, card: Card) -> tuple[float, Literal["memory", "arithmetic"]] | None:
    """In microseconds, and what sets it. None if the card's peaks are unknown."""
    bytes_per_us = 2 * card.memory_clock_khz * card.memory_bus_bits / 8 / 1000
    if not bytes_per_us or (flops and card.capability not in _FLOP_PER_CYCLE):
        return None
    memory, arithmetic = case.minimum_bytes / bytes_per_us, 0.0
    if flops:
        largest = max(case.inputs.values(), key=lambda layout: layout.elements)
        per_cycle = _FLOP_PER_CYCLE[card.capability] * 2 / ITEM_BYTES[largest.dtype]
        arithmetic = flops / (per_cycle * card.multiprocessors * card.clock_khz / 1000)
    return (memory, "memory") if memory >= arithmetic else (arithmetic, "arithmetic")
