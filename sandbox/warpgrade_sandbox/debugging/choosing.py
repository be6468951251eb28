"""Which element and which programs the debugger keeps."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from warpgrade_sandbox.debugging.trial import Trial
from warpgrade_sandbox.protocol.debugging import DebugJob, ProgramId
from warpgrade_sandbox.protocol.trace import View

Index = tuple[int, ...]


class NoSuchThing(Exception):
    """The question names what this run does not have."""


def chosen_element(job: DebugJob, trial: Trial) -> tuple[str, Index] | None:
    """Unless one is asked for, the first that is wrong, or else the first."""
    outputs = trial.plan.outputs
    if asked := job.element:
        name = asked.tensor or next(iter(outputs))
        if name not in outputs:
            raise NoSuchThing(f"There is no output {name}; there is {', '.join(outputs)}.")
        shape = outputs[name].shape
        if len(asked.index) != len(shape) or any(
            at >= size for at, size in zip(asked.index, shape, strict=True)
        ):
            raise NoSuchThing(f"{name} has the shape {list(shape)}, and so no element {list(asked.index)}.")
        return name, asked.index
    program = _asked_program(job, trial) or trial.run.culprit
    best: tuple[int, str, Index] | None = None
    for name, view in outputs.items():
        ranks = (trial.outputs[name].states.numpy() > 0) + 2 * _written_by(program, view, trial).astype(
            np.uint8
        )
        if ranks.size and (best is None or ranks.max() > best[0]):
            best = ranks.max(), name, tuple(map(int, np.unravel_index(ranks.argmax(), ranks.shape)))
    return best and best[1:]


def _written_by(program: ProgramId | None, view: View, trial: Trial) -> np.ndarray:
    if program is None:
        return np.zeros(view.shape, bool)
    writers, programs = trial.writers.of(view)
    own = [at for at, writer in enumerate(trial.writers.writers) if writer.launch == program.launch]
    return np.asarray(np.isin(writers, own) & (programs == program.number))


def _asked_program(job: DebugJob, trial: Trial) -> ProgramId | None:
    if job.launch is None and job.program is None:
        return None
    launches = trial.plan.launches
    number = len(launches) - 1 if job.launch is None else job.launch
    if not 0 <= number < len(launches):
        raise NoSuchThing(f"There is no launch {number + 1}: the result depends on {len(launches)}.")
    grid, (x, y, z, *more) = launches[number].grid, (*(job.program or ()), 0, 0, 0)
    if len(more) > 3 or any(at >= size for at, size in zip((x, y, z), grid, strict=True)):
        raise NoSuchThing(f"The grid is {grid}, and so has no program {job.program or 0}.")
    return ProgramId(launch=number, number=x + grid[0] * (y + grid[1] * z))


def chosen_programs(job: DebugJob, trial: Trial, element: tuple[str, Index] | None) -> list[ProgramId]:
    """The most telling first."""
    found: dict[ProgramId, None] = {}
    for program in filter(None, _candidates(job, trial, element)):
        found[program] = None
        if len(found) == job.most_programs:
            break
    return list(found)


def _candidates(job: DebugJob, trial: Trial, element: tuple[str, Index] | None) -> Iterator[ProgramId | None]:
    def writer_of(place: int, program: int) -> ProgramId | None:
        launch = trial.writers.writers[place].launch if place >= 0 else None
        return None if launch is None else ProgramId(launch=launch, number=int(program))

    yield _asked_program(job, trial)
    yield None if job.element else trial.run.culprit
    if element:
        yield writer_of(*(marks[element[1]] for marks in trial.writers.of(trial.plan.outputs[element[0]])))
    sizes = [math.prod(launch.grid) for launch in trial.plan.launches]
    # The last program is the one that meets a tensor's ragged edge.
    for end in (0, 1):
        for launch, size in itertools.islice(enumerate(sizes), job.most_programs // 4 + 1):
            yield ProgramId(launch=launch, number=end * (size - 1)) if size else None
    for name, view in trial.plan.outputs.items():
        is_wrong = trial.outputs[name].states.numpy() > 0
        writers, programs = (marks[is_wrong].astype(np.int64) for marks in trial.writers.of(view))
        for both in np.unique(writers << 32 | programs)[: job.most_programs + 1].tolist():
            yield writer_of(both >> 32, both & 0xFFFFFFFF)
    for launch, size in reversed(list(enumerate(sizes))):
        yield from (ProgramId(launch=launch, number=number) for number in range(size))
