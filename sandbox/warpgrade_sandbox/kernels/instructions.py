"""Reads from a binary's PTX what each load, store and dot became. Tests marked `internals` pin its forms."""

import re
from collections.abc import Hashable

from warpgrade_sandbox.kernels.compiler import Binary
from warpgrade_sandbox.kernels.ir.dataflow import READS, WRITES
from warpgrade_sandbox.kernels.ir.model import Module, Operation
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.speed import MAX_COSTLY, Build, Instructions

DOTS = ("tt.dot", "tt.dot_scaled")
_COSTLY = frozenset((*READS, *WRITES, *DOTS))
_OPERATION = re.compile(r'(?:[^"]* = )?"([\w.]+)"\(')
# Each starts with a fixed word, which keeps the search quick.
_PLACE = re.compile(r"\.loc\s+\d+ (\d+) (\d+)")
_INLINE = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_PLACE_LINE = re.compile(r"\t\.loc\s.*\n")
_GLOBAL = re.compile(r"\.global[\w.:]*?(?:\.v(\d))?\.[bfsu]f?(\d+)(x2)?\s")
_ASYNC_COPY = re.compile(r"cp\.async\.c[ag][^;]*?\],[^;]*?\], (\w+)")
_BULK_COPY = re.compile(r"async\.bulk\.tensor")
_TENSOR_CORES = re.compile(r"mma(?:\.sync|_async|\.cta_group)")
_LABEL = "\n$L__BB"


def costly_operations(module: Module) -> list[Operation]:
    return [op for op in module.walk() if op.name in _COSTLY]


def with_true_places(ptx: str) -> str:
    """From Triton 3.8 on, each further line of inline assembly claims the next line of the source."""
    return _INLINE.sub(lambda found: _PLACE_LINE.sub("", found[0]), ptx)


def build_of(program: Program, binary: Binary, is_clean: bool) -> Build:
    """`is_clean` says that the binary was made of the clean text, whose own lines are then its locations."""
    places: list[Hashable]
    if is_clean:
        matches = enumerate(map(_OPERATION.match, program.clean_text.split("\n")), 1)
        places = [row for row, match in matches if match and match[1] in _COSTLY]
    else:
        places = [(op.line, op.column) for op in costly_operations(program.module)]
    ptx = with_true_places(binary.stages["ptx"].partition("\t.section\t.debug")[0])
    stretches: dict[Hashable, list[tuple[int, str]]] = {place: [] for place in places[:MAX_COSTLY]}
    parts, block = _PLACE.split(ptx), 0
    for line, column, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if (place := int(line) if is_clean else (int(line), int(column))) in stretches:
            stretches[place].append((block, text))
        block += text.count(_LABEL)
    has_producer = "setmaxnreg" in ptx  # warps of its own load ahead
    read = {place: _read(found, has_producer) for place, found in stretches.items()}
    return Build(resources=binary.resources, instructions=tuple(read[p] for p in places[:MAX_COSTLY]))


def _read(stretches: list[tuple[int, str]], has_producer: bool) -> Instructions:
    """Each stretch is a basic block's number, and some of its instructions."""
    text = "".join(text for _, text in stretches)
    # A pipeline starts its first copies before the loop, and the others inside it.
    bulk_blocks = {block for block, text in stretches if _BULK_COPY.search(text)}
    copied = {int(size, 0) for size in _ASYNC_COPY.findall(text)}
    moved = {
        int(count or 1) * int(bits) // 8 * (2 if packed else 1)
        for count, bits, packed in set(_GLOBAL.findall(text))
    }
    return Instructions(
        vector_bytes=None if bulk_blocks else max(copied | moved, default=None),
        is_bulk=bool(bulk_blocks),
        is_pipelined=bool(copied) or len(bulk_blocks) > 1 or (has_producer and bool(bulk_blocks)),
        uses_tensor_cores=bool(_TENSOR_CORES.search(text)),
    )
