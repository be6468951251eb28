"""Finds where work repeats itself, as it does when Python loops over rows and launches for each."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

from warpgrade_sandbox.devices.work import Address, Allocation, BoundLaunch, BoundTorchStep, Work

MIN_ROUNDS = 8
_MAX_PERIOD = 32  # steps in a round


def touched_by(step: BoundLaunch | BoundTorchStep) -> list[Allocation]:
    if isinstance(step, BoundLaunch):
        return [argument.allocation for argument in step.arguments if isinstance(argument, Address)]
    return [*step.reads, *step.writes]


def find_rounds(work: Work, may_join: Callable[[BoundLaunch], bool]) -> Iterator[list[Work]]:
    """Cuts up all of the work. A piece is many rounds that are alike, or one round that is like no other."""
    looks, start = _looks(work, may_join), 0
    while start < len(work):
        period, count = _longest_repeat(looks, start)
        yield [work[at : at + period] for at in range(start, start + period * count, period)]
        start += period * count


def _looks(work: Work, may_join: Callable[[BoundLaunch], bool]) -> list[int]:
    """Steps look alike if they do the same to the same long-lived memory, however they were compiled."""
    touched = list(map(touched_by, work))
    uses = Counter(allocation for allocations in touched for allocation in set(allocations))
    numbers: dict[Hashable, int] = {}
    looks = []
    for index, (step, allocations) in enumerate(zip(work, touched, strict=True)):
        lasting = [allocation if uses[allocation] > _MAX_PERIOD else None for allocation in allocations]
        look: Hashable = index
        if isinstance(step, BoundTorchStep):
            look = frozenset(lasting)
        elif may_join(step):
            entry = step.kernel.program.module.entry
            look = entry.properties.get("sym_name"), entry.line, *lasting
        looks.append(numbers.setdefault(look, len(numbers)))
    return looks


def _longest_repeat(looks: Sequence[int], start: int) -> tuple[int, int]:
    """Its period, and how many rounds it has."""
    best = 1, 1
    for period in range(1, _MAX_PERIOD + 1):
        end = start + period
        if best[1] > 1 and period % best[0] == 0 and period <= best[0] * best[1]:
            continue  # it would end where the shorter one does
        while end < len(looks) and looks[end] == looks[end - period]:
            end += 1
        count = (end - start) // period
        if count >= MIN_ROUNDS and period * count > best[0] * best[1]:
            best = period, count
    return best
