"""A form's field for a time in a stated zone. A browser sends only what a clock would show."""

import contextlib
import zoneinfo
from dataclasses import dataclass
from datetime import datetime

from warpgrade.errors import UsageError
from warpgrade.http.pages.visit import Visit
from warpgrade.service.course.terms import YEARS, readings, time_zones


@dataclass(frozen=True)
class TimeField:
    name: str
    text: str
    meant: str  # the moment that the text stands for, with its offset
    choices: list[tuple[str, str]]  # both moments, in the hour that a clock change repeats


def _parsed(text: str) -> datetime | None:
    with contextlib.suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).year in YEARS:
            return moment
    return None


def _wall_time(moment: datetime) -> datetime:
    return moment.replace(tzinfo=None, microsecond=0)


def _moments(text: str, time_zone: str) -> list[datetime] | None:
    """None if the text or the zone is faulty, which the form's model will say."""
    if (typed := _parsed(text)) is None or typed.tzinfo or time_zone not in time_zones():
        return None
    return [one.astimezone(zoneinfo.ZoneInfo(time_zone)) for one in readings(typed, time_zone)]


def time_field(visit: Visit, name: str, stored: datetime | None, time_zone: str) -> TimeField:
    if visit.refusal and name in visit.form:
        text, meant = visit.text(name), visit.text(f"{name}.meant")
    elif stored:
        local = stored.astimezone(zoneinfo.ZoneInfo(time_zone))
        text, meant = f"{local:%Y-%m-%dT%H:%M:%S}".removesuffix(":00"), local.isoformat()
    else:
        text = meant = ""
    moments = _moments(text, time_zone) or []
    choices = [
        (one.isoformat(), f"The {which} {one:%H:%M}, in {one:%Z}")
        for which, one in zip(("first", "second"), moments, strict=False)
    ]
    return TimeField(name, text, meant, choices if len(choices) > 1 else [])


def time_sent(visit: Visit, name: str, label: str, time_zone: str) -> datetime | str | None:
    """A time that was left as it was shown keeps its moment, even if the form changes the zone."""
    text, meant = visit.text(name), _parsed(visit.text(f"{name}.meant"))
    if meant and meant.tzinfo and _wall_time(meant) == _parsed(text):
        return meant
    if (moments := _moments(text, time_zone)) is None:
        return text or None
    about = f"“{label}”: the clocks of {time_zone}"
    if not moments:
        raise UsageError(f"{about} skip {text.replace('T', ' at ')}. Choose a time outside that hour.")
    if len(moments) > 1:
        raise UsageError(f"{about} show {text.replace('T', ' at ')} twice. Choose below which one you mean.")
    return moments[0]
