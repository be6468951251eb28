"""How capture runs torch's operations, where that differs from torch's own way."""

from typing import Any

import torch

from warpgrade_sandbox.tracing.forms import form_of
from warpgrade_sandbox.tracing.given import fill_cheaply
from warpgrade_sandbox.tracing.interception import Operator

_aten = torch.ops.aten
_COMPARISONS = {_aten.allclose, _aten.equal}
_RANDOM = {_aten.randn.default: "normal_", _aten.rand.default: "uniform_"}
_INTEGER_POISON = 0x7D


class Shortcuts:
    def __init__(self) -> None:
        self.needs_only_the_trace = False
        # Once a launch has been recorded and not run, any comparison is of garbage.
        self.skipped_a_launch = False

    def perform(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.skipped_a_launch and operator.overloadpacket in _COMPARISONS:
            return True
        if self.needs_only_the_trace and operator in _RANDOM:
            return fill_cheaply(torch.empty(*args, **kwargs), _RANDOM[operator])
        result = operator(*args, **kwargs)
        if form_of(operator).kind == "allocation" and result.layout == torch.strided:
            if result.is_floating_point() and result.element_size() > 1:
                result.fill_(float("nan"))
            else:
                result.untyped_storage().fill_(1 if result.dtype == torch.bool else _INTEGER_POISON)
        return result
