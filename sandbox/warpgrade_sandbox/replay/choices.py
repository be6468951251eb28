"""Which launches make up the answer, and which buffer is which of the problem's tensors."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.protocol.task import Case, Layout, Task
from warpgrade_sandbox.protocol.trace import Buffer, Launch, Pointer, Recording
from warpgrade_sandbox.replay import layouts
from warpgrade_sandbox.replay.kernels import Kernels

MAX_CHOICES = 24
_MAX_ASSIGNMENTS = 10_000


@dataclass(frozen=True)
class Place:
    buffer: int
    layout: Layout
    corner_of: tuple[int, ...] | None = field(default=None, compare=False)  # the larger tensor's shape


@dataclass(frozen=True)
class Choice:
    launches: list[Launch]
    buffers: dict[int, Buffer]
    inputs: dict[str, Place]
    outputs: dict[str, Place]
    read_first: frozenset[int]  # the buffers whose first contents matter


@dataclass
class _Chain:
    """Launches that depend on each other. The dictionaries are ordered sets of (buffer, view)."""

    launches: list[Launch]
    has_kernel: bool = False
    read_first: dict[tuple[int, Layout], None] = field(default_factory=dict)
    written: dict[tuple[int, Layout], None] = field(default_factory=dict)
    buffers_read_first: set[int] = field(default_factory=set)
    buffers_written: set[int] = field(default_factory=set)


class Chooser:
    def __init__(self, task: Task, case: Case, recording: Recording, kernels: Kernels) -> None:
        self._task, self._case, self._recording, self._kernels = task, case, recording, kernels
        self._launches = list(dict.fromkeys(recording.launches))
        for config in itertools.chain.from_iterable(self._launches):
            kernels.check_types(config)

    def launched_kernel(self) -> bool:
        return any(map(self._is_named, self._launches))

    def choices(self) -> list[Choice]:
        """The latest first, and corners of larger tensors last. Raises if there is none."""
        chains = [chain for chain in map(self._summarise, self._group()) if chain.has_kernel]
        if self._task.entry == "solve":
            return [self._given_choice(chains)]
        found = []
        for allows_corners in (False, True):
            for chain in chains:
                for choice in self._assignments(chain):
                    if allows_corners == any(
                        p.corner_of for p in (*choice.inputs.values(), *choice.outputs.values())
                    ):
                        found.append(choice)
                    if len(found) == MAX_CHOICES:
                        return found
        if not found:
            raise self._explain(chains)
        return found

    def _is_named(self, launch: Launch) -> bool:
        return all(self._kernels[config].name == self._task.kernel for config in launch)

    def _pointers(self, launch: Launch, effect: str) -> Iterator[Pointer]:
        for config in launch:
            for position in sorted(getattr(self._kernels[config].program.flow.effects, effect)):
                if isinstance(pointer := config.arguments[position], Pointer):
                    yield pointer

    def _group(self) -> list[list[Launch]]:
        """A launch joins the chain of any earlier one that wrote a buffer it reads or writes."""
        successor = list(range(len(self._launches)))

        def last_of(index: int) -> int:
            while successor[index] != index:
                successor[index] = successor[successor[index]]
                index = successor[index]
            return index

        writer: dict[int, int] = {}
        for index, launch in enumerate(self._launches):
            written = {pointer.buffer for pointer in self._pointers(launch, "writes")}
            for buffer in written | {pointer.buffer for pointer in self._pointers(launch, "reads")}:
                if buffer in writer:
                    successor[last_of(writer[buffer])] = index
            writer.update(dict.fromkeys(written, index))
        groups: dict[int, list[Launch]] = {}
        for index, launch in enumerate(self._launches):
            groups.setdefault(last_of(index), []).append(launch)
        return [groups[last] for last in sorted(groups, reverse=True)]

    def _views(self, pointer: Pointer) -> list[tuple[int, Layout]]:
        return [
            (pointer.buffer, self._recording.buffers[pointer.buffer].views[view]) for view in pointer.views
        ]

    def _summarise(self, launches: list[Launch]) -> _Chain:
        chain = _Chain(launches, any(map(self._is_named, launches)))
        for launch in launches:
            for pointer in self._pointers(launch, "read_first"):
                chain.read_first |= {view: None for view in self._views(pointer) if view not in chain.written}
                chain.buffers_read_first |= {pointer.buffer} - chain.buffers_written
            for pointer in self._pointers(launch, "writes"):
                chain.written |= dict.fromkeys(self._views(pointer))
                chain.buffers_written.add(pointer.buffer)
        return chain

    def _places(self, views: Sequence[tuple[int, Layout]], wanted: Layout, is_input: bool) -> list[Place]:
        places = []
        for buffer, view in views:
            if is_input:
                usable = layouts.can_hold(view.dtype, wanted.dtype)
            else:
                usable = layouts.is_float(view.dtype) == layouts.is_float(wanted.dtype)
            if usable and (layout := layouts.fit(view, wanted.shape)) and not layouts.overlaps_itself(layout):
                places.append(Place(buffer, layout, view.shape if view.elements > layout.elements else None))
        return list(dict.fromkeys(places))

    def _assignments(self, chain: _Chain) -> Iterator[Choice]:
        case = self._case
        options = [self._places(list(chain.read_first), wanted, True) for wanted in case.inputs.values()]
        options += [
            self._places(list(chain.written)[::-1], wanted, False) for wanted in case.outputs.values()
        ]
        for places in itertools.islice(itertools.product(*options), _MAX_ASSIGNMENTS):
            inputs, outputs = places[: len(case.inputs)], places[len(case.inputs) :]
            if len(set(inputs)) == len(inputs) and len(set(outputs)) == len(outputs):
                named = (
                    dict(zip(case.inputs, inputs, strict=True)),
                    dict(zip(case.outputs, outputs, strict=True)),
                )
                yield self._choice(chain, *named)

    def _choice(self, chain: _Chain, inputs: dict[str, Place], outputs: dict[str, Place]) -> Choice:
        arguments = (
            argument for launch in chain.launches for config in launch for argument in config.arguments
        )
        used = {argument.buffer for argument in arguments if isinstance(argument, Pointer)}
        used |= {place.buffer for place in (*inputs.values(), *outputs.values())}
        buffers = {number: self._recording.buffers[number] for number in sorted(used)}
        return Choice(chain.launches, buffers, inputs, outputs, frozenset(chain.buffers_read_first))

    def _given_choice(self, chains: list[_Chain]) -> Choice:
        """For `solve`, the grader made the tensors, so there is nothing to choose."""
        numbers = {buffer.argument: number for number, buffer in enumerate(self._recording.buffers)}
        places = {}
        for name, layout in (self._case.inputs | self._case.outputs).items():
            if name not in numbers:
                code = "no-input" if name in self._case.inputs else "no-output"
                raise Fault(
                    code, f"No kernel is given the tensor `{name}` that solve() received, or a view of it."
                )
            if self._recording.buffers[numbers[name]].nbytes != layout.end_bytes:
                raise malformed(f"the tensor `{name}` has the wrong size")
            places[name] = Place(numbers[name], layout)
        outputs = {name: places[name] for name in self._case.outputs}
        if not any(place.buffer in chain.buffers_written for chain in chains for place in outputs.values()):
            raise Fault("no-output", f"`{self._task.kernel}` has no part in writing the output.")
        inputs = {name: places[name] for name in self._case.inputs}
        return self._choice(self._summarise(self._launches), inputs, outputs)

    def _explain(self, chains: list[_Chain]) -> Fault:
        kernel = f"`{self._task.kernel}`"
        chain = next((chain for chain in chains if chain.written), None)
        if chain is None:
            return Fault("no-output", f"{kernel} writes no output, so it has no part in the result.")
        for code, verb, views, tensors in (
            ("no-input", "reads", list(chain.read_first), self._case.inputs),
            ("no-output", "writes", list(chain.written), self._case.outputs),
        ):
            for wanted in tensors.values():
                if not self._places(views, wanted, code == "no-input"):
                    return Fault(code, f"{kernel} {verb} {_misfit([view for _, view in views], wanted)}.")
        return Fault("no-input", f"{kernel} does not use a tensor of its own for each input and output.")


def _misfit(views: list[Layout], wanted: Layout) -> str:
    for view in views:
        if layout := layouts.fit(view, wanted.shape):
            if layouts.overlaps_itself(layout):
                return f"a tensor whose elements share addresses (strides {view.strides})"
            return f"a {view.dtype} tensor, and the problem's is {wanted.dtype}"
    shapes = ", ".join(dict.fromkeys(str(view.shape) for view in views[:4]))
    return f"no tensor of the shape {wanted.shape} that was asked for" + (
        f", only {shapes}" if shapes else ""
    )
