"""Tries each of an author's functions, and junk outputs against the tolerance. No submission takes part."""

import contextlib
import functools
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.diagnose.evidence import Evidence
from warpgrade_sandbox.faults import Fault, printable
from warpgrade_sandbox.problem_check.junk import passing_junk
from warpgrade_sandbox.problem_check.loopholes import loophole, operations_of
from warpgrade_sandbox.protocol.base import MAX_MESSAGE_CHARS
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.contract import Contract, EntryName
from warpgrade_sandbox.protocol.lists import as_elements
from warpgrade_sandbox.protocol.problem_check import Doing, ProblemCheckJob, ProblemRemark
from warpgrade_sandbox.protocol.replay import Replayed, ReplayJob
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.protocol.torch_operations import CLASSES
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import ProblemError, Tensors, function_name
from warpgrade_sandbox.replay.observing import evidence
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.reference import Reference
from warpgrade_sandbox.replay.signatures import call_make_inputs

_CODE, _REFERENCE, _SPEC = "problem.py", "reference.py", "problem.toml"
_MOST_CANDIDATES = 64
_UNKNOWN_CONTRACT = Contract(entries=[EntryName(kind="returns", name="")], kernels=[])
_WITHOUT_A_GPU = ("not compiled with CUDA", "no NVIDIA driver", "No CUDA GPUs")


def check_authors_code(job: ProblemCheckJob, channel: Channel, device: Device) -> None:
    if job.replay:
        device.limit_memory(job.replay.task.limits.gpu_memory_mib)
    _ProblemCheck(job, channel, device).run()
    channel.send(Replayed())


class _ProblemCheck:
    def __init__(self, job: ProblemCheckJob, channel: Channel, device: Device) -> None:
        self._job, self._channel, self._device = job, channel, device
        self._names: dict[str, dict[str, Any]] = {}  # of each file that could be imported
        self._contract = job.replay.task.contract if job.replay else _UNKNOWN_CONTRACT
        self._failed: set[str] = set()  # functions

    def run(self) -> None:
        code, reference = self._import(_CODE), self._import(_REFERENCE)
        if code:
            self._require(_CODE, "make_inputs", "to make the inputs from a draw and the dimensions")
            self._require(_CODE, "expected", "to give the outputs for the inputs and scalars")
        if reference and self._contract.has_only("run", "solve"):
            self._require(_REFERENCE, "solve", "to launch the kernel on the inputs, outputs and scalars")
        if not (job := self._job.replay):
            return
        example = job.task.cases[0]
        traced = self._try_references(reference.reference, job) if reference and reference.reference else None
        if not code:
            return
        self._match_declarations(job)
        if "check" in self._names[_CODE] and not code.has_check:
            message = "check() is never used: its first two parameters must be called inputs and outputs."
            self._tell(_CODE, "check", message, severity="warning")
        code.begin(job.seed)
        inputs = [self._try_draw(code, example, draw) for draw in job.draws]
        if self._failed & {"make_inputs", "expected"}:
            return
        self._compare_draws(job)
        self._look_for_loopholes(code, job)
        for case in job.task.cases:
            if code.has_check:
                self._try_check(code, case, job.draws)
            if "check" not in self._failed:
                self._try_junk(code, case, job.draws, is_example=case is example)
        kernel = None
        with self._step(_REFERENCE, "solve", f"at {example.label}"):
            kernel = _evidence_of(job, traced, inputs[0]) if traced and inputs[0] else None
        if kernel:
            made = [(draw, one) for draw, one in zip(job.draws, inputs, strict=True) if one]
            self._try_rules_and_mistakes(code, job, kernel, made)

    def _tell(
        self,
        file: str,
        function: str | None,
        message: str,
        line: int | None = None,
        key: tuple[str, ...] = (),
        severity: Literal["error", "warning"] = "error",
    ) -> None:
        found = self._names.get(file, {}).get(function or "")
        definition = getattr(inspect.unwrap(found), "__code__", None) if callable(found) else None
        if not line and definition and definition.co_filename == file:
            line = definition.co_firstlineno
        message = printable(message, MAX_MESSAGE_CHARS)
        found = ProblemRemark(
            severity=severity, file=file, function=function, line=line, key=key, message=message
        )
        self._channel.send(found)

    @contextlib.contextmanager
    def _step(self, file: str, function: str | None, occasion: str = "") -> Iterator[None]:
        """Reports a function's first failure, and goes on."""
        doing = f"{function}() {occasion}".strip() if function else f"Importing {file}"
        self._channel.send(Doing(file=file, doing=doing))
        try:
            yield
        except BaseException as error:
            if (function or file) not in self._failed:
                text, line = _describe(error, file)
                self._tell(file, function, f"{doing} failed with {text}", line)
            self._failed.add(function or file)

    def _import(self, file: str) -> Problem | None:
        """Each file apart, so that a fault in one does not hide the other's."""
        if file in self._job.files:
            with self._step(file, None):
                others = {
                    name: text for name, text in self._job.files.items() if name not in (_CODE, _REFERENCE)
                }
                files = {**others, _CODE: "", file: self._job.files[file]}
                problem = Problem(files, self._contract, self._device, self._job.card)
                self._names[file] = vars(sys.modules[file.removesuffix(".py")])
                return problem
        return None

    def _require(self, file: str, function: str, purpose: str, key: tuple[str, ...] = ()) -> bool:
        if not (is_there := callable(self._names[file].get(function))):
            self._failed.add(function)
            self._tell(
                _SPEC if key else file, function, f"{file} has no function {function}, {purpose}.", key=key
            )
        elif file == _CODE:
            self._names[file][function] = _with_its_result_checked(self._names[file][function], function)
        return is_there

    def _match_declarations(self, job: ReplayJob) -> None:
        declared = set()
        for kind, codes in (("rule", job.rules), ("mistake", job.mistakes)):
            for code in codes:
                declared.add(function := function_name(kind, code))
                self._require(_CODE, function, f"for the {kind} {code!r}", (f"{kind}s", code))
        for name, value in self._names[_CODE].items():
            kind, _, code = name.partition("_")
            if kind in ("rule", "mistake") and code and callable(value) and name not in declared:
                message = f"{name} is never used: {_SPEC} has no [{kind}s.{code.replace('_', '-')}]."
                self._tell(_CODE, name, message, severity="warning")

    def _try_references(self, reference: Reference, job: ReplayJob) -> Reference | None:
        """Returns it if its `solve` works."""
        example = job.task.cases[0]
        for name in job.alternatives or ():
            function = function_name("solve", name)
            if self._require(
                _REFERENCE, function, f"for the alternative {name!r}", ("profile", "alternatives", name)
            ):
                with self._step(_REFERENCE, function, f"at {example.label}"):
                    reference.trace(example, name)
        with self._step(_REFERENCE, "solve", f"at {example.label}"):
            reference.trace(example)
            return reference
        return None

    def _try_draw(self, code: Problem, case: Case, draw: Draw) -> Tensors | None:
        if not (made := self._inputs_and_answer(code, case, draw, SIMULATOR)):
            return None
        with self._step(_CODE, "make_inputs", _occasion(case, draw)):
            make = code.fresh_inputs(case, draw, self._device)
            if "make_inputs" not in self._failed and not _same(make(), make()):
                self._failed.add("make_inputs")
                message = (
                    f"make_inputs() {_occasion(case, draw)} gives other values when it is called again with the "
                    "same seed. Use only torch's random functions."
                )
                self._tell(_CODE, "make_inputs", message)
        for name, baseline in code.baselines(case, made[0]).items():
            function = "expected" if name == "torch" else name
            with self._step(_CODE, function, f"{_occasion(case, draw)}, in the inputs' own types,"):
                baseline()
        return made[0]

    def _inputs_and_answer(
        self, code: Problem, case: Case, draw: Draw, device: Device
    ) -> tuple[Tensors, Tensors] | None:
        with self._step(_CODE, "make_inputs", _occasion(case, draw)):
            inputs = code.fresh_inputs(case, draw, device)()
            with self._step(_CODE, "expected", _occasion(case, draw)):
                return inputs, code.expected(case, inputs)
        return None

    def _compare_draws(self, job: ReplayJob) -> None:
        """A draw that make_inputs has never heard of usually falls through to another."""
        example, made = job.task.cases[0], dict[str, Tensors]()
        for draw in job.draws:
            with self._step(_CODE, "make_inputs", _occasion(example, draw)):
                torch.default_generator.manual_seed(0)
                result = call_make_inputs(self._names[_CODE]["make_inputs"], example, draw)
                named = as_elements(result if isinstance(result, dict) else {"": result})
                inputs = {name: comparison.widened(tensor) for name, tensor in named.items()}
                if twin := next((name for name, other in made.items() if _same(inputs, other)), None):
                    message = f"make_inputs() treats the draws {twin!r} and {draw.name!r} alike."
                    self._tell(_SPEC, None, message, key=("draws", draw.name), severity="warning")
                made[draw.name] = inputs

    def _look_for_loopholes(self, code: Problem, job: ReplayJob) -> None:
        """A problem is solved only if every case is, so the operations are gathered over all kinds of case."""
        cases = {
            tuple(case.scalars.items()): case
            for case in sorted(job.task.cases[1:], key=lambda c: -c.minimum_bytes)
            if not case.optional
        }
        by_baseline: dict[str, list[set[str] | None]] = {}
        for case in (cases | {tuple(job.task.cases[0].scalars.items()): job.task.cases[0]}).values():
            with self._step(_CODE, "expected", _occasion(case, job.draws[0])):
                inputs = code.fresh_inputs(case, job.draws[0], SIMULATOR)()
                for name, baseline in code.baselines(case, inputs).items():
                    if name not in self._failed:
                        by_baseline.setdefault(name, []).append(operations_of(baseline, inputs))
        known = [set().union(*filter(None, found)) for found in by_baseline.values() if None not in found]
        # A problem that allows every class leaves it to the student what Triton does.
        if not {*job.allow_torch, "fill"}.issuperset(CLASSES) and (
            found := sorted(filter(None, (loophole(operations, job.allow_torch) for operations in known)))
        ):
            is_certain, message = found[-1]
            self._tell(
                _SPEC, None, message, key=("allow_torch",), severity="error" if is_certain else "warning"
            )

    def _try_check(self, code: Problem, case: Case, draws: list[Draw]) -> None:
        for draw in draws:
            if made := self._inputs_and_answer(code, case, draw, self._device):
                with self._step(_CODE, "check", _occasion(case, draw)):
                    answer = code.ask_check(made[1], case, made[0])
                    if not code.accepts(made[1], case, draw, made[0]):
                        words = f": {answer}" if isinstance(answer, str) else "."
                        raise _BadResult(f"a refusal of what expected() gives{words}")

    def _try_junk(self, code: Problem, case: Case, draws: list[Draw], is_example: bool) -> None:
        """Junk is let through only if every draw of a case passes it."""
        if case.optional:
            return
        passing: dict[tuple[str, str], bool] | None = None  # for each that still passes, whether it is exact
        for draw in draws:
            if not (made := self._inputs_and_answer(code, case, draw, self._device)):
                return
            with self._step(_CODE, "expected", _occasion(case, draw)):
                passing = passing_junk(code, case, draw, *made, still_passing=passing)
            if not passing:
                return
        for (name, kind), is_exact in (passing or {}).items():
            # A copy, or the zeros of a degenerate shape, can be the very answer.
            is_the_answer = is_exact and (
                kind.startswith("a copy") or (kind == "all zeros" and not is_example)
            )
            if not is_the_answer and f"{name}/{kind}" not in self._failed:
                self._failed.add(f"{name}/{kind}")
                passes = f"passes an output `{name}` that is {kind}."
                if code.has_check and not is_exact:
                    self._tell(_CODE, "check", f"At {case.label}, check() {passes}")
                    continue
                remedy = "That is what expected() gives." if is_exact else "Tighten it, or scale the inputs."
                self._tell(
                    _SPEC, None, f"At {case.label}, the tolerance {passes} {remedy}", key=("tolerance",)
                )

    def _try_rules_and_mistakes(
        self, code: Problem, job: ReplayJob, kernel: Evidence, draws: list[tuple[Draw, Tensors]]
    ) -> None:
        example, occasion = job.task.cases[0], "on the reference kernel"
        for rule in job.rules:
            with self._step(_CODE, function_name("rule", rule), occasion):
                code.breaches([rule], kernel)
        for mistake in job.mistakes:
            with self._step(_CODE, function_name("mistake", mistake), occasion):
                passed = [_passes(code, mistake, kernel, example, *one) for one in draws]
                if all(passed) and mistake not in self._job.beyond_the_example:
                    message = (
                        f"A kernel with the mistake {mistake!r} passes the example, which is all that Run tries. "
                        "Change the example until it fails, or give the mistake `beyond_example = true`."
                    )
                    self._tell(_SPEC, None, message, key=("mistakes", mistake), severity="warning")


def _passes(code: Problem, mistake: str, kernel: Evidence, case: Case, draw: Draw, inputs: Tensors) -> bool:
    """Whether there is something that a kernel with this mistake might compute, and all of it is right."""
    candidates = itertools.islice(code.mistaken(mistake, kernel, case, inputs), _MOST_CANDIDATES)
    passed = [code.accepts(outputs, case, draw, inputs) for outputs, _ in candidates]
    return bool(passed) and all(passed)


class _BadResult(Exception):
    pass


def _with_its_result_checked(function: Callable[..., object], name: str) -> Callable[..., object]:
    """Replay would fail on a result of the wrong kind too, but in words about its own code."""

    @functools.wraps(function)
    def checked(*args: object, **kwargs: object) -> object:
        result = function(*args, **kwargs)
        if name.startswith("rule_"):
            wanted, is_right = (
                "return None or (message, line)",
                not result or isinstance(result, tuple | list),
            )
        elif name.startswith("mistake_"):
            wanted = "yield each wrong output"
            is_right = isinstance(result, Iterable) and not isinstance(result, torch.Tensor | dict)
        else:
            wanted = "return a tensor, or a dictionary of tensors by name"
            values = as_elements(result if isinstance(result, dict) else {"": result}).values()
            is_right = type(result) is not tuple and all(isinstance(value, torch.Tensor) for value in values)
        if not is_right:
            raise _BadResult(f"a result of type {type(result).__name__}. It must {wanted}.")
        return result

    return checked


def _occasion(case: Case, draw: Draw) -> str:
    return f"for the draw {draw.name!r} at {case.label}"


def _same(ours: Tensors, theirs: Tensors) -> bool:
    return all(
        ours[name].dtype == other.dtype and torch.allclose(ours[name], other, rtol=0, atol=0, equal_nan=True)
        for name, other in theirs.items()
    )


def _evidence_of(job: ReplayJob, reference: Reference, inputs: Tensors) -> Evidence | None:
    """None if the reference is faulty, which grading it will explain."""
    example = job.task.cases[0]
    with contextlib.suppress(Fault, ProblemError):
        runner = reference.runner(example, inputs, SIMULATOR, job.task.limits)
        runner.run()
        return evidence(example, runner, job.task.contract) if runner.plan.launches else None
    return None


def _describe(error: BaseException, file: str) -> tuple[str, int | None]:
    if isinstance(error, ProblemError) and error.__cause__:
        error = error.__cause__
    frames = traceback.walk_tb(error.__traceback__)
    line = next(reversed([line for frame, line in frames if frame.f_code.co_filename == file]), None)
    if isinstance(error, _BadResult):
        return str(error), line
    if isinstance(error, Fault):
        return f"this error: {error.remark.message}", error.remark.line or line
    if isinstance(error, SyntaxError) and error.filename == file:
        return f"SyntaxError: {error.msg}", error.lineno
    text = " ".join("".join(traceback.format_exception_only(error)).split())
    if file == _CODE and any(words in text for words in _WITHOUT_A_GPU):
        text = f"{text.rstrip('.')}. Name no device: the grader sets it."
    return text, line
