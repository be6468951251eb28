"""Makes the fenced binaries that replay runs, side by side."""

import contextlib
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels import fence
from warpgrade_sandbox.kernels.compiler import Binary, assemble, compile_to_ptx
from warpgrade_sandbox.kernels.fenced_descriptors import with_fenced_descriptors
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import KernelOptions

_MOST_COMPILERS = 12
_LONG_PTX_CHARS = 32_000  # from here on, less effort saves the assembler a sixth of its time
_REGISTERS, _REGISTER_STEP = 65_536, 8  # of a multiprocessor, and what a thread's are rounded up to
_REGISTER_LIMIT, _THREADS = re.compile(r"\.maxnreg \d+"), ".reqntid"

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
        self._is_exact = self._was_hasty = False
        self._has_ptx = threading.Event()  # or never will
        self.binary = self._first = compilers.threads.submit(self._compile)
        self.binary.add_done_callback(lambda _: compilers.on_compiled())
        if options.launch_cooperative_grid or program.module.has("scf.while"):  # programs may wait for others
            self.make_exact()

    def make_exact(self) -> None:
        """For a kernel that is timed: the assembler's full effort, and the occupancy that it has without the fence."""
        if not self._is_exact:
            self._is_exact = True
            self.binary = self._compilers.later_threads.submit(self._exact)
            self.binary.add_done_callback(lambda _: self._compilers.on_compiled())

    def _compile(self) -> Binary:
        try:
            if found := self._found and self._found.result():
                return found
            binary = compile_to_ptx(with_fenced_descriptors(self._program), self._options, self._card)
            self._ptx = ptx = binary.stages["ptx"]
            is_long = len(ptx) > _LONG_PTX_CHARS and not self._program.module.has("tt.dot", "tt.dot_scaled")
            self._was_hasty = is_long and not self._is_exact
        finally:
            self._has_ptx.set()
        cubin = assemble(fence.fenced(ptx), self._options, self._card, self._was_hasty)
        return replace(binary, cubin=cubin, is_fenced=True)

    def _exact(self) -> Binary:
        self._has_ptx.wait()
        if (ptx := self._ptx) is None:
            return self._first.result()

        def assembled(text: str) -> Binary:
            cubin = assemble(text, self._options, self._card)
            return replace(self._first.result(), cubin=cubin)

        as_written = assembled(fence.with_parameters(ptx)).resources
        binary = assembled(fence.fenced(ptx)) if self._was_hasty else self._first.result()
        if binary.resources.registers > (most := self._most_registers(binary.threads, as_written.registers)):
            unlimited = _REGISTER_LIMIT.sub("", fence.fenced(ptx))
            with contextlib.suppress(Fault):  # the kernel that the student wrote has compiled
                tighter = assembled(unlimited.replace(_THREADS, f".maxnreg {most}\n{_THREADS}", 1))
                binary = tighter if tighter.resources.spills <= binary.resources.spills else binary
        return replace(binary, resources_as_written=as_written)

    def _most_registers(self, threads: int, registers: int) -> int:
        """With which a multiprocessor holds as many programs as with these."""
        steps = _REGISTERS // (threads * _REGISTER_STEP)
        programs = min(
            steps // -(-registers // _REGISTER_STEP), self._card.threads_per_multiprocessor // threads
        )
        return steps // max(1, programs) * _REGISTER_STEP
