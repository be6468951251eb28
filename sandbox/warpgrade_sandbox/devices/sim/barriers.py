"""Finds a lane that reads what another lane of its program stored, with no barrier between."""

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Run, Step, operation
from warpgrade_sandbox.devices.sim.marks import Granules
from warpgrade_sandbox.devices.sim.memory import Access, Check
from warpgrade_sandbox.devices.sim.signals import Signals, reached_by
from warpgrade_sandbox.devices.sim.values import Array
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.base import Remark

MAX_PROGRAMS = 1 << 22  # a count is kept for each
_LANE_BITS = 24


@operation("gpu.barrier", "ttg.barrier")
def _barrier(op: Operation, planner: Planner) -> Step:
    def step(frame: Frame) -> tuple[()]:
        if frame.run.barriers is not None:
            frame.run.barriers[frame.programs] += 1
        return ()

    return step


def read_backs(flow: DataFlow) -> set[tuple[int, int]]:
    """Pairs of arguments' positions: a store through the first may come before a load through the second."""

    def stored_in(outer: Operation) -> set[int]:
        stores = (op for op in outer.walk() if op.name == "tt.store")
        return {position for op in stores for position in reached_by(flow, op)}

    pairs: set[tuple[int, int]] = set()
    stored = set(flow.effects.writes) if flow.module.has("tt.call") else set()
    for op in flow.module.walk():
        if op.name in ("tt.store", "scf.for", "scf.while"):
            stored |= stored_in(op)
        elif op.name == "tt.load" and stored:
            pairs.update((first, then) for then in reached_by(flow, op) for first in stored)
    return pairs


class LaneHistory(Check):
    """For each granule: the program that last stored it, how many barriers that had passed, and the lane."""

    def __init__(self, granules: Granules, signals: Signals) -> None:
        self._granules, self._polls = granules, signals.polls
        self._tags: Array | None = None

    def before_store(self, op: Operation, run: Run, access: Access, bits: Array) -> None:
        if op.name != "tt.store":
            return
        if self._tags is None:
            self._tags = self._granules.blank(np.int64)
        access, own = self._tagged(op, run, access)
        access.write(self._tags, own)
        if access.window is None and (shared := access.read(self._tags) != own).any():
            self._tags[access.elements()[shared]] = 0  # each of several lanes may read back its own

    def before_load(self, op: Operation, run: Run, access: Access) -> None:
        if self._tags is None or op.name != "tt.load" or op in self._polls:
            return
        access, own = self._tagged(op, run, access)
        difference = access.read(self._tags) ^ own
        if ((difference != 0) & (difference < 1 << _LANE_BITS)).any():
            message = (
                f"A lane reads an element of {access.binding.label} that another lane of the same program "
                "stored, with no barrier between. On a GPU it may get the old value."
            )
            warn(run.watch, remark("missing-barrier", message, op.line))

    def _tagged(self, op: Operation, run: Run, access: Access) -> tuple[Access, Array]:
        assert run.barriers is not None
        if isinstance(access.lanes, tuple):
            type_ = op.signature.arguments[0]
            lanes = access.by_lane(np.arange(type_.lanes).reshape(1, *type_.shape))[access.lanes]
        else:
            lanes = np.nonzero(access.lanes)[1]
        period = 1 + access.programs + run.programs * run.barriers[access.programs]
        tags = period << _LANE_BITS | lanes
        return self._granules.of(access), tags[..., None] if access.width > self._granules.width else tags


def warn(watch: Watch, warning: Remark) -> None:
    """Once for each line."""
    if all((known.code, known.line) != (warning.code, warning.line) for known in watch.warnings):
        watch.warnings.append(warning)
