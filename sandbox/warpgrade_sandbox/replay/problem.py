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
from warpgrade_sandbox.kernels.compilation import Lookup
from warpgrade_sandbox.modules import compile_source, execute_module, offer_helpers
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.contract import Contract
from warpgrade_sandbox.protocol.lists import as_lists
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import ProblemError, Tensors, authors_code, function_name
from warpgrade_sandbox.replay.reference import Reference
from warpgrade_sandbox.replay.signatures import by_name, call_make_inputs, call_on_inputs, required_of


class Refusal(Exception):
    """The author's `check` finds the outputs wrong, in these words."""


class Problem:
    def __init__(
        self,
        files: dict[str, str],
        contract: Contract,
        device: Device,
        card: Card,
        lookup: Lookup | None = None,
    ) -> None:
        self.files, self.contract = files, contract
        self.begin(None)
        self._allows_tf32: dict[str, bool] = {}  # by case
        offer_helpers(files)
        with authors_code():
            self._code = execute_module(compile_source(files["problem.py"], "problem.py"))
        offer_helpers(files)  # afresh, since only the reference's Python runs as if on a GPU
        source = files.get("reference.py")  # a student's copy of a problem has none
        self.reference = None if source is None else Reference(source, contract, device, card, lookup)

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
                result = call_make_inputs(self._code.make_inputs, case, draw)
                made, inputs = by_name(result, case.inputs, optional=case.roles.upstream), {}
                for name, layout in case.inputs.items():
                    values = made[name] if name in made else torch.randn(layout.shape)
                    values = comparison.widened(values.to(getattr(torch, layout.dtype)))
                    inputs[name] = (
                        values[layout.distinct].expand(layout.shape) if 0 in layout.strides else values
                    )
                return inputs

        return make

    def stand_in_inputs(self, case: Case, draw: Draw, device: Device) -> Tensors:
        """For the grader's own ends. They change none that a kernel gets."""
        return self.fresh_inputs(case.model_copy(update={"name": ""}), draw, device)()

    def expected(self, case: Case, inputs: Tensors) -> Tensors:
        with authors_code():
            return _checked(call_on_inputs(self._code.expected, case, _exact(inputs)), case)

    @property
    def has_check(self) -> bool:
        """An older problem may use the name for a function of its own."""
        check = getattr(self._code, "check", None)
        return inspect.isfunction(check) and list(inspect.signature(check).parameters)[:2] == [
            "inputs",
            "outputs",
        ]

    def expected_of(self, outputs: Tensors, case: Case, inputs: Tensors) -> Tensors:
        """What these outputs must be close to. One that needs no comparison stands for itself. May raise Refusal."""
        if not self.has_check:
            return self.expected(case, inputs)
        try:
            answer = self.ask_check(outputs, case, inputs)
        except ProblemError:
            # Hostile outputs can break a check that is sound. One that fails on the right ones is broken.
            self.ask_check(self.expected(case, inputs), case, inputs)
            raise Refusal("These outputs cannot be read as an answer.") from None
        if answer is None or answer is True:
            return outputs
        if answer is False or isinstance(answer, str):
            raise Refusal(answer or "These outputs are not right.")
        with authors_code():
            return outputs | by_name(
                answer, case.checked, optional=case.checked if isinstance(answer, dict) else ()
            )

    def ask_check(self, outputs: Tensors, case: Case, inputs: Tensors) -> object:
        with authors_code():
            check = self._code.check
            copies = {name: tensor.clone() for name, tensor in _exact(outputs).items()}
            answer = check(
                as_lists(_exact(inputs)), as_lists(copies), **required_of(check, case.shape | case.scalars, 2)
            )
            is_flag = isinstance(answer, torch.Tensor) and answer.dtype == torch.bool and not answer.dim()
            return bool(answer) if is_flag else answer

    def accepts(self, outputs: Tensors, case: Case, draw: Draw, inputs: Tensors) -> bool:
        try:
            return _agree(outputs, self.expected_of(outputs, case, inputs), case, draw)
        except Refusal:
            return False

    def baselines(self, case: Case, inputs: Tensors) -> dict[str, Callable[[], object]]:
        """What torch takes for the job: `expected` at the inputs' own precision, and `naive` if given."""
        functions = {"torch": self._code.expected, "naive": getattr(self._code, "naive", None)}
        precision = _precision(self._allows_tf32.get(case.name, False))
        return {
            name: authors_code()(precision(functools.partial(call_on_inputs, function, case, inputs)))
            for name, function in functions.items()
            if function
        }

    def settle_precision(self, case: Case, draw: Draw, device: Device) -> None:
        """torch's baselines may use TF32 where a kernel may: if the tolerance lets it through."""
        if case.name not in self._allows_tf32 and any(one.dtype == "float32" for one in case.inputs.values()):
            inputs = self.stand_in_inputs(case, draw, device)
            expected = self.expected(case, inputs)
            with authors_code(), _precision(allows_tf32=True):
                made = _checked(call_on_inputs(self._code.expected, case, inputs), case)
            self._allows_tf32[case.name] = _agree(made, expected, case, draw)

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
            kernel, **as_lists(inputs), **case.scalars
        ):
            outputs, line = candidate if isinstance(candidate, tuple) else (candidate, None)
            yield _checked(outputs, case), line

    def breaches(self, rules: list[str], evidence: Evidence) -> list[Remark]:
        with authors_code():
            answers = {code: getattr(self._code, function_name("rule", code))(evidence) for code in rules}
            return [remark(code, *answer) for code, answer in answers.items() if answer]


def _exact(tensors: Tensors) -> Tensors:
    return {
        name: tensor.double() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()
    }


def _checked(result: object, case: Case) -> Tensors:
    outputs = by_name(result, case.outputs, optional=case.unchecked)
    return {name: outputs[name] for name in case.checked}


def _agree(outputs: Tensors, expected: Tensors, case: Case, draw: Draw) -> bool:
    tolerances = {name: draw.tolerance_of(name, case) for name in outputs}
    return all(
        comparison.largest_error(outputs[n], expected[n], one) <= one.rtol for n, one in tolerances.items()
    )


@contextlib.contextmanager
def _precision(allows_tf32: bool) -> Iterator[None]:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allows_tf32
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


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
