"""The `inputs` and `outputs` tables of problem.toml."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from warpgrade.problems.sizes import Size, evaluate
from warpgrade.problems.tables import Identifier, Table, ToleranceSpec
from warpgrade_sandbox.protocol.lists import element_name
from warpgrade_sandbox.protocol.task import DType, dense_strides

INDEX = "i"  # in the sizes of a list's element, its place
MAX_LIST = 64
Shape = Annotated[list[Size], Field(max_length=8)]
Arrangement = Literal["contiguous", "transposed", "broadcast"]


class TensorSpec(Table):
    shape: Shape
    dtype: DType = "float32"
    strides: list[Size] | None = None
    count: Size | None = None

    @model_validator(mode="after")
    def _has_a_stride_per_dimension(self) -> Self:
        if self.strides is not None and len(self.strides) != len(self.shape):
            raise ValueError("shape and strides differ in length")
        return self

    def elements(self, name: str, dimensions: Mapping[str, int]) -> dict[str, Mapping[str, int]]:
        """The tensor itself, or each of the list, with the values of the names in its sizes."""
        if self.count is None:
            return {name: dimensions}
        indices = range(min(evaluate(self.count, dimensions), MAX_LIST))
        return {element_name(name, index): {**dimensions, INDEX: index} for index in indices}


class InputSpec(TensorSpec):
    weight: Annotated[str, Field(pattern=r"^\w+(\.\w+)*$", max_length=200)] | None = None
    upstream: bool = False


class OutputSpec(TensorSpec):
    tolerance: ToleranceSpec | None = None
    gradient_of: Identifier | None = None
    saved: bool = False


def arranged_strides(shape: tuple[int, ...], arrangement: Arrangement) -> tuple[int, ...]:
    """As autograd hands a gradient on: from a `.T` or a slice, or from a `.sum()`."""
    if arrangement == "broadcast":
        return (0,) * len(shape)
    if arrangement == "contiguous":
        return dense_strides(shape)
    if len(shape) < 2:
        return (2,) * len(shape)
    *outer, columns, rows = dense_strides((*shape[:-2], shape[-1], shape[-2]))
    return (*outer, rows, columns)
