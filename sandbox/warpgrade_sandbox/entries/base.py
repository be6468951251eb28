"""What all entries share."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.contract import Contract, EntryName
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.cutting import Cutter, Moments
from warpgrade_sandbox.tracing.recorder import Recorder


class Reading(NamedTuple):
    """Which views are the problem's tensors, and when."""

    inputs: Moments
    outputs: Moments
    corner_of: Mapping[str, tuple[int, ...]] = {}
    caveats: Sequence[Remark] = ()  # what may explain a wrong result


class Invocation(NamedTuple):
    call: Callable[[], object]
    readings: Callable[[Cutter], list[Reading]]  # once the call has ended; the likeliest first


class Entry(ABC):
    needs_a_result = False  # a call that raises has no outputs

    def __init__(
        self, target: Any, name: EntryName, contract: Contract, kernels: Mapping[str, object]
    ) -> None:
        self.target, self.name, self.contract, self.kernels = target, name, contract, kernels
        self.doing = name.call  # for messages about the last call

    @staticmethod
    @abstractmethod
    def wanted(name: str, case: Case) -> str:
        """What the file must define, in words."""

    @staticmethod
    def fits(target: object) -> bool:
        return callable(target)

    @abstractmethod
    def prepare(self, case: Case, recorder: Recorder) -> Invocation: ...


def signature(name: str, parameters: Sequence[str]) -> str:
    return f"`{name}({', '.join(parameters)})`"


def accepts(function: Callable[..., object], /, *args: object, **kwargs: object) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return False
    return True


def bad_signature(function: object, wanted: str) -> Fault:
    line = getattr(getattr(function, "__code__", None), "co_firstlineno", None)
    return Fault("bad-signature", f"The grader calls {wanted}, and yours takes other arguments.", line)


def bound(
    function: Callable[..., object], name: str, arguments: Mapping[str, object]
) -> Callable[[], object]:
    """By name where the student kept the names, so that their order is free."""
    if accepts(function, **arguments):
        return lambda: function(**arguments)
    if accepts(function, *arguments):
        return lambda: function(*arguments.values())
    raise bad_signature(function, signature(name, list(arguments)))
