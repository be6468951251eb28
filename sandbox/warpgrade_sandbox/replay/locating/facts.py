"""The numbers that a case has to offer, by names that mean the same at every case."""

import itertools
import math
from collections.abc import Iterable

from warpgrade_sandbox.protocol.base import Scalar
from warpgrade_sandbox.protocol.task import Case

Facts = dict[str, Scalar]
_MOST_DIMENSIONS = 6
_MOST_TENSORS = 12


def facts_of(case: Case) -> Facts:
    sizes = dict(itertools.islice(case.shape.items(), _MOST_DIMENSIONS))
    facts: Facts = {f"size {name}": size for name, size in sizes.items()}
    facts |= {f"scalar {name}": value for name, value in case.scalars.items()}
    for name, layout in itertools.islice((case.inputs | case.outputs).items(), _MOST_TENSORS):
        facts |= {f"size {name}[{axis}]": size for axis, size in enumerate(layout.shape)}
        facts |= {f"stride {name}[{axis}]": stride for axis, stride in enumerate(layout.strides)}
        facts[f"size of {name}"] = layout.elements
        for axis in range(len(layout.shape)):
            facts[f"size of {name} without {axis}"] = layout.elements // max(1, layout.shape[axis])
    for pair in itertools.combinations(sizes, 2):
        facts[f"size {' by '.join(pair)}"] = math.prod(sizes[name] for name in pair)
    return facts


def distinct_facts(cases: Iterable[Case]) -> Facts:
    """Those of the first case that every case has, without any that always equals an earlier one."""
    every = [facts_of(case) for case in cases]
    names = [name for name in every[0] if all(name in facts for facts in every)]
    by_values = {repr([facts[name] for facts in every]): name for name in reversed(names)}
    return {name: every[0][name] for name in names if name in by_values.values()}
