"""A request to the debugger, as people type it at the command line or into its form."""

import ast
import math
import re

from pydantic import ValidationError

from warpgrade.debug_run import MAX_OWN_ELEMENTS, DebugRequest, OwnTensor
from warpgrade.errors import UsageError
from warpgrade.report import Report

FIELDS = ("case", "shape", "scalars", "tensors", "draw", "config", "launch", "program", "element")
MAX_TYPED_CHARS = 40_000
_WORDS = {"inf": math.inf, "infinity": math.inf, "nan": math.nan, "true": True, "false": False}
_TENSORS_LIKE = (
    "Write each tensor as its name and nested lists of numbers, such as x = [[1, 2], [-inf, nan]]."
)


def typed_request(
    *, case: str = "", shape: str = "", scalars: str = "", tensors: str = "", draw: str = "",
    config: str = "", launch: str = "", program: str = "", element: str = "",
) -> DebugRequest:  # fmt: skip
    """People count configs and launches from 1."""
    if sum(map(len, (shape, scalars, tensors, config, launch, program, element))) > MAX_TYPED_CHARS:
        raise UsageError(f"A request to the debugger may have {MAX_TYPED_CHARS:,} characters.")
    output, bracket, index = element.strip().rpartition("[")
    try:
        return DebugRequest.model_validate(
            {
                "case": case.strip() or None,
                "shape": _sizes(shape),
                "scalars": _assignments(scalars, "scalars", "scale=0.5, causal=true"),
                "tensors": _tensors(tensors),
                "draw": draw.strip() or None,
                "config": _ordinal(config, "config"),
                "launch": _ordinal(launch, "launch"),
                "program": _places(program, "program as 3 or 3, 1") if program.strip() else None,
                "output": output.strip() or None,
                "element": _places(bracket + index, "element as out[2, 5]") if element.strip() else None,
            }
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"The {fault['loc'][0]} cannot be used: {fault['msg'].lower()}.") from None


def _number(text: str) -> float:
    word = text.lower().lstrip("+-")
    if word in _WORDS:
        return -_WORDS[word] if text.startswith("-") else _WORDS[word]
    return int(text) if word.replace("_", "").isdecimal() else float(text)


def _assignments(text: str, noun: str, example: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for part in re.split(r"[\s,;]+", "=".join(side.strip() for side in text.split("="))):
        name, _, value = part.partition("=")
        if name in found:
            raise UsageError(f"{name} is given twice.")
        try:
            found |= {name: _number(value)} if part else {}
        except ValueError:
            raise UsageError(f"Write the {noun} as {example}; {part[:40]!r} is not like that.") from None
    return found


def _sizes(text: str) -> dict[str, float]:
    sizes = _assignments(text, "shape", "M=4, N=10")
    for name, size in sizes.items():
        if type(size) is not int or size < 1:
            raise UsageError(f"{name[:40]} must be a whole number, from 1.")
    return sizes


def _places(text: str, what: str) -> list[int]:
    parts = text.strip().strip("()[]").replace(",", " ").split()
    if not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise UsageError(f"Write the {what}.")
    return list(map(int, parts))


def _ordinal(text: str, noun: str) -> int | None:
    if not (text := text.strip()):
        return None
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise UsageError(f"The {noun} must be a whole number, from 1.")
    return int(text) - 1


def _tensors(text: str) -> dict[str, OwnTensor]:
    """Python's parser reads it, and nothing is run."""
    found = {}
    try:
        for statement in ast.parse("\n".join(line.strip() for line in text.splitlines())).body:
            match statement:
                case ast.Assign([ast.Name() | ast.Subscript(ast.Name(), ast.Constant()) as target], value):
                    name, (shape, values) = ast.unparse(target), _nested(value)
                case _:
                    raise ValueError
            if name in found:
                raise UsageError(f"{name} is given twice.")
            if len(values) > MAX_OWN_ELEMENTS:
                raise UsageError(f"Tensors of your own may have {MAX_OWN_ELEMENTS:,} elements in all.")
            found[name] = OwnTensor(shape=shape, values=values)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise UsageError(_TENSORS_LIKE) from None
    return found


def _nested(node: ast.expr) -> tuple[list[int], list[float]]:
    match node:
        case ast.List(items) | ast.Tuple(items) if items:
            shapes, parts = zip(*map(_nested, items), strict=True)
            if any(shape != shapes[0] for shape in shapes):
                raise UsageError("The rows of a tensor must all have the same length.")
            return [len(items), *shapes[0]], [value for part in parts for value in part]
        # As torch prints one, or as one is made.
        case ast.Call(ast.Name("tensor" | "float") | ast.Attribute(attr="tensor"), [inner]):
            return _nested(inner)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            shape, values = _nested(operand)
            return shape, [-value if isinstance(sign, ast.USub) else value for value in values]
        case ast.Constant(int(number) | float(number)):
            return [], [float(number)]
        case ast.Constant(str(word)) | ast.Name(word) | ast.Attribute(attr=word):
            return [], [float(_number(word))]
    raise ValueError


def shrunk_shape(report: Report) -> str:
    """The failure's shape as it is typed, if the search has made that smaller than its case's."""
    failure = report.failure
    if not failure or any((case.name, case.shape) == (failure.case, failure.shape) for case in report.cases):
        return ""
    return ",".join(f"{name}={size}" for name, size in failure.shape.items())
