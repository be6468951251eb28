"""The author's Python: inputs, expected values, baselines, rules and known mistakes."""

import contextlib
import functools
import hashlib
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.diagnose.evidence import Evidence
from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.modules import compile_source, execute_module
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.task import Case, Draw, Layout
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import Tensors, authors_code, function_name
from warpgrade_sandbox.replay.reference import Reference


class Problem:
    def __init__(self, files: dict[str, str], kernel_name: str, device: Device, card: Card) -> None:
        self.files = files
        self.begin(None)
        self._allows_tf32: dict[str, bool] = {}  # by case
        with authors_code():
            self._code = execute_module(compile_source(files["problem.py"], "problem.py"))
        source = files.get("reference.py")  # a student's copy of a problem has none
        self.reference = None if source is None else Reference(source, kernel_name, device, card)

    def begin(self, seed: int | None) -> None:
        self._seed, self._draws_made = seed, Counter[str]()

    def fresh_inputs(self, case: Case, draw: Draw, device: Device) -> Callable[[], Tensors]:
        """Inputs that no launch has seen. Each call of the result makes the same ones again."""
        key = f"{self._seed}/{device.torch_device}/{case.name}/{draw.name}"
        self._draws_made[key] += 1
        seed = int.from_bytes(hashlib.sha256(f"{key}/{self._draws_made[key]}".encode()).digest()[:8]) >> 1

        def make() -> Tensors:
            device.generator.manual_seed(seed)
            with authors_code(), torch.device(device.torch_device):
                made = _by_name(call_make_inputs(self._code.make_inputs, case, draw), case.inputs)
                types = {name: getattr(torch, layout.dtype) for name, layout in case.inputs.items()}
                return {name: comparison.widened(made[name].to(types[name])) for name in made}

        return make

    def expected(self, case: Case, inputs: Tensors) -> Tensors:
        exact = {
            name: tensor.double() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()
        }
        with authors_code():
            return _by_name(self._code.expected(**exact, **case.scalars), case.outputs)

    def baselines(self, case: Case, inputs: Tensors) -> dict[str, Callable[[], object]]:
        """What torch takes for the job: `expected` at the inputs' own precision, and `naive` if given."""
        functions = {"torch": self._code.expected, "naive": getattr(self._code, "naive", None)}
        precision = _precision(self._allows_tf32.get(case.name, False))
        return {
            name: authors_code()(precision(functools.partial(function, **inputs, **case.scalars)))
            for name, function in functions.items()
            if function
        }

    def settle_precision(self, case: Case, draw: Draw, device: Device) -> None:
        """torch's baselines may use TF32 where a kernel may: if the tolerance lets it through."""
        if case.name not in self._allows_tf32 and any(one.dtype == "float32" for one in case.inputs.values()):
            inputs = self.fresh_inputs(case, draw, device)()
            expected = self.expected(case, inputs)
            with authors_code(), _precision(allows_tf32=True):
                made = _by_name(self._code.expected(**inputs, **case.scalars), case.outputs)
            errors = (comparison.largest_error(made[name], expected[name], draw) for name in made)
            self._allows_tf32[case.name] = max(errors) <= draw.rtol

    def naive_bytes(self, case: Case, inputs: Tensors) -> int | None:
        if naive := self.baselines(case, inputs).get("naive"):
            with _ByteCounter() as counter:
                naive()
            return int(counter.total)
        return None

    def mistaken(
        self, code: str, kernel: Evidence, case: Case, inputs: Tensors
    ) -> Iterator[tuple[Tensors, int | None]]:
        """What a kernel with this mistake might compute, each with the line to blame."""
        for candidate in getattr(self._code, function_name("mistake", code))(
            kernel, **inputs, **case.scalars
        ):
            outputs, line = candidate if isinstance(candidate, tuple) else (candidate, None)
            yield _by_name(outputs, case.outputs), line

    def breaches(self, rules: list[str], evidence: Evidence) -> list[Remark]:
        with authors_code():
            answers = {code: getattr(self._code, function_name("rule", code))(evidence) for code in rules}
            return [remark(code, *answer) for code, answer in answers.items() if answer]


@contextlib.contextmanager
def _precision(allows_tf32: bool) -> Iterator[None]:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allows_tf32
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


def call_make_inputs(function: Callable[..., Any], case: Case, draw: Draw) -> Any:
    """It gets the case's dimensions, and those of its scalars that it requires."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    required = {one.name for one in parameters if one.default is one.empty}
    scalars = {name: value for name, value in case.scalars.items() if name in required}
    return function(draw.name, **case.shape, **scalars)


class _ByteCounter(TorchFunctionMode):
    """Each torch call that makes a tensor reads its operands and writes its result once."""

    total = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        made = [
            item
            for item in (result if isinstance(result, tuple) else [result])
            if isinstance(item, torch.Tensor)
        ]
        if made and not made[0]._is_view():
            self.total += sum(item.nbytes for item in (*args, *made) if isinstance(item, torch.Tensor))
        return result


def _by_name(result: torch.Tensor | Tensors, layouts: dict[str, Layout]) -> Tensors:
    tensors = result if isinstance(result, dict) else dict.fromkeys(list(layouts)[:1], result)
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    if shapes != (wanted := {name: layout.shape for name, layout in layouts.items()}):
        raise ValueError(f"problem.py gave {shapes}, and problem.toml declares {wanted}")
    return tensors
