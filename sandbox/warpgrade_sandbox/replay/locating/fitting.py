"""Finds the number that a constant would have to be, since no list of likely numbers holds 1.8 or 32."""

import dataclasses
import math

from warpgrade_sandbox.protocol.task import Draw
from warpgrade_sandbox.replay.locating.edits import KernelEdit
from warpgrade_sandbox.replay.locating.witness import Witness

_ROUNDS = 5


def fitted(edit: KernelEdit, witness: Witness, draw: Draw, most_steps: int) -> KernelEdit:
    """The edit with the number that brings the outputs nearest, by the secant method on their squared errors."""
    (ingredient,) = edit.ingredients

    def with_number(number: float) -> KernelEdit:
        return dataclasses.replace(edit, ingredients=(ingredient._replace(source=number),))

    earlier = float(ingredient.source)
    latest = 1.5 * earlier + 0.5
    before = witness.differences(with_number(earlier), draw, most_steps)
    for _ in range(_ROUNDS):
        now = witness.differences(with_number(latest), draw, most_steps)
        if before is None or now is None:
            break
        change = now - before
        step = (now @ change / (change @ change)).item() * (latest - earlier)
        if not math.isfinite(step) or abs(step) < 1e-6 * abs(latest):
            break
        earlier, latest, before = latest, latest - step, now
    return with_number(latest)
