"""The author's Python: inputs, expected values, baselines, rules and the reference kernel."""

import contextlib
import functools
import hashlib
import inspect
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.diagnose.evidence import Evidence
from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.driver import CallCollector, install_driver
from warpgrade_sandbox.modules import compile_source, execute_module
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.task import Case, Draw, Layout

Tensors = dict[str, torch.Tensor]


class ProblemError(Exception):
    """The author's code failed."""


@contextlib.contextmanager
def _authors_code() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise
    except Exception as error:
        raise ProblemError("".join(traceback.format_exception(error, limit=-3))) from error


class Problem:
    def __init__(self, files: dict[str, str], card: Card) -> None:
        self.files = files
        self.begin(None)
        self._observer = CallCollector()
        install_driver(card, self._observer)
        with _authors_code():
            self._code = execute_module(compile_source(files["problem.py"], "problem.py"))
            self._reference = execute_module(compile_source(files.get("reference.py", ""), "reference.py"))
        self.has_reference = "reference.py" in files  # a student's copy of a problem has none

    def begin(self, seed: int | None) -> None:
        self._seed, self._draws_made = seed, Counter[str]()

    def fresh_inputs(self, case: Case, draw: Draw, device: str) -> Callable[[], Tensors]:
        """Inputs that no launch has seen. Each call of the result makes the same ones again."""
        key = f"{self._seed}/{device}/{case.name}/{draw.name}"
        self._draws_made[key] += 1
        seed = int.from_bytes(hashlib.sha256(f"{key}/{self._draws_made[key]}".encode()).digest()[:8]) >> 1
        generator = torch.cuda.default_generators[0] if device == "cuda" else torch.default_generator

        def make() -> Tensors:
            generator.manual_seed(seed)
            with _authors_code(), torch.device(device):
                made = _by_name(call_make_inputs(self._code.make_inputs, case, draw), case.inputs)
                return {name: made[name].to(getattr(torch, case.inputs[name].dtype)) for name in made}

        return make

    def expected(self, case: Case, inputs: Tensors) -> Tensors:
        exact = {
            name: tensor.double() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()
        }
        with _authors_code():
            return _by_name(self._code.expected(**exact, **case.scalars), case.outputs)

    def baselines(self, case: Case, inputs: Tensors) -> dict[str, Callable[[], object]]:
        """What torch takes for the job: `expected` at the inputs' own precision, and `naive` if given."""
        functions = {"torch": self._code.expected, "naive": getattr(self._code, "naive", None)}
        return {
            name: _authors_code()(functools.partial(function, **inputs, **case.scalars))
            for name, function in functions.items()
            if function
        }

    def reference_calls(self, case: Case, device: str, name: str = "reference") -> tuple[Tensors, list[Call]]:
        """New tensors, and the launches that the reference would make on them."""
        tensors = {
            name: torch.empty_strided(
                spec.shape, spec.strides, dtype=getattr(torch, spec.dtype), device=device
            )
            for name, spec in (case.inputs | case.outputs).items()
        }
        self._observer.calls = []
        with _authors_code():
            function = "solve" if name == "reference" else _function_name("solve", name)
            getattr(self._reference, function)(**tensors, **case.scalars)
        calls, self._observer.calls = self._observer.calls, []
        return tensors, calls

    def reference(
        self, case: Case, inputs: Tensors, device: Device, which: str = "reference"
    ) -> tuple[Callable[[], None], Tensors]:
        """A function that launches the reference kernel on these inputs, and the outputs that it fills."""
        tensors, calls = self.reference_calls(case, device.torch_device, which)
        for name, values in inputs.items():
            tensors[name].copy_(values)
        with _authors_code():
            start = device.prepare(list(map(bind, calls)))

        @_authors_code()
        def launch(keep_alive: object = calls) -> None:
            start(Watch())

        return launch, {name: tensors[name] for name in case.outputs}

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
        for candidate in getattr(self._code, _function_name("mistake", code))(
            kernel, **inputs, **case.scalars
        ):
            outputs, line = candidate if isinstance(candidate, tuple) else (candidate, None)
            yield _by_name(outputs, case.outputs), line

    def breaches(self, rules: list[str], evidence: Evidence) -> list[Remark]:
        with _authors_code():
            answers = {code: getattr(self._code, _function_name("rule", code))(evidence) for code in rules}
            return [remark(code, *answer) for code, answer in answers.items() if answer]


def call_make_inputs(function: Callable[..., Any], case: Case, draw: Draw) -> Any:
    """It gets the case's dimensions, and those of its scalars that it requires."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    required = {one.name for one in parameters if one.default is one.empty}
    scalars = {name: value for name, value in case.scalars.items() if name in required}
    return function(draw.name, **case.shape, **scalars)


def _function_name(kind: str, code: str) -> str:
    return f"{kind}_{code.replace('-', '_')}"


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
