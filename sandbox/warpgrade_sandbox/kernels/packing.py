"""A fenced binary, as the cache keeps it."""

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compilation import Compilers
from warpgrade_sandbox.kernels.compiler import Binary
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.binaries import CompileJob, FoundBinary, PackedBinary

_FOR_A_LAUNCH = ("name", "shared", "num_warps", "global_scratch_size", "tensordesc_meta")


def compile_and_pack(job: CompileJob) -> FoundBinary:
    """The IR is checked as if no other sandbox had."""
    try:
        compilation = Compilers().start(Program(job.ir), job.options, job.card)
        compilation.make_exact()
        binary = compilation.binary.result()
    except Fault:
        return FoundBinary(binary=None)
    metadata = {name: binary.metadata[name] for name in _FOR_A_LAUNCH}
    return FoundBinary(
        binary=PackedBinary(
            cubin=binary.cubin, ptx=binary.stages["ptx"], metadata=metadata, resources=binary.resources
        )
    )


def unpacked(packed: PackedBinary) -> Binary:
    return Binary(packed.cubin, packed.metadata, {"ptx": packed.ptx}, True, packed.resources)
