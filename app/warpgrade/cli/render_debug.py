"""A run of the debugger, for the terminal: the chosen program's lines, with a summary of each value."""

import itertools
import math
from collections.abc import Iterator, Sequence

from rich.console import Console

from warpgrade.cli.render import print_finding
from warpgrade.cli.text import indented, plain
from warpgrade.debug_run import DebugRun
from warpgrade_sandbox.protocol.debugging import UNWRITTEN, Inside, Numbers, Stop, Tensor, Transfer, Walk

_MOST_STOPS, _LAST_STOPS = 120, 30
_FEW_VALUES = 8


def print_debug_run(run: DebugRun) -> None:
    console, inside = Console(highlight=False), run.inside
    given = ", ".join(f"{name}={value}" for name, value in (run.shape | run.scalars).items())
    console.print(
        plain(
            f"{'Your own case' if run.is_own else f'The case {run.case}'}: {given}, on {run.inputs}", "bold"
        )
    )
    for line in _outcome(inside) if inside else ():
        console.print(plain(line))
    for finding in run.findings:
        print_finding(console, finding, is_summary=False)
    for title, text in (("Python printed", run.stdout), ("The kernels printed", inside and inside.printed)):
        if text:
            console.print(f"\n{title}", style="bold")
            console.print(indented(text.rstrip()))
    if inside and inside.walks:
        _print_walk(console, run, inside, inside.walks[0])
    console.print(
        plain(f"\nSeed {run.seed}. With --html FILE, you can step through this and see every tile.", "dim")
    )


def _outcome(inside: Inside) -> Iterator[str]:
    if inside.configs:
        yield f"Config {inside.config + 1} of {len(inside.configs)}: {inside.configs[inside.config]}"
    for tensor in (one for one in inside.tensors if one.role == "output"):
        counts = f"{tensor.wrong:,} are wrong" + (
            f" and {tensor.unwritten:,} never written" * bool(tensor.unwritten)
        )
        yield f"Of the {math.prod(tensor.shape):,} elements of {tensor.name}, {counts}."
    if inside.element:
        tensor, index = inside.tensors[inside.element[0]], inside.element[1]
        is_unwritten = _at(tensor, tensor.states, index) == UNWRITTEN
        yours = "never written" if is_unwritten else f"{_at(tensor, tensor.values, index):.7g}"
        expected = f", and {_at(tensor, tensor.expected, index):.7g} is expected" if tensor.expected else ""
        yield f"{tensor.name}{list(index)} is {yours}{expected}."
    if parts := [inside.tensors[one.tensor].name + _ranges_text(one.ranges) for one in inside.needed]:
        yield f"The right value rests on {', '.join(parts)}."


def _ranges_text(axes: Sequence[Sequence[tuple[int, int]]]) -> str:
    texts = (
        " and ".join(f"{start}" if end == start + 1 else f"{start}:{end}" for start, end in axis)
        for axis in axes
    )
    return f"[{', '.join(texts)}]"


def _at(tensor: Tensor, numbers: Numbers | None, index: Sequence[int]) -> float:
    assert numbers
    place = 0
    for at, start, size in zip(index, tensor.corner, numbers.shape, strict=True):
        place = place * size + at - start
    return numbers.values()[place]


def _print_walk(console: Console, run: DebugRun, inside: Inside, walk: Walk) -> None:
    launch = next(one for one in inside.launches if one.number == walk.program.launch)
    (x, y, z), number = launch.grid, walk.program.number
    axes = 3 if z > 1 else 2 if y > 1 else 1
    program = ", ".join(map(str, (number % x, number // x % y, number // (x * y))[:axes]))
    grid = " × ".join(map(str, launch.grid[:axes]))
    which = f", launch {launch.number + 1} of {inside.launch_count}" * (inside.launch_count > 1)
    console.print(plain(f"\nProgram ({program}) of {launch.kernel}, on a grid of {grid}{which}", "bold"))
    console.print(plain(", ".join(f"{one.name}={one.text}" for one in launch.arguments), "dim"))
    lines = {
        one.lines_before + at: (one.path, at, text)
        for one in run.files
        for at, text in enumerate(one.text.split("\n"), 1)
    }
    left_out = range(_MOST_STOPS - _LAST_STOPS, len(walk.stops) - _LAST_STOPS)
    for place, stop in enumerate(walk.stops):
        if place in left_out:
            if place == left_out.start:
                console.print(f"… {len(left_out):,} more steps, which --html and --json show", style="dim")
            continue
        if stop.skipped:
            console.print(f"… {stop.skipped:,} steps were not kept", style="dim")
        path, line, text = lines.get(stop.line, ("", stop.line, ""))
        console.print(
            plain(f"{f'{path}:' * bool(path)}{line:>3} │ ", "dim")
            + plain(text.strip()[:200], "not dim bold"),
            soft_wrap=True,
        )
        for detail in _details(stop, walk, inside):
            console.print(indented(detail, by=6))


def _details(stop: Stop, walk: Walk, inside: Inside) -> Iterator[str]:
    if stop.turns and stop.turns[-1][0] == stop.line and not stop.note:
        yield f"Turn {stop.turns[-1][1] + 1}"
    for transfer in stop.transfers:
        yield _transfer_text(transfer, walk, inside.tensors[transfer.tensor])
    for tile in stop.tiles:
        into = "" if tile.tensor is None else f"{inside.tensors[tile.tensor].name} + "
        kind = f" ({tile.dtype}, {' × '.join(map(str, tile.shape))})" if tile.shape else ""
        summary = _summary(walk.numbers[tile.values].values(), math.prod(tile.shape))
        masked = 0 if tile.masked is None else sum(_spread(walk.numbers[tile.masked], tile.shape))
        yield f"{tile.name} = {into}{summary}{f', with {masked:,} masked' * bool(masked)}{kind}"
    yield from filter(None, (stop.note.replace("`", ""), stop.printed.rstrip()))


def _transfer_text(transfer: Transfer, walk: Walk, tensor: Tensor) -> str:
    live = offsets = _spread(walk.numbers[transfer.offsets], transfer.shape)
    if transfer.masked is not None:
        flags = _spread(walk.numbers[transfer.masked], transfer.shape)
        live = [offset for offset, is_masked in zip(offsets, flags, strict=True) if not is_masked]
    verb = {"load": "loads from", "store": "stores to", "atomic": "updates"}[transfer.kind]
    outside = f"; {transfer.outside:,} OUT OF BOUNDS" * bool(transfer.outside)
    masked = f"; {len(offsets) - len(live):,} of {len(offsets):,} lanes masked off" * (
        len(live) < len(offsets)
    )
    return f"{verb} {tensor.name} at {_summary(live, len(live)) if live else 'no offset'}{masked}{outside}"


def _spread(numbers: Numbers, shape: Sequence[int]) -> list[float]:
    """A value for each lane."""
    values, inner = list(numbers.values()), 1
    for own, size in itertools.zip_longest(reversed(numbers.shape), reversed(shape), fillvalue=1):
        if own != size:
            values = [one for at in range(0, len(values), inner) for one in values[at : at + inner] * size]
        inner *= size
    return values


def _summary(values: Sequence[float], lanes: int) -> str:
    def text(value: float) -> str:
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    if len(set(map(text, values[: _FEW_VALUES + 1]))) == 1 and len(set(map(text, values))) == 1:
        return "all " * (lanes > 1) + text(values[0])
    if len(values) == lanes <= _FEW_VALUES:
        return f"[{', '.join(map(text, values))}]"
    finite = list(filter(math.isfinite, values))
    others = [text(value) for value in values if not math.isfinite(value)]
    counts = (f"{others.count(one) * lanes // len(values):,} {one}" for one in dict.fromkeys(others))
    return ", and ".join(
        [*[f"{text(min(finite, default=0))} to {text(max(finite, default=0))}"] * bool(finite), *counts]
    )
