"""What a kernel's text says of how its programs may tell each other things, and wait for them."""

from collections.abc import Iterable, Iterator

from warpgrade_sandbox.kernels.ir.dataflow import ATOMICS, READS, WRITES, DataFlow
from warpgrade_sandbox.kernels.ir.model import Operation

# As Triton numbers them.
_RELAXED, _ACQUIRE, _RELEASE, _ACQUIRE_RELEASE = 1, 2, 3, 4
_SCOPE_OF_ONE_PROGRAM = 2
_PAST_THE_NEAREST_CACHE, _NEVER_CACHED = "cg", "cv"
_CACHE_MODIFIERS = {_PAST_THE_NEAREST_CACHE: 3, _NEVER_CACHED: 7}

# How many of their first operands decide where control goes.
_DECIDING = {"scf.if": 1, "scf.condition": 1, "cf.cond_br": 1, "scf.for": 3}

NO_ARGUMENT = -1  # the position of memory that only integers lead to


def reached_by(flow: DataFlow, access: Operation) -> set[int]:
    return flow.arguments_behind(access.operands[0]) or {NO_ARGUMENT}


class Signals:
    """A signal is an atomic whose result is used, or a poll: a load that a loop waits on."""

    def __init__(self, flow: DataFlow) -> None:
        self._flow = flow
        operations = list(flow.module.walk())
        self.atomics = {op for op in operations if op.name in ATOMICS and op.results[0] in flow.used}
        # The loops that may wait for another program, and those of their variables that have any effect.
        self.waits: dict[Operation, list[int]] = {}
        self.polls: set[Operation] = set()
        # Positions of arguments: those written, those that such loops read, and those that carry signals.
        self.written = self._positions(op for op in operations if op.name in WRITES)
        self.awaited: set[int] = set()
        self.carriers = self._positions(self.atomics)
        for op in operations:
            if op.name == "scf.while":
                self._examine(op)
        self.carriers |= self._positions(self.polls)
        self.around_waits = {
            op for op in operations if self.waits and any(inner in self.waits for inner in self._within(op))
        }
        atomics = [op for op in operations if op.name in ATOMICS]
        reaching = [op for op in atomics if op.integer("scope") != _SCOPE_OF_ONE_PROGRAM]
        self.releasing = {op for op in reaching if op.integer("sem") in (_RELEASE, _ACQUIRE_RELEASE)}
        # What a program never looks at cannot tell it that another has finished, unless it asks for a fence.
        self.acquiring = set(filter(_is_fresh, self.polls)) | {
            op
            for op in reaching
            if op.integer("sem") == _ACQUIRE or (op.integer("sem") == _ACQUIRE_RELEASE and op in self.atomics)
        }
        self.has_weak_atomics = len(reaching) < len(atomics) or any(
            op.integer("sem") == _RELAXED for op in atomics
        )

    def _examine(self, loop: Operation) -> None:
        flow, inside, test = self._flow, list(self._within(loop)), loop.regions[0][0]
        behind = self._behind(test.operations[-1].operands[:1])
        tested = {op for op in flow.module.walk() if op.name == "tt.load" and op.results[0] in behind}
        reads = [op for op in inside if op.name in ("tt.load", *ATOMICS) and op.results[0] in flow.used]
        if not any(
            op in self.atomics or _is_volatile(op) or (op in tested and reached_by(flow, op) & self.written)
            for op in reads
        ):
            return
        # A plain load may take a first look at what an atomic then decides.
        self.polls |= {op for op in tested if _is_fresh(op) or reached_by(flow, op) & self.carriers}
        self.polls.update(filter(_is_volatile, reads))
        self.awaited |= self._positions(
            op for op in inside if op.name in READS and op.results[0] in flow.used
        )
        effective = self._behind(
            value
            for op in inside
            for value in (op.operands if op.name in (*READS, *WRITES) else _deciding(op))
        )
        self.waits[loop] = [value for value in test.arguments if value in effective]

    def _positions(self, accesses: Iterable[Operation]) -> set[int]:
        return {position for op in accesses for position in reached_by(self._flow, op)}

    def _within(self, outer: Operation) -> Iterator[Operation]:
        """It, and all that it holds or calls."""
        module, called, waiting = self._flow.module, set(), [outer]
        while waiting:
            for op in waiting.pop().walk():
                yield op
                if op.name == "tt.call" and (callee := module.callee(op)) not in called:
                    called.add(callee)
                    waiting.append(callee)

    def _behind(self, values: Iterable[int]) -> set[int]:
        """These values, and all that they may depend on."""
        flow, seen = self._flow, set(values)
        waiting = list(seen)
        while waiting:
            found = set(flow.sources(value := waiting.pop()))
            if op := flow.producer.get(value):
                found.update(decider for inner in op.walk() for decider in _deciding(inner))
            waiting += found - seen
            seen |= found
        return seen


def _deciding(op: Operation) -> list[int]:
    return op.operands[: _DECIDING.get(op.name, 0)]


def _has_modifier(load: Operation, modifier: str) -> bool:
    if policy := load.properties.get("cachePolicy"):  # since Triton 3.9
        return f"cache_modifier={modifier}" in policy.flags
    return int(load.properties.get("cache", 0)) == _CACHE_MODIFIERS[modifier]


def _is_volatile(op: Operation) -> bool:
    if op.name != "tt.load":
        return False
    return bool(op.properties.get("isVolatile")) or _has_modifier(op, _NEVER_CACHED)


def _is_fresh(load: Operation) -> bool:
    """Whether it can see what another multiprocessor has written since the last time."""
    return _is_volatile(load) or _has_modifier(load, _PAST_THE_NEAREST_CACHE)
