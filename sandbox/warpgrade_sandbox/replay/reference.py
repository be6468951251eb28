"""The author's reference.py, which is traced and replayed like a submission."""

import contextlib
from collections.abc import Iterator

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.entries.base import Entry
from warpgrade_sandbox.entries.finding import entries_in_words, find_entry
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compilation import Compilers, Lookup
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.driver import install_driver
from warpgrade_sandbox.modules import compile_source, execute_module
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.contract import Contract, EntryName
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.trace import Trace
from warpgrade_sandbox.replay.authors_code import Tensors, authors_code, function_name
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.runner import Runner
from warpgrade_sandbox.tracing.cutting import Cutter
from warpgrade_sandbox.tracing.tracer import Tracer, aside

_FILE = "reference.py"


class Reference:
    def __init__(
        self, source: str, contract: Contract, device: Device, card: Card, lookup: Lookup | None = None
    ) -> None:
        self._contract, self._device, self._card = contract.for_the_reference(), device, card
        self._tracer = Tracer(_FILE)
        self._traces: dict[tuple[str, str], Trace] = {}
        self.kernels = Kernels(card, Compilers(lookup=lookup) if device.runs_binaries else None)
        install_driver(card, self, self._tracer.tuning)
        with self._running_its_python():
            self._module = execute_module(compile_source(source, _FILE))

    def check(self, call: Call) -> None:
        with aside():
            if self._tracer.tuning.phase:  # the first config that fits is the one that runs
                call.code.check_fit()

    def launch(self, call: Call) -> None:
        if self._tracer.recorder and not self._tracer.tuning.phase:
            with aside():
                self._tracer.recorder.add_launch(call)

    @contextlib.contextmanager
    def _running_its_python(self) -> Iterator[None]:
        with (
            authors_code(),
            self._device.as_cuda(self._card, lambda code, message: None),
            self._tracer.watching(),
        ):
            yield

    def _entry(self, case: Case, which: str) -> Entry:
        contract = self._contract
        if which != "reference":
            alternative = EntryName(kind="solve", name=function_name("solve", which))
            contract = contract.model_copy(update={"entries": [alternative]})
        if entry := find_entry(vars(self._module), contract):
            return entry
        raise Fault("missing-entry", f"It has no top-level {entries_in_words(contract, case)}.")

    def trace(self, case: Case, which: str = "reference") -> Trace:
        """`which` may name one of a profile's alternatives."""
        if (key := (case.model_dump_json(), which)) not in self._traces:
            with authors_code():
                entry = self._entry(case, which)
            self._tracer.tuning.begin_turn(0)
            with self._running_its_python(), self._tracer.recording(entry.kernels) as recorder:
                invocation = entry.prepare(case, recorder)
                invocation.call()
            with authors_code():
                reading = invocation.readings(cutter := Cutter(recorder))[0]
                self._traces[key] = trace = cutter.trace(reading.inputs, reading.outputs)
            for launch in trace.launches:
                self.kernels.add(recorder.kernels[launch.kernel])
            for compilation in self.kernels.compilations(trace.launches) if case.timed else ():
                compilation.make_exact()
        return self._traces[key]

    def await_compilers(self, *cases: Case) -> None:
        """For these cases, or else all that it has traced. Nothing should compile while others wait for the GPU."""
        traces = list(map(self.trace, cases)) or self._traces.values()
        for compilation in self.kernels.compilations(one for trace in traces for one in trace.launches):
            compilation.binary.exception()

    def runner(
        self, case: Case, inputs: Tensors, device: Device, limits: Limits, which: str = "reference"
    ) -> Runner:
        """Loaded with these inputs."""
        trace = self.trace(case, which)
        with authors_code():
            plan = Plan(trace, self.kernels)
            if refusal := plan.refusal():
                raise refusal
            runner = Runner(device, plan, limits)
        runner.arena.load(inputs)
        return runner

    def outputs(self, case: Case, inputs: Tensors, device: Device, limits: Limits) -> dict[str, torch.Tensor]:
        runner = self.runner(case, inputs, device, limits)
        with authors_code():
            runner.enqueue()
        return runner.arena.outputs
