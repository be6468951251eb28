"""Finds programs of one launch whose result depends on which of them runs first.

A race is noted and the launch goes on, since a later access out of bounds is the better finding.
"""

from dataclasses import replace

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Run
from warpgrade_sandbox.devices.sim.memory import Access, History
from warpgrade_sandbox.devices.sim.values import Array
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation

# A history holds 0 for nobody, a program's number plus one, or:
_SEVERAL = -1


def new_history(nbytes: int, granule_bytes: int, is_read: bool) -> History:
    count = nbytes // granule_bytes
    return History(granule_bytes, np.zeros(count, np.int32), np.zeros(count, np.int32) if is_read else None)


def before_load(op: Operation, run: Run, access: Access, history: History) -> None:
    assert history.readers is not None
    access, own = _in_granules(access, history)
    _report(op, run, access, _by_others(access.read(history.writers), own), "reads {}, which another writes")
    _mark(access, history.readers, own)


def before_store(op: Operation, run: Run, access: Access, history: History, bits: Array) -> None:
    data = access.binding.address.allocation
    if access.width > history.granule_bytes:
        bits = np.ascontiguousarray(bits)[..., None].view(f"i{history.granule_bytes}")
    access, own = _in_granules(access, history)
    memory = data.as_bits(access.width)
    for marks, clash in (
        (history.writers, "writes {}, and another writes a different value there"),
        (history.readers, "writes {}, which another reads"),
    ):
        if marks is not None and (shared := _by_others(access.read(marks), own)) is not None:
            _report(op, run, access, shared & (access.read(memory) != bits), clash)
    if _mark(access, history.writers, own):
        _report(
            op,
            run,
            access,
            _disagreeing(access, bits),
            "writes {}, and another writes a different value there",
        )


def before_atomic(op: Operation, run: Run, access: Access, history: History) -> None:
    """Atomics may meet each other, but not another program's plain load."""
    assert history.readers is not None
    access, own = _in_granules(access, history)
    _report(op, run, access, _by_others(access.read(history.readers), own), "updates {}, which another reads")
    _mark(access, history.writers, own)


def _in_granules(access: Access, history: History) -> tuple[Access, Array]:
    if (parts := access.width // history.granule_bytes) > 1:
        indices = access.elements()[..., None] * parts + np.arange(parts)
        programs = access.programs[..., None]
        access = replace(access, width=history.granule_bytes, programs=programs, indices=indices, window=None)
    return access, (access.programs + 1).astype(np.int32)


def _by_others(marks: Array, own: Array) -> Array | None:
    return (marks != 0) & (marks != own) if np.count_nonzero(marks) else None


def _mark(access: Access, marks: Array, own: Array) -> bool:
    """Returns whether programs meet within this very access."""
    shared = _by_others(access.read(marks), own)
    updated = own if shared is None else np.where(shared, _SEVERAL, own)
    access.write(marks, updated)
    if access.window is not None:
        return False
    overwritten = access.read(marks) != updated
    if overwritten.any():
        marks[access.elements()[overwritten]] = _SEVERAL
        return True
    return shared is not None


def _disagreeing(access: Access, bits: Array) -> Array:
    """The lanes whose element also gets a different value from another program."""
    elements = access.elements()
    order = np.argsort(elements, axis=None, kind="stable")
    places, values, programs = (
        np.broadcast_to(array, elements.shape).reshape(-1)[order]
        for array in (elements, bits, access.programs)
    )
    same_place = places[1:] == places[:-1]
    contested = places[1:][same_place & (programs[1:] != programs[:-1])]
    disputed = places[1:][same_place & (values[1:] != values[:-1])]
    return np.isin(elements, np.intersect1d(contested, disputed))


def _report(op: Operation, run: Run, access: Access, clashing: Array | None, what: str) -> None:
    if clashing is None or run.watch.races or not clashing.any():
        return
    first = int(np.argmax(clashing))
    program = int(np.broadcast_to(access.programs, clashing.shape).flat[first])
    element = access.name_element(int(access.elements().flat[first]))
    message = f"Programs of one launch race: {run.describe(program)} {what.format(element)}."
    run.watch.races.append(Fault("race", message, op.line))
