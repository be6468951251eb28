"""Finds in a file what the contract asks for."""

from collections.abc import Mapping

from warpgrade_sandbox.entries.autograd import Autograd
from warpgrade_sandbox.entries.base import Entry
from warpgrade_sandbox.entries.launch import Launched
from warpgrade_sandbox.entries.module import Module
from warpgrade_sandbox.entries.returning import Returning
from warpgrade_sandbox.entries.run import Run
from warpgrade_sandbox.entries.solve import Solve
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.driver import jit_function
from warpgrade_sandbox.protocol.contract import Contract, EntryKind
from warpgrade_sandbox.protocol.task import Case

Names = Mapping[str, object]  # a file's, at its top level
_ENTRIES: dict[EntryKind, type[Entry]] = {
    "run": Run,
    "solve": Solve,
    "returns": Returning,
    "autograd": Autograd,
    "module": Module,
    "launch": Launched,
}


def find_entry(names: Names, contract: Contract) -> Entry | None:
    kernels = {name: jit_function(names.get(name)) for name in contract.kernels}
    for name in contract.entries:
        if _ENTRIES[name.kind].fits(target := names.get(name.name)):
            return _ENTRIES[name.kind](target, name, contract, kernels)
    return None


def entries_in_words(contract: Contract, case: Case) -> str:
    return ", nor a ".join(_ENTRIES[name.kind].wanted(name.name, case) for name in contract.entries)


def require_kernels(names: Names, contract: Contract) -> None:
    for wanted in contract.kernels:
        if jit_function(names.get(wanted)):
            continue
        if wanted in names:
            raise Fault(
                "missing-kernel", f"`{wanted}` is not a Triton kernel: it needs the @triton.jit decorator."
            )
        others = [f"`{name}`" for name, value in names.items() if jit_function(value)]
        found = f"; found {', '.join(others[:5])}" if others else ""
        raise Fault("missing-kernel", f"The file has no top-level kernel named `{wanted}`{found}.")
