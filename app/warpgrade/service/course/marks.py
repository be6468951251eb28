"""From a student's attempts at one problem to their mark. Marks are never stored, so none can go stale."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from pydantic import Field

from warpgrade.report import Verdict
from warpgrade.service.course.terms import Item, Standing
from warpgrade.service.models import Shown

FREE_VERDICTS = (Verdict.INVALID_SUBMISSION, Verdict.COMPILE_ERROR, Verdict.GRADER_ERROR)

# What an attempt does for its mark. `outdone` cost an attempt, but another counts; `dropped` is at a problem that
# the assignment no longer holds.
Effect = Literal["counts", "outdone", "overridden", "pending", "free", "returned", "too_late", "dropped"]


@dataclass(frozen=True)
class Attempt:
    id: str
    created_at: datetime
    verdict: str | None  # None until it is graded
    share_groups: float | None = None
    share_example: float | None = None
    speed: float | None = None
    awaits_time: bool = False  # it is right, and has yet to be timed on the version that graded it


class Mark(Shown):
    problem: str
    points: float
    score: float | None = None  # None is no grade, which is not a zero
    submission: str | None = None
    verdict: str | None = None
    days_late: int = 0
    attempts_used: int
    attempts_left: int | None
    pending: int
    needs_rejudge: bool = False
    lacks_time: bool = False
    awaits_time: bool = Field(False, description="Whether it may change when a GPU has timed an attempt.")
    override_reason: str | None = None
    why_void: str | None = Field(None, exclude=True)  # if there are attempts, and none can count

    @property
    def state(
        self,
    ) -> Literal["overridden", "solved", "pending", "unmarked", "partial", "unsolved", "unsent"]:
        if self.override_reason:
            return "overridden"
        if self.verdict == Verdict.ACCEPTED and (self.score or not self.points):
            return "solved"
        if self.pending:
            return "pending"
        if self.score is None:
            return "unmarked" if self.needs_rejudge else "unsent"
        return "partial" if self.score else "unsolved"

    @property
    def feedback(self) -> str:
        notes = [
            f"set by staff ({self.override_reason})"
            if self.override_reason
            else (self.verdict or "").replace("_", " "),
            f"{self.days_late} day{'s' * (self.days_late > 1)} late" if self.days_late else "",
            "waits to be timed on a GPU" if self.awaits_time else "",
            "no fair time, so no points for speed" if self.lacks_time and not self.awaits_time else "",
            "still being graded" if self.pending else "",
            "the grader failed on an attempt" if self.needs_rejudge else "",
        ]
        return ", ".join(filter(None, notes)) or self.why_void or "nothing submitted"


def total_of(scores: Iterable[float | None]) -> float | None:
    given = [score for score in scores if score is not None]
    return round(math.fsum(given), 2) if given else None


def percent_off(standing: Standing, at: datetime) -> float:
    return min(100, standing.days_late(at) * standing.terms.late_percent_per_day)


def _score(attempt: Attempt, item: Item, standing: Standing) -> float:
    terms = standing.terms
    if attempt.verdict == Verdict.ACCEPTED:
        earned = item.points + item.speed_points * min(1, (attempt.speed or 0) / terms.speed_target)
    else:
        shares = {"groups": attempt.share_groups, "example": attempt.share_example}
        earned = item.points * (shares.get(terms.credit) or 0)
    return round(earned * (1 - percent_off(standing, attempt.created_at) / 100), 2)


def _is_used(attempt: Attempt, item: Item, standing: Standing) -> bool:
    # A file can compile for some cases only. Once that earns credit, it is not free.
    earns_credit = attempt.verdict == Verdict.COMPILE_ERROR and _score(attempt, item, standing) > 0
    return attempt.verdict not in FREE_VERDICTS or earns_credit


def mark_of(
    item: Item,
    standing: Standing,
    sent: Sequence[Attempt],
    override: tuple[float, str] | None = None,
    returned: Collection[object] = (),
) -> Mark:
    """`sent` is in order of acknowledgement."""
    kept = [attempt for attempt in sent if attempt.id not in returned]
    attempts = [attempt for attempt in kept if attempt.created_at <= standing.closes_at]
    used = [attempt for attempt in attempts if _is_used(attempt, item, standing)]
    graded = [attempt for attempt in attempts if attempt.verdict not in (None, Verdict.GRADER_ERROR)]
    mark = Mark(
        problem=item.problem,
        points=item.points + item.speed_points,
        attempts_used=len(used),
        attempts_left=None if standing.max_attempts is None else max(0, standing.max_attempts - len(used)),
        pending=sum(attempt.verdict is None for attempt in attempts),
    )
    if sent and not attempts:
        mark.why_void = "sent after the close" if kept else "returned by staff"
    failed = [attempt for attempt in attempts if attempt.verdict == Verdict.GRADER_ERROR]
    # A file that cost no attempt does not displace one that did, nor make a zero of the grader's own failure.
    if candidates := [attempt for attempt in used if attempt.verdict] or ([] if failed else graded):
        best = max(candidates, key=lambda one: (_score(one, item, standing), one.verdict == Verdict.ACCEPTED))
        chosen = best if standing.terms.counts == "best" else candidates[-1]
        mark.score, mark.submission, mark.verdict = _score(chosen, item, standing), chosen.id, chosen.verdict
        mark.days_late = standing.days_late(chosen.created_at)
        mark.lacks_time = (
            bool(item.speed_points) and chosen.verdict == Verdict.ACCEPTED and chosen.speed is None
        )
        rivals = candidates if standing.terms.counts == "best" else [chosen]
        mark.awaits_time = bool(item.speed_points) and any(
            one is chosen or _score(replace(one, speed=math.inf), item, standing) > mark.score
            for one in rivals
            if one.awaits_time
        )
    mark.needs_rejudge = bool(failed) and mark.verdict != Verdict.ACCEPTED
    if override:
        mark.score, mark.override_reason = round(override[0], 2), override[1]
        mark.days_late = 0
        mark.lacks_time = mark.awaits_time = mark.needs_rejudge = False
    return mark


def effects_of(
    item: Item, standing: Standing, attempts: Sequence[Attempt], returned: Collection[object], mark: Mark
) -> dict[str, Effect]:
    """By id, in the order of `attempts`, which include those that were returned."""

    def effect(attempt: Attempt) -> Effect:
        if attempt.id in returned:
            return "returned"
        if attempt.created_at > standing.closes_at:
            return "too_late"
        if attempt.verdict is None:
            return "pending"
        if not _is_used(attempt, item, standing):
            return "free"
        if mark.override_reason:
            return "overridden"
        return "counts" if attempt.id == mark.submission else "outdone"

    return {attempt.id: effect(attempt) for attempt in attempts}
