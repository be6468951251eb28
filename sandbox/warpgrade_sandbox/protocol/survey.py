"""Replay studies a KernelBench task, so that the service can write a problem for it."""

from typing import Literal

from pydantic import TypeAdapter

from warpgrade_sandbox.protocol.base import Message, Scalar
from warpgrade_sandbox.protocol.task import DType

DrawName = Literal["as-given", "signed", "negative", "wide"]


class SurveyJob(Message):
    task_source: str
    gpu_memory_mib: int  # that the timed case may need
    tolerance: float | None  # None for the one that suits the task's types


class SurveyedTensor(Message):
    dtype: DType
    weight: str | None = None


class SurveyedCase(Message):
    name: str
    sizes: dict[str, int]
    shapes: dict[str, tuple[int, ...]]  # by tensor
    scalars: dict[str, Scalar]
    init: str
    for_gpu: bool


class Survey(Message):
    type: Literal["survey"] = "survey"
    code: str  # problem.py
    inputs: dict[str, SurveyedTensor]
    outputs: dict[str, SurveyedTensor]
    cases: list[SurveyedCase]
    draws: dict[DrawName, float | None]  # each with its standard deviation, negated if its values are
    tolerance: float


class Unsuited(Message):
    type: Literal["unsuited"] = "unsuited"
    reason: str


FROM_SURVEY = TypeAdapter[Survey | Unsuited](Survey | Unsuited)
