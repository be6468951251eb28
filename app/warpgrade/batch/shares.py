"""The share of a run's tasks that its answers get right, and that they make faster than torch."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from warpgrade.batch.matching import level_of
from warpgrade.batch.runner import Graded
from warpgrade.problems.folder import Problem
from warpgrade.problems.hidden import as_reported
from warpgrade.report import GradeMode, Verdict
from warpgrade.scoring import speed_vs

DEFAULT_THRESHOLDS = (0.5, 1.0, 1.5, 2.0)
_USUAL_KS = (1, 2, 5, 10, 100)


@dataclass(frozen=True)
class Sample:
    """What counts of one answer."""

    slug: str
    verdict: Verdict
    speed: float | None  # None unless it is right and has a fair time
    only_copies: bool = False

    @classmethod
    def of(cls, graded: Graded, problem: Problem) -> "Sample":
        speed = speed_vs(graded.report, "torch", as_reported(problem.spec)) if graded.report else None
        codes = [finding.code for finding in graded.report.findings] if graded.report else []
        return cls(problem.slug, graded.verdict, speed, "kernel-only-copies" in codes)

    @property
    def is_right(self) -> bool:
        return self.verdict is Verdict.ACCEPTED


class Shares(BaseModel, frozen=True):
    """Each is from 0 to 1, over all the tasks, answered or not. What needs a time is None on `sim`."""

    tasks: int
    tasks_unanswered: int
    answers: int
    answers_right: int
    answers_ungraded: int
    answers_right_but_untimed: int | None
    answers_right_but_only_copying: int
    fewest_samples: int  # of a task that has any
    most_samples: int
    right: float
    pass_at_k: dict[int, float]
    fast_p: dict[str, float] | None
    fast_p_at_k: dict[int, dict[str, float]] | None


class Summary(Shares, frozen=True):
    mode: GradeMode
    simulated: bool
    answers_unmatched: int
    unanswered: list[str]
    levels: dict[int, Shares]


@dataclass(frozen=True)
class Measure:
    slugs: Sequence[str]
    thresholds: Sequence[float] = DEFAULT_THRESHOLDS

    def summary(self, samples: Sequence[Sample], unmatched: int, mode: GradeMode, simulated: bool) -> Summary:
        by_task: dict[str, list[Sample]] = {slug: [] for slug in self.slugs}
        for sample in samples:
            by_task[sample.slug].append(sample)
        by_level = defaultdict[int, list[list[Sample]]](list)
        for slug, task in by_task.items():
            if (level := level_of(slug)) is not None:
                by_level[level].append(task)
        return Summary(
            **dict(self._shares(list(by_task.values()), simulated)),
            mode=mode,
            simulated=simulated,
            answers_unmatched=unmatched,
            unanswered=[slug for slug, task in by_task.items() if not task],
            levels={level: self._shares(by_level[level], simulated) for level in sorted(by_level)},
        )

    def _shares(self, tasks: list[list[Sample]], simulated: bool) -> Shares:
        def share(counts: Callable[[Sample], bool], k: int) -> float:
            return math.fsum(_chance(len(task), sum(map(counts, task)), k) for task in tasks) / len(tasks)

        def faster_than(threshold: float, k: int) -> float:
            return share(lambda one: one.speed is not None and one.speed > threshold, k)

        samples = [one for task in tasks for one in task]
        right = [one for one in samples if one.is_right]
        most = max(map(len, tasks))
        ks = [*(k for k in _USUAL_KS if k < most), max(most, 1)]
        passed = {k: share(lambda one: one.is_right, k) for k in ks}
        fast = {k: {f"{p:.15g}": faster_than(p, k) for p in self.thresholds} for k in ks}
        return Shares(
            tasks=len(tasks),
            tasks_unanswered=sum(not task for task in tasks),
            answers=len(samples),
            answers_right=len(right),
            answers_ungraded=sum(one.verdict is Verdict.GRADER_ERROR for one in samples),
            answers_right_but_untimed=None if simulated else sum(one.speed is None for one in right),
            answers_right_but_only_copying=sum(one.only_copies for one in right),
            fewest_samples=min((len(task) for task in tasks if task), default=0),
            most_samples=most,
            right=passed[1],
            pass_at_k=passed,
            fast_p=None if simulated else fast[1],
            fast_p_at_k=None if simulated else fast,
        )


def _chance(samples: int, good: int, k: int) -> float:
    """That k of the samples, or all if there are fewer, hold a good one."""
    drawn = min(k, samples)
    return 1 - math.comb(samples - good, drawn) / math.comb(samples, drawn)
