"""What one program prints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.values import Value, take_programs
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.faults import printable


def printed_by(print_step: Step, frame: Frame, row: int, operands: Sequence[Value]) -> str:
    parts: list[str] = []
    alone = Frame(replace(frame.run, watch=Watch(write=parts.append)), frame.programs[row : row + 1])
    print_step(alone, *(take_programs(value, np.array([row])) for value in operands))
    return "".join(parts)


def cut(text: str, most_chars: int) -> str:
    if len(text) > most_chars:
        text = text[:most_chars].rpartition("\n")[0] + "\n… and more, which is not kept\n"
    return printable(text, len(text))
