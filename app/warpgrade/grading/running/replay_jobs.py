"""What replay is asked to do for a problem: a grade, a rehearsal, or its baselines."""

import functools
from concurrent.futures import Future

from warpgrade.grading.running.choosing import is_heavy
from warpgrade.isolation.pool import Code, Rehearsal
from warpgrade.isolation.stations import Pools, Station
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.folder import CODE_FILES, Problem, bundled_slugs, decode
from warpgrade.report import Mode
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.replay import Replayed, ReplayJob
from warpgrade_sandbox.protocol.sources import HELPERS_FOLDER
from warpgrade_sandbox.protocol.task import Case, Task

_PYTHON = (*CODE_FILES, f"{HELPERS_FOLDER}**/*.py")


def _width(case: Case) -> int:
    return max(size for layout in case.inputs.values() for size in (1, *layout.shape[-1:]))


def python_of(files: dict[str, str]) -> dict[str, str]:
    """What replay may run of a problem's files."""
    helpers = (name for name in files if name.startswith(HELPERS_FOLDER) and name.endswith(".py"))
    return {name: files[name] for name in (*CODE_FILES, *helpers) if name in files}


def replay_job(problem: Problem, mode: Mode, seed: int | None, station: Station, card: Card) -> ReplayJob:
    """With no seed, a rehearsal."""
    spec = problem.spec.for_mode(mode)
    example, *others = (
        spec.case(case, seed or 0) for case in spec.cases if station.gpu or case.timed != "only"
    )
    swept = [spec.case(case, seed or 0) for case in spec.cases[1:] if mode == "profile" and not station.gpu]
    others += (only_studied := sorted(swept, key=lambda case: case.minimum_bytes)[-1:])
    # The longest work starts first: on a GPU the compile of the widest block, on `sim` the largest check.
    others.sort(key=_width if station.gpu else lambda case: case.minimum_bytes, reverse=True)
    task = Task(
        contract=spec.entry.contract,
        cases=[example, *others],
        card=card,
        limits=station.limits_within_share(spec.limits),
    )
    return ReplayJob(
        task=task,
        seed=seed,
        draws=spec.replay_draws(),
        rules=list(spec.rules),
        mistakes=list(spec.mistakes),
        allow_torch=spec.allow_torch,
        allow_torch_in_backward=spec.allow_torch_in_backward,
        alternatives=(list(spec.profile.alternatives) if spec.profile else []) if mode == "profile" else None,
        only_studied=[case.name for case in only_studied],
        files=python_of(problem.files),
        cached=station.binaries.kept if station.binaries else [],
    )


@functools.cache
def _bundled_code() -> Code:
    folders = (BUNDLED_PROBLEMS / slug for slug in bundled_slugs())
    paths = ((folder, path) for folder in folders for name in _PYTHON for path in folder.glob(name))
    named = ((path.relative_to(folder).as_posix(), path) for folder, path in paths)
    return Code((name, decode(name, path.read_bytes())) for name, path in named)


def authors_code(files: dict[str, str]) -> Code:
    """What is not trusted of a problem's Python: all but the very text that ships with warpgrade."""
    return Code(python_of(files).items()) - _bundled_code()


def _shares_baselines(problem: Problem, station: Station) -> bool:
    """It takes a second child, and a heavy problem's two would crowd each other."""
    return station.gpu is not None and station.size.replays > 1 and not is_heavy(problem)


def rehearsal_of(problem: Problem, station: Station, card: Card) -> Rehearsal:
    job = replay_job(problem, "full", None, station, card)
    job = job.model_copy(update={"times_baselines": not _shares_baselines(problem, station)})
    return Rehearsal(job, authors_code(problem.files), station.attendant)


def ask_for_baselines(
    problem: Problem, mode: Mode, seed: int, station: Station, pools: Pools
) -> list[Future[Replayed | None]]:
    """For each timed case."""
    if mode == "profile" or not _shares_baselines(problem, station) or not (card := pools.replay.card()):
        return []
    job, asked = replay_job(problem, mode, seed, station, card), []
    for case in (case for case in job.task.cases if case.timed):
        alone = job.model_copy(
            update={
                "seed": None,
                "task": job.task.model_copy(update={"cases": [case]}),
                "is_for_baselines": True,
            }
        )
        asked.append(
            station.baselines.of(
                Rehearsal(alone, authors_code(problem.files), station.attendant), pools.replay
            )
        )
    return [] if any(one.done() and one.result() is None for one in asked) else asked
