"""Sizes as problem.toml writes them: a number, or arithmetic on the dimensions, such as "cdiv(H - 2, 16)"."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated

from pydantic import AfterValidator, PositiveInt

_MAX_CHARS = 200
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[tuple[str, int], Callable[..., int]] = {
    ("cdiv", 2): lambda size, block: -(-size // block),
    ("min", 2): min,
    ("max", 2): max,
    ("next_power_of_2", 1): lambda size: 1 << max(0, size - 1).bit_length(),
}
_OPERAND = re.compile(r"\b\w+\b(?! *\()")
_GRAMMAR = "whole numbers, dimensions, + - * // %, brackets, cdiv, min, max and next_power_of_2"


class _Malformed(Exception):
    pass


def names_in(size: int | str) -> list[str]:
    return [word for word in _OPERAND.findall(str(size)) if not word.isdecimal()]


def _tree(size: str, value_of: Callable[[str], int]) -> ast.expr:
    """The names go first, so that a dimension may be called what Python keeps for itself."""
    numbers = _OPERAND.sub(lambda word: str(int(word[0]) if word[0].isdecimal() else value_of(word[0])), size)
    return ast.parse(numbers.strip(), mode="eval").body


def _parts(node: ast.expr) -> tuple[Callable[..., int], list[ast.expr]]:
    match node:
        case ast.Constant(value=int(number)):
            return lambda: number, []
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.Call(ast.Name(name), arguments, []) if (name, len(arguments)) in _FUNCTIONS:
            return _FUNCTIONS[name, len(arguments)], arguments
    raise _Malformed


def _value(node: ast.expr) -> int:
    function, operands = _parts(node)
    return function(*map(_value, operands))


def _check_grammar(size: int | str) -> int | str:
    if len(text := str(size)) > _MAX_CHARS:
        raise ValueError(f"may have at most {_MAX_CHARS} characters")
    try:
        if not re.fullmatch(r"[\w +\-*/%(),]+", text) or re.search(r"\b\d\w* *\(|\) *\(", text):
            raise _Malformed
        nodes = [_tree(text, lambda name: 1)]
        while nodes:
            nodes += _parts(nodes.pop())[1]
    except (SyntaxError, _Malformed):
        raise ValueError(f"{text!r} is no size, which is made of {_GRAMMAR}") from None
    return size


Size = Annotated[PositiveInt | str, AfterValidator(_check_grammar)]


def evaluate(size: int | str, dimensions: Mapping[str, int]) -> int:
    """A division by zero gives 0, which no size may be."""
    if isinstance(size, int):
        return size
    try:
        return dimensions[size] if size in dimensions else _value(_tree(size, dimensions.__getitem__))
    except ZeroDivisionError:
        return 0


def evaluate_all(sizes: Iterable[int | str], dimensions: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(evaluate(size, dimensions) for size in sizes)
