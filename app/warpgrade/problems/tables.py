"""What all tables of problem.toml share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=60)]
Label = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=60)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ToleranceSpec(Table):
    rtol: PositiveFloat
    atol: PositiveFloat
