"""One survey of a task, from its text to all that its problem needs."""

import functools
import traceback
from collections.abc import Mapping
from typing import Any, get_args

import torch

from warpgrade_sandbox.entries.module import tensors_held_by
from warpgrade_sandbox.faults import printable
from warpgrade_sandbox.kernelbench.choosing import Chooser
from warpgrade_sandbox.kernelbench.frame import problem_code
from warpgrade_sandbox.kernelbench.probing import Probe, placed_on
from warpgrade_sandbox.kernelbench.source import TASK_FILE, Sizes, TaskSource, UnsuitedError
from warpgrade_sandbox.kernelbench.trying import Trial
from warpgrade_sandbox.modules import compile_source, execute_module
from warpgrade_sandbox.protocol.base import MAX_MESSAGE_CHARS, MIB, Scalar
from warpgrade_sandbox.protocol.survey import Survey, SurveyedCase, SurveyedTensor, SurveyJob, Unsuited
from warpgrade_sandbox.protocol.task import DType

_TOLERANCE, _TOLERANCE_IN_HALF = 1e-4, 1e-2


def survey(job: SurveyJob) -> Survey | Unsuited:
    try:
        return _survey(job)
    except UnsuitedError as error:
        reason = str(error)
    except SyntaxError as error:
        reason = f"Line {error.lineno} has a syntax error: {error.msg}."
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((frame.lineno for frame in reversed(frames) if frame.filename == TASK_FILE), None)
        text = " ".join("".join(traceback.format_exception_only(error)).split())
        if "meta" in text.lower():
            text = "a step whose shape or course depends on the values, so its sizes cannot be worked out."
        reason = f"{f'Line {line}' if line else 'It'} fails with {text}"
    return Unsuited(reason=printable(reason, MAX_MESSAGE_CHARS))


def _survey(job: SurveyJob) -> Survey:
    source = TaskSource(job.task_source)
    chooser = Chooser(source)
    for_sim, timed = chooser.for_sim(), chooser.for_gpu(job.gpu_memory_mib * MIB)
    probes, example = dict(for_sim), for_sim["example"]
    if timed:
        probes["original" if timed is chooser.original else "large"] = timed
    varied = [
        name for name, size in source.sizes.items() if any(p.sizes[name] != size for p in probes.values())
    ]
    roles = _Roles(source, example)
    cases = [roles.case(name, one, varied, for_gpu=name not in for_sim) for name, one in probes.items()]
    code = functools.partial(
        problem_code, source.as_text(varied), varied, roles.arguments, roles.weights, roles.outputs
    )
    trial = Trial(execute_module(compile_source(code({}), "problem.py")), cases[: len(for_sim)])
    draws, tolerance = trial.settle(_tolerance_for(example, job.tolerance))
    declared = {
        name: SurveyedTensor(dtype=_dtype_of(tensor), weight=roles.weights.get(name))
        for name, tensor in roles.tensors(example).items()
    }
    return Survey(
        code=code({name: deviation for name, deviation in draws.items() if deviation}),
        inputs={name: one for name, one in declared.items() if name not in roles.outputs},
        outputs={name: declared[name] for name in roles.outputs},
        cases=[*trial.cases, *cases[len(for_sim) :]],
        draws=draws,
        tolerance=tolerance,
    )


class _Roles:
    """The names that the problem gives to the task's values."""

    def __init__(self, source: TaskSource, example: Probe) -> None:
        are_tensors = [isinstance(one, torch.Tensor) for one in example.arguments]
        others = example.arguments[sum(are_tensors) :]
        if not any(are_tensors) or not all(isinstance(one, Scalar) for one in others):
            raise UnsuitedError("get_inputs() must give tensors, and after them nothing but numbers.")
        wishes = [*example.parameters, *["x"] * len(are_tensors)]
        self.arguments = [source.names.new(wish) for wish in wishes[: len(are_tensors)]]
        drawn = _drawn_at_random(source, example.sizes)
        self.weights = {source.names.new(path): path for path in example.held if path in drawn}
        self.outputs = [source.names.new("out") for _ in example.outputs]

    def tensors(self, probe: Probe) -> dict[str, torch.Tensor]:
        given = zip([*self.arguments, *self.outputs], [*probe.arguments, *probe.outputs], strict=True)
        tensors = {name: one for name, one in given if isinstance(one, torch.Tensor)}
        return tensors | {name: probe.held[path] for name, path in self.weights.items()}

    def case(self, name: str, probe: Probe, varied: list[str], for_gpu: bool) -> SurveyedCase:
        given = zip(self.arguments, probe.arguments, strict=True)
        return SurveyedCase(
            name=name,
            sizes={name: probe.sizes[name] for name in varied},
            shapes={name: tuple(one.shape) for name, one in self.tensors(probe).items()},
            scalars={name: one for name, one in given if not isinstance(one, torch.Tensor)},
            init=probe.init,
            for_gpu=for_gpu,
        )


def _drawn_at_random(source: TaskSource, sizes: Sizes) -> set[str]:
    """These are the grader's to give. An answer sets the others itself, as it does on KernelBench."""

    def built() -> Mapping[str, torch.Tensor]:
        with placed_on("cpu"):
            task = source.at(sizes)
            return tensors_held_by(task.model(*task.get_init_inputs()))

    first, second = built(), built()
    return {path for path, tensor in first.items() if not torch.equal(tensor, second[path])}


def _dtype_of(tensor: torch.Tensor) -> Any:
    if (name := str(tensor.dtype).removeprefix("torch.")) not in get_args(DType):
        raise UnsuitedError(f"It has a tensor of {name}, which a problem cannot have.")
    return name


def _tolerance_for(example: Probe, chosen: float | None) -> float:
    tensors = (one for one in (*example.arguments, *example.outputs) if isinstance(one, torch.Tensor))
    has_halves = any(one.is_floating_point() and one.element_size() < 4 for one in tensors)
    return chosen or (_TOLERANCE_IN_HALF if has_halves else _TOLERANCE)
