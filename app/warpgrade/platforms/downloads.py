"""Whose each file is, in the zip of submissions that Canvas or Moodle gives an instructor."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

MAX_PATH_CHARS = 1024  # a longer path is nobody's
_MOST_NUMBERS_IN_A_NAME = 8

_MOODLE = re.compile(r"(?:^|/)([^/_]+)(?:_([0-9]+))?_assignsubmission_[a-z0-9]+(?:_?/|_)(.+)", re.DOTALL)
_CANVAS_ANONYMOUS = re.compile(r"(LATE_)?anon_([A-Za-z0-9]+)_[0-9]+_(.+)", re.DOTALL)
_CANVAS_ENTRY = re.compile(r"(\w*?)_([0-9]+)_((?:text|link)\.html)")
_CANVAS_IDS = re.compile(r"(?=_([0-9]+)_[0-9]+_(.))", re.DOTALL)
_CANVAS_NAME = re.compile(r"\w*")


@dataclass(frozen=True)
class Owner:
    platform: Literal["canvas", "moodle"]
    name: str  # Canvas's is "lastfirst"; empty under anonymous grading
    id: str | None  # Canvas's user id or anonymous id; Moodle's participant or group number
    file: str  # the name that the student's file had on the platform
    late: bool | None  # Moodle does not say


def owners(paths: Sequence[str], canvas_ids: Collection[str] = ()) -> list[Owner | None]:
    """For each path, with `/` between folders. The roster's `canvas_ids` settle names that hold digits."""
    found = [_owner(path, canvas_ids) for path in paths]
    # A stray `kernel_64_300_v2.py` has the form of Canvas's names, so most files must have it.
    is_canvas = 2 * sum(owner is not None and owner.platform == "canvas" for owner in found) > len(paths)
    return [
        owner if owner and (owner.platform == "moodle" or is_canvas or owner.id in canvas_ids) else None
        for owner in found
    ]


def _owner(path: str, canvas_ids: Collection[str]) -> Owner | None:
    if len(path) > MAX_PATH_CHARS:
        return None
    path = unicodedata.normalize("NFC", path)  # macOS keeps accents apart from their letters
    if moodle := _MOODLE.search(path):
        return Owner("moodle", moodle[1], moodle[2], moodle[3], late=None)
    name = path.rpartition("/")[2]
    if anonymous := _CANVAS_ANONYMOUS.fullmatch(name):
        return Owner("canvas", "", anonymous[2], anonymous[3], late=bool(anonymous[1]))
    pairs = itertools.islice(_CANVAS_IDS.finditer(name), _MOST_NUMBERS_IN_A_NAME)
    splits = [(name[: ids.start()], ids[1], name[ids.start(2) :]) for ids in pairs]
    if entry := _CANVAS_ENTRY.fullmatch(name):
        splits.append((entry[1], entry[2], entry[3]))
    splits = [split for split in splits if _CANVAS_NAME.fullmatch(split[0])]
    if not splits:
        return None
    # With no roster to go by, a number of one or two digits is more likely the end of `team_1`.
    who, user_id, file = max(splits, key=lambda split: (split[1] in canvas_ids, len(split[1]) > 2))
    return Owner("canvas", who.removesuffix("_LATE"), user_id, file, late=who.endswith("_LATE"))
