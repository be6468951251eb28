"""From what staff gave a student by the rubric to their points for it. As with marks, the result is never stored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from warpgrade.service.course.marks import percent_off
from warpgrade.service.course.terms import Standing
from warpgrade.service.models import Shown
from warpgrade.service.staleness import version_of

BY_HAND = "by hand"  # where a problem's name would stand; no problem can have it

# `changed` was marked, and other work counts now.
MarkingState = Literal["no_work", "unmarked", "partly_marked", "changed", "marked"]


@dataclass(frozen=True)
class Given:
    """The latest entry in a student's log of marks by hand."""

    id: int
    scores: dict[str, float]
    feedback: str
    work_version: str


@dataclass(frozen=True)
class Work:
    """When each thing that counts was handed in."""

    attempts_at: Sequence[datetime]
    write_up_at: datetime | None

    @property
    def at(self) -> datetime | None:
        """What lateness goes by."""
        return self.write_up_at or max(self.attempts_at, default=None)

    @property
    def version(self) -> str:
        """From the times, since an import may give new ids."""
        return version_of(sorted(self.attempts_at), self.write_up_at)


class HandPart(Shown):
    """Until it is released, a student gets only what staff did not write."""

    points: float
    is_released: bool
    has_write_up: bool
    days_late: int
    score: float | None = Field(None, description="What the total holds. Null until it is released.")
    earned: float | None = Field(None, description="The same, released or not.")
    scores: dict[str, float] = Field({}, description="By criterion, before lateness.")
    feedback: str = ""
    state: MarkingState | None = None
    is_unsettled: bool | None = Field(None, description="Whether points wait for a marker or the release.")
    note: str = Field("", exclude=True)  # for a gradebook that students read

    @property
    def needs_marking(self) -> bool:
        return self.state not in ("no_work", "marked")

    def for_its_student(self) -> Self:
        hidden: dict[str, object] = {
            "earned": None,
            "scores": {},
            "feedback": "",
            "state": None,
            "is_unsettled": None,
        }
        return self if self.is_released else self.model_copy(update=hidden)


def _state(standing: Standing, work: Work, given: Given | None, scores: dict[str, float]) -> MarkingState:
    rubric = standing.terms.rubric
    if given is None or (rubric and not scores):
        return "unmarked" if work.at else "no_work"
    if len(scores) < len(rubric):
        return "partly_marked"
    return "marked" if given.work_version == work.version else "changed"


def _note(part: HandPart, standing: Standing) -> str:
    if not part.is_released:
        return "not released yet"
    rubric = (one for one in standing.terms.rubric if one.name in part.scores)
    notes = [f"{one.title} {part.scores[one.name]:g}/{one.points:g}" for one in rubric]
    if part.scores and part.days_late:
        notes.append(f"{part.days_late} day{'s' * (part.days_late > 1)} late")
    otherwise = {"no_work": "nothing submitted", "marked": "seen"}.get(str(part.state), "not marked yet")
    return ". ".join(filter(None, (", ".join(notes), part.feedback))) or otherwise


def hand_part_of(standing: Standing, work: Work, given: Given | None, is_released: bool) -> HandPart:
    """A score for a criterion that is gone is passed over, and one above its points is cut to them."""
    rubric, stored = standing.terms.rubric, given.scores if given else {}
    scores = {one.name: min(stored[one.name], one.points) for one in rubric if one.name in stored}
    share = 1 - percent_off(standing, work.at) / 100 if work.at else 1
    earned = round(math.fsum(scores.values()) * share, 2) if scores else None
    part = HandPart(
        points=standing.terms.hand_points,
        is_released=is_released,
        has_write_up=bool(work.write_up_at),
        days_late=standing.days_late(work.at) if work.at else 0,
        score=earned if is_released else None,
        earned=earned,
        scores=scores,
        feedback=given.feedback if given else "",
        state=_state(standing, work, given, scores),
    )
    part.is_unsettled = bool(rubric) and (part.needs_marking or part.score != earned)
    part.note = _note(part, standing)
    return part
