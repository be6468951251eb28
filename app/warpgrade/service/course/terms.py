"""An assignment's terms, as an instructor writes them, and as they stand for one student."""

import hashlib
import itertools
import math
import zoneinfo
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from warpgrade.scoring import Credit
from warpgrade.service.course.sections import is_in
from warpgrade.service.models import Asked, Name, Slug, one_line, slug_of

Points = Annotated[float, Field(ge=0, le=100_000)]
MAX_SECTIONS, MAX_CRITERIA = 50, 20
YEARS = range(2000, 2201)
_DAY = timedelta(days=1)


@cache
def time_zones() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones())


def _known_zone(name: str) -> str:
    if name not in time_zones():
        raise ValueError("is not a time zone such as Europe/Berlin or America/New_York")
    return name


def _with_time_of_day(value: object) -> object:
    # A date alone would mean the midnight that begins it, a day before its writer thinks.
    if not isinstance(value, datetime) and not (isinstance(value, str) and ":" in value):
        raise ValueError("needs a date and a time of day, such as 2030-03-01 23:59")
    return value


def _in_range(moment: datetime) -> datetime:
    if moment.year not in YEARS:
        raise ValueError("must lie between the years 2000 and 2200")
    return moment


Moment = Annotated[datetime, BeforeValidator(_with_time_of_day), AfterValidator(_in_range)]


def readings(wall_time: datetime, time_zone: str) -> list[datetime]:
    """The moments at which the zone's clocks show a time: none or two in the hour of a clock change."""
    zone = zoneinfo.ZoneInfo(time_zone)
    first, second = (wall_time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return [first] if first == second else [first, second] if first < second else []


def in_zone(moment: datetime, time_zone: str) -> datetime:
    """A time with no offset is read in the zone, unless a change of the clocks makes that a guess."""
    found = [moment.astimezone(UTC)] if moment.tzinfo else readings(moment, time_zone)
    if len(found) != 1:
        raise ValueError(
            f"{moment:%Y-%m-%d %H:%M} is skipped or repeated in {time_zone}; give its UTC offset"
        )
    return found[0]


class Item(Asked):
    problem: Slug
    points: Points = Field(10, title="Points")
    speed_points: Points = Field(0, title="Points for speed")


class Criterion(Asked):
    """One row of a rubric."""

    title: Name = Field(title="Criterion")
    points: float = Field(gt=0, le=100_000, title="Out of")
    guidance: Annotated[str, Field(max_length=500), AfterValidator(one_line)] = ""
    name: Slug = Field(
        "", description="Scores go by it, so keep it when you change the title. By default, from that."
    )


def _names_for(title: str) -> Iterator[str]:
    """No other title gives any of them. Those after the first serve if a reworded criterion has kept that."""
    folded, slug = title.casefold(), slug_of(title)
    if slug.replace("-", " ") == folded:
        yield slug
    for number in itertools.count():
        digest = hashlib.sha256(f"{number} {folded}".encode()).hexdigest()
        yield f"{slug[:40].rstrip('-') or 'criterion'}-{digest[:8]}"


def _named(rubric: list[Criterion], earlier: Sequence[Criterion] = ()) -> list[Criterion]:
    """One that was given no name gets that of the earlier one with its title, or else one from its title."""
    names = {one.title.casefold(): one.name for one in rubric if "name" in one.model_fields_set}
    titles = [one.title.casefold() for one in rubric]
    for one in earlier:
        if one.title.casefold() in titles and one.name not in names.values():
            names.setdefault(one.title.casefold(), one.name)
    for title in titles:
        names.setdefault(title, next(name for name in _names_for(title) if name not in names.values()))
    if len(set(names.values())) < len(rubric):
        raise ValueError("lists a criterion twice")
    rows = (one.model_copy(update={"name": names[one.title.casefold()]}).model_dump() for one in rubric)
    # Unlike a copy, this remembers which names were not given.
    return [
        Criterion.model_construct(one.model_fields_set, **row) for one, row in zip(rubric, rows, strict=True)
    ]


class Terms(Asked):
    title: Name
    problems: Annotated[list[Item], Field(min_length=1, max_length=50)]
    time_zone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    opens_at: Moment | None = Field(None, title="Opens")
    due_at: Moment = Field(title="Due")
    section_due_at: dict[Name, Moment] = Field(
        {},
        title="Due for a section",
        description="By section. It may be earlier or later, and a student in several gets the latest.",
        max_length=MAX_SECTIONS,
        exclude_if=lambda times: not times,
    )
    grace_minutes: int = Field(0, ge=0, le=1440, title="Minutes of grace")
    late_days: int = Field(0, ge=0, le=365, title="Days that late work is taken")
    late_percent_per_day: float = Field(0, ge=0, le=100, title="Percent off for each day begun")
    max_attempts: int | None = Field(None, ge=1, le=10_000, title="Attempts at each problem")
    counts: Literal["best", "last"] = Field("best", title="What counts")
    credit: Credit = "all"
    speed_target: float = Field(0.9, gt=0, le=100, title="Speed that earns all its points")
    release: Literal["closed", "solved", "never"] = Field("closed", title="Release the answers")
    release_at: Moment | None = Field(None, title="Or release them at")
    rubric: Annotated[list[Criterion], Field(max_length=MAX_CRITERIA), AfterValidator(_named)] = Field(
        [], description="The part that staff mark.", exclude_if=lambda rubric: not rubric
    )
    write_up: bool = Field(
        False, description="Whether students hand in a PDF or Markdown.", exclude_if=lambda asked: not asked
    )

    @field_validator("opens_at", "due_at", "release_at")
    @classmethod
    def _in_utc(cls, moment: datetime | None, info: ValidationInfo) -> datetime | None:
        return moment and in_zone(moment, info.data.get("time_zone", "UTC"))

    @field_validator("section_due_at")
    @classmethod
    def _each_in_utc(cls, times: dict[str, datetime], info: ValidationInfo) -> dict[str, datetime]:
        return {name: in_zone(at, info.data.get("time_zone", "UTC")) for name, at in sorted(times.items())}

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.opens_at and self.opens_at >= self.due_at:
            raise ValueError("opens_at must come before due_at")
        if self.opens_at and self.opens_at >= self.earliest_due_at:
            raise ValueError("opens_at must come before the due time of every section")
        if len({item.problem for item in self.problems}) < len(self.problems):
            raise ValueError("a problem is listed twice")
        if self.late_percent_per_day and not self.late_days:
            raise ValueError("late_percent_per_day needs late_days to be at least 1")
        return self

    def replacing(self, earlier: "Terms") -> Self:
        """Criteria that came without a name keep their scores by their titles."""
        return self.model_copy(update={"rubric": _named(self.rubric, earlier.rubric)})

    @property
    def points(self) -> float:
        return math.fsum(item.points + item.speed_points for item in self.problems) + self.hand_points

    @property
    def hand_points(self) -> float:
        return math.fsum(one.points for one in self.rubric)

    @property
    def is_marked_by_hand(self) -> bool:
        return bool(self.rubric) or self.write_up

    @property
    def earliest_due_at(self) -> datetime:
        return min([self.due_at, *self.section_due_at.values()])

    def due_in(self, sections: str | None) -> datetime:
        """For a student with this in the roster's column of sections."""
        return max(
            (at for name, at in self.section_due_at.items() if is_in(name, sections)), default=self.due_at
        )

    def item(self, problem: str) -> Item | None:
        return next((item for item in self.problems if item.problem == problem), None)

    def has_opened(self, at: datetime) -> bool:
        return self.opens_at is None or self.opens_at <= at

    def local(self, moment: datetime) -> str:
        local = moment.astimezone(zoneinfo.ZoneInfo(self.time_zone))
        which = f" {local:%Z}" if len(readings(local, self.time_zone)) > 1 else ""
        return f"{local:%a %d %b %Y, %H:%M}{which} ({self.time_zone})"


@dataclass(frozen=True)
class Standing:
    """The terms with a student's section and extension."""

    terms: Terms
    extended_to: datetime | None = None
    extra_attempts: int = 0
    section_due_at: datetime | None = None

    @property
    def usual_due_at(self) -> datetime:
        """Without the extension."""
        return self.section_due_at or self.terms.due_at

    @property
    def due_at(self) -> datetime:
        return max(self.usual_due_at, self.extended_to or self.usual_due_at)

    @property
    def late_after(self) -> datetime:
        return self.due_at + timedelta(minutes=self.terms.grace_minutes)

    @property
    def closes_at(self) -> datetime:
        return self.late_after + self.terms.late_days * _DAY

    @property
    def max_attempts(self) -> int | None:
        return self.terms.max_attempts and self.terms.max_attempts + self.extra_attempts

    def is_open(self, at: datetime) -> bool:
        return self.terms.has_opened(at) and at <= self.closes_at

    def days_late(self, at: datetime) -> int:
        return max(0, math.ceil((at - self.late_after) / _DAY))
