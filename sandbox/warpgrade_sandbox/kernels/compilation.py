"""Makes the fenced binaries that replay runs, side by side."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from warpgrade_sandbox.kernels import fence
from warpgrade_sandbox.kernels.compiler import Binary, assemble, compile_to_ptx
from warpgrade_sandbox.kernels.fenced_descriptors import with_fenced_descriptors
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.kernels.workers import in_a_worker
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import KernelOptions

_MOST_COMPILERS = 8
_REGISTERS, _REGISTER_STEP = 65_536, 8  # of a multiprocessor, and what a thread's are rounded up to
_REGISTER_LIMIT = re.compile(r"(?:\.maxnreg \d+\s*)?(\.reqntid[^\n]*)\s*(?:\.maxnreg \d+)?")

# Gives a binary that was made elsewhere, if there is one.
Lookup = Callable[[Program, KernelOptions], Future[Binary | None]]


class Compilers:
    def __init__(
        self, on_compiled: Callable[[], object] = lambda: None, lookup: Lookup | None = None
    ) -> None:
        self.on_compiled, self.lookup = on_compiled, lookup
        count = min(_MOST_COMPILERS, os.cpu_count() or 1)
        self.threads, self.later_threads = ThreadPoolExecutor(count), ThreadPoolExecutor(-(-count // 2))
        self._started: dict[tuple[str, KernelOptions], Compilation] = {}

    def start(self, program: Program, options: KernelOptions, card: Card) -> "Compilation":
        if (key := (program.clean_text, options)) not in self._started:
            self._started[key] = Compilation(self, program, options, card)
        return self._started[key]


class Compilation:
    def __init__(self, compilers: Compilers, program: Program, options: KernelOptions, card: Card) -> None:
        self._compilers, self._program, self._options, self._card = compilers, program, options, card
        self._found = compilers.lookup(program, options) if compilers.lookup else None
        self._ptx: str | None = None
        self._has_ptx = threading.Event()  # or never will
        self.binary = self._first = compilers.threads.submit(self._compile)
        self.binary.add_done_callback(lambda _: compilers.on_compiled())
        if options.launch_cooperative_grid or program.module.has("scf.while"):  # programs may wait for others
            self.keep_occupancy()

    def keep_occupancy(self) -> None:
        """Sees to it that the fence's registers crowd no program off a multiprocessor. It takes a second assembly."""
        if self.binary is self._first:
            self.binary = self._compilers.later_threads.submit(self._with_occupancy_kept)
            self.binary.add_done_callback(lambda _: self._compilers.on_compiled())

    def _compile(self) -> Binary:
        try:
            if found := self._found and self._found.result():
                return found
            binary = in_a_worker(
                compile_to_ptx, with_fenced_descriptors(self._program), self._options, self._card
            )
            self._ptx = binary.stages["ptx"]
        finally:
            self._has_ptx.set()
        return replace(binary, cubin=self._assemble(fence.fenced(self._ptx)), is_fenced=True)

    def _assemble(self, ptx: str) -> bytes:
        return in_a_worker(assemble, ptx, self._options, self._card)

    def _with_occupancy_kept(self) -> Binary:
        self._has_ptx.wait()
        if self._ptx is None:
            return self._first.result()
        cubin, binary = self._assemble(fence.with_parameters(self._ptx)), self._first.result()
        as_written = replace(binary, cubin=cubin).resources
        if binary.resources.registers > (most := self._most_registers(binary.threads, as_written.registers)):
            limited = _REGISTER_LIMIT.sub(rf"\1\n.maxnreg {most}", fence.fenced(self._ptx), 1)
            tighter = replace(binary, cubin=self._assemble(limited))
            binary = tighter if tighter.resources.spills <= binary.resources.spills else binary
        return replace(binary, resources_as_written=as_written)

    def _most_registers(self, threads: int, registers: int) -> int:
        """With which a multiprocessor holds as many programs as with these."""
        steps = _REGISTERS // (threads * _REGISTER_STEP)
        programs = min(
            steps // -(-registers // _REGISTER_STEP), self._card.threads_per_multiprocessor // threads
        )
        return steps // max(1, programs) * _REGISTER_STEP
