"""A GPU's figures, and the cards that `sim` can stand for."""

from warpgrade_sandbox.protocol.base import KIB, MIB, Message


class Card(Message):
    name: str
    capability: int
    multiprocessors: int
    shared_bytes: int
    threads_per_multiprocessor: int
    memory_bytes: int
    l2_bytes: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int


CARDS = {
    short_name: Card(**dict(zip(Card.model_fields, figures, strict=True)))  # type: ignore[arg-type]
    for short_name, figures in {
        "h100": ("NVIDIA H100", 90, 132, 227 * KIB, 2048, 80 << 30, 50 * MIB, 1_980_000, 2_619_000, 5120),
        "a100": ("NVIDIA A100", 80, 108, 163 * KIB, 2048, 40 << 30, 40 * MIB, 1_410_000, 1_215_000, 5120),
        "l4": ("NVIDIA L4", 89, 58, 99 * KIB, 1536, 24 << 30, 48 * MIB, 2_040_000, 6_251_000, 192),
        "t4": ("NVIDIA T4", 75, 40, 64 * KIB, 1024, 16 << 30, 4 * MIB, 1_590_000, 5_001_000, 256),
    }.items()
}
