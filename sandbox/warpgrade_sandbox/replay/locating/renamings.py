"""The slips of a line that was copied from another: the right formula, with the wrong variables in it."""

import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator

from warpgrade_sandbox.replay.locating.edits import Renaming
from warpgrade_sandbox.replay.locating.outline import EARLIER, Outline

_MOST_USED, _MOST_IN_SCOPE = 16, 80


def renamings_of(line: int, kernel: str, outline: Outline) -> Iterator[Renaming]:
    operations = outline.on_line[line]
    in_scope = list(outline.scopes[operations[0]].variables.items())[-_MOST_IN_SCOPE:]
    types = {name: one.type for name, one in in_scope if not (name.endswith(EARLIER) or one.type.tile)}
    named = (outline.names.get(value) for op in operations for value in op.operands)
    uses = dict(Counter(name for name in named if name in types).most_common(_MOST_USED))
    families: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for old, new in itertools.product(uses, types):
        if old == new or types[old] != types[new]:
            continue
        families[_difference(old, new)][old] = new
        if uses[old] > 1:  # as in `tl.rand`, which uses its argument many times over
            yield Renaming(1.3, kernel, line, {old: new})
        if new in uses and old < new:
            yield Renaming(1.2, kernel, line, {old: new, new: old})
    for (old, new), names in families.items():
        if len(names) > 1:
            yield Renaming(1.2, kernel, line, names)
        if old < new and (back := families.get((new, old))) and len(names | back) > 2:
            yield Renaming(1.3, kernel, line, names | back)


def _shared_start(one: str, other: str) -> int:
    return len(list(itertools.takewhile(bool, map(operator.eq, one, other))))


def _difference(old: str, new: str) -> tuple[str, str]:
    """Of `stride_xm` and `stride_ym`, "x" and "y"."""
    start = _shared_start(old, new)
    old, new = old[start:], new[start:]
    end = _shared_start(old[::-1], new[::-1])
    return old[: len(old) - end], new[: len(new) - end]
