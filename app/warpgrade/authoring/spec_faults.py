"""Reads problem.toml for its author: its faults, each with its line."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from warpgrade.authoring.findings import ProblemFault, error
from warpgrade.authoring.toml_lines import Key, KeyLines
from warpgrade.problems.bounded_toml import ExcessiveTomlError, load_toml
from warpgrade.problems.spec import ProblemSpec

FILE = "problem.toml"
MAX_SECONDS = 600  # of one stage of a grade, which holds a slot for as long
_MAX_FAULTS = 200
_MAX_ELEMENTS = 1 << 40
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_NAMED_TABLES = ("inputs", "outputs", "scalars", "draws", "groups", "rules", "mistakes")
_WORDS_FOR_A_CASES_KEYS = {
    "unknown group": "group",
    "scalar": "scalars",
    "stride": "strides",
    "dimensions": "shape",
    "range": "shape",
}


@dataclass
class Reading:
    spec: ProblemSpec | None = None  # without any unknown keys; None if it has worse faults
    lines: KeyLines = field(default_factory=lambda: KeyLines(""))
    faults: list[ProblemFault] = field(default_factory=list)

    def blame(self, key: Sequence[str | int], message: str) -> None:
        self.faults.append(error(FILE, message, self.lines.line(key)))


def read_spec(text: str) -> Reading:
    try:
        data = load_toml(text)
        reading = Reading(lines=KeyLines(text))
    except ExcessiveTomlError as excess:
        return Reading(faults=[error(FILE, str(excess), excess.line)])
    except ValueError as cause:
        return Reading(faults=[_syntax_fault(str(cause), text)])
    if (spec := _validate(data, reading)) and not (obstacles := list(_obstacles(spec))):
        reading.spec = spec
    elif spec:
        for key, message in obstacles:
            reading.blame(key, message)
    if more := len(reading.faults[_MAX_FAULTS:]):
        reading.faults[_MAX_FAULTS:] = [error(FILE, f"There are {more:,} more faults.")]
    return reading


def _syntax_fault(message: str, text: str) -> ProblemFault:
    position = _POSITION.search(message)
    line = int(position[1] or text.rstrip().count("\n") + 1) if position else None
    message = f"This is not valid TOML: {_POSITION.sub('', message)[:300]}."
    if line and re.search("[\u2018\u2019\u201c\u201d\xa0]", text.split("\n")[line - 1]):
        message += " The line has a curly quote or a no-break space: retype it in a code editor."
    return error(FILE, message, line)


def _validate(data: dict[str, Any], reading: Reading) -> ProblemSpec | None:
    try:
        return ProblemSpec.model_validate(data)
    except ValidationError as failure:
        details = failure.errors()
    if unknown := [detail["loc"] for detail in details if detail["type"] == "extra_forbidden"]:
        schema = ProblemSpec.model_json_schema()
        for *table, name in unknown:
            allowed = _keys_of(table, schema, schema.get("$defs", {}))
            close = difflib.get_close_matches(str(name)[:100], allowed, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(allowed)}."
            reading.blame((*table, name), f"{_dotted((*table, name))} is an unknown key. {advice}")
            holder: Any = data
            for part in table:
                holder = holder[part]
            # Going on without the key, or under its likely name, shows the faults behind this one.
            value = holder.pop(name)
            if close and any(d["type"] == "missing" and d["loc"] == (*table, close[0]) for d in details):
                holder[close[0]] = value
        return _validate(data, reading)
    for key, message in _explain(details, data, reading.lines):
        reading.blame(key, message)
    return None


def _keys_of(table: Sequence[str | int], schema: dict[str, Any], models: dict[str, Any]) -> list[str]:
    if "$ref" in schema:
        return _keys_of(table, models[schema["$ref"].rpartition("/")[2]], models)
    if "anyOf" in schema:
        return [key for choice in schema["anyOf"] for key in _keys_of(table, choice, models)]
    if not table:
        return list(schema.get("properties", ()))
    candidates = (
        schema.get("properties", {}).get(table[0]),
        *schema.get("patternProperties", {}).values(),
        schema.get("additionalProperties"),
        schema.get("items"),
    )
    return _keys_of(table[1:], next((inner for inner in candidates if isinstance(inner, dict)), {}), models)


def _explain(details: list[ErrorDetails], data: dict[str, Any], lines: KeyLines) -> Iterator[tuple[Key, str]]:
    complaints: dict[Key, dict[str, None]] = {}  # a value that fits no member of a union has one for each
    for detail in details:
        place, message = detail["loc"], detail["msg"].removeprefix("Value error, ")
        key = lines.known_part(place)
        if not place:
            for clause in message.split("; "):
                yield _key_named_in(clause, data), f"{clause[0].upper()}{clause[1:]}."
        elif detail["type"] == "missing" and len(key) == len(place) - 1:
            yield key, f"{_dotted(place)} is missing."
        else:
            wanted = re.sub(
                r"^(Input|String) |(?<=\ba )valid |, unable to parse.*| or instance of \w+", "", message
            )
            wanted = wanted.replace("dictionary", "table").replace("tuple", "list")
            subject = "its name " if place[-1] == "[key]" else ""
            complaints.setdefault(key, {})[subject + wanted[0].lower() + wanted[1:]] = None
    for key, wants in complaints.items():
        yield key, f"{_dotted(key)}: {', or '.join(wants)}."


def _key_named_in(clause: str, data: dict[str, Any]) -> Key:
    """The spec's faults of agreement come as sentences, which quote what they are about."""
    if not (quoted := re.search(r"'([^']*)'", clause)):
        return (
            ("cases", 0) if "first case" in clause else next(((w,) for w in clause.split() if w in data), ())
        )
    name = quoted[1]
    cases = [index for index, case in enumerate(data["cases"]) if case["name"] == name]
    if cases and re.search(r"\bcases?\b", clause[: quoted.start()]):
        rest = clause[quoted.end() :]
        return (
            "cases",
            cases[-1],
            next((k for words, k in _WORDS_FOR_A_CASES_KEYS.items() if words in rest), "name"),
        )
    for index, case in enumerate(data["cases"]):
        strides = str(case.get("strides", {}).get(name, ""))
        if (used := re.search(r"uses '(\w+)'", clause)) and re.search(rf"\b{used[1]}\b", strides):
            return "cases", index, "strides", name
    return next(((table, name) for table in _NAMED_TABLES if name in data.get(table, ())), ())


def _obstacles(spec: ProblemSpec) -> Iterator[tuple[Key, str]]:
    """What the schema allows, and no grade could get through."""
    for name, limit in spec.limits:
        if name.endswith("_seconds") and limit > MAX_SECONDS:
            yield ("limits", name), f"limits.{name}: should be at most {MAX_SECONDS}."
        elif limit > 1 << 24:
            yield ("limits", name), f"limits.{name}: is more than any machine has."
    for index, case in enumerate(spec.cases):
        largest = {name: size if isinstance(size, int) else size[1] for name, size in case.shape.items()}
        try:
            if max(largest.values(), default=0) > _MAX_ELEMENTS:
                raise OverflowError
            if spec.case(case.model_copy(update={"shape": largest}), 0).minimum_bytes > _MAX_ELEMENTS:
                raise OverflowError
        except (OverflowError, ValidationError):
            yield ("cases", index, "shape"), f"The tensors of the case {case.name!r} fit on no GPU."
            return


def _dotted(key: Sequence[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in key)[1:]
