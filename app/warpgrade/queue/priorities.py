"""The order of one course's jobs. The lowest number goes first, and the oldest among equals."""

from collections.abc import Mapping
from typing import Literal

Level = Literal["high", "normal", "low"]

_RESUMED = 1
_HIGH, _FIRST_SAMPLE, _GRADES, CHECK, _LOW, _PROFILES, REJUDGE = range(1_000_000, 8_000_000, 1_000_000)
SLOW, DEBUG, TIMING, SEARCH = CHECK - 1, CHECK, _PROFILES - 1, REJUDGE - 1


def priority_of(mode: str, unfinished: Mapping[str, int], level: str | None = None) -> int:
    """`unfinished` counts the same user's jobs by mode: everyone's first goes before anyone's second."""
    turn = 2 * sum(unfinished.values()) + (mode != "sample")
    if mode == "profile":
        return _PROFILES + turn
    if level in ("high", "low"):
        return (_HIGH if level == "high" else _LOW) + turn
    # Only one sample a user jumps the line, or a flood of them would hold up every full grade.
    if mode == "sample" and not unfinished.get("sample"):
        return _FIRST_SAMPLE + turn
    return _GRADES + turn


def on_return(priority: int, is_slow: bool) -> int:
    """A student's job has stood in line once, unless it has proved slow."""
    if priority >= CHECK:
        return priority
    return SLOW if is_slow else _RESUMED
