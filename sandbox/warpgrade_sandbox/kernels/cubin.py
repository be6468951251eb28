"""Reads a kernel's resources from its binary, an ELF file. A test holds this to what cuobjdump says."""

import struct
from collections.abc import Iterator

_CUDA_INFO = 0x7000_0000  # a section type
_SIZED = 4  # the format of an attribute whose value follows it
_REGISTERS, _STACK_BYTES = 0x2F, 0x12


def registers_and_spills(cubin: bytes) -> tuple[int, int]:
    """Spills are counted as Triton counts them: the stack, in words."""
    values = {_REGISTERS: 0, _STACK_BYTES: 0}
    for attribute, payload in _attributes(cubin):
        if attribute in values:  # a function's symbol, then its value
            values[attribute] = max(values[attribute], int.from_bytes(payload[4:8], "little"))
    return values[_REGISTERS], values[_STACK_BYTES] // 4


def _attributes(cubin: bytes) -> Iterator[tuple[int, bytes]]:
    table, entry_bytes, count = struct.unpack_from("<Q10xHH", cubin, 0x28)
    for header in range(table, table + count * entry_bytes, entry_bytes):
        kind, position, size = struct.unpack_from("<4xI16xQQ", cubin, header)
        end = position + size if kind == _CUDA_INFO else position
        while position < end:
            form, attribute, length = struct.unpack_from("<BBH", cubin, position)
            length = length if form == _SIZED else 0
            yield attribute, cubin[position + 4 : position + 4 + length]
            position += 4 + length
