"""What the instructor chose at export."""

from typing import Literal

from pydantic import BaseModel

from warpgrade.scoring import Credit

CONFIG_FILE = "autograder.json"


class Config(BaseModel, frozen=True):
    slug: str
    points: float
    credit: Credit
    sim_gpu: Literal["h100", "a100", "l4", "t4"]
