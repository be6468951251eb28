"""Small slips in the reference, of the kinds that students make."""

import itertools
import keyword
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from warpgrade.authoring.loops import tokens_that_steer_loops
from warpgrade.authoring.outline import (
    Function,
    Tokens,
    enclosed,
    functions_of,
    reached_from,
    split_at_commas,
)

MAX_SOURCE_CHARS = 16_384

_OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "&": "|", "+=": "="}
_BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_FUNCTIONS = {
    "max": "min", "min": "max", "maximum": "minimum", "minimum": "maximum", "sum": "max",
    "exp": "exp2", "exp2": "exp", "log": "log2", "log2": "log", "sqrt": "rsqrt", "rsqrt": "sqrt",
    "sin": "cos", "cos": "sin",
}  # fmt: skip


@dataclass(frozen=True)
class Mutant:
    line: int
    change: str
    source: str


@dataclass(frozen=True)
class _Edit:
    kind: str
    old: Tokens
    new: str
    shown: Tokens  # with enough around it to tell it from its neighbours


def mutants_of(source: str, entries: Iterable[str] = ("solve",)) -> Iterator[Mutant]:
    """Each kind of slip in turn, so that the first few are varied. May raise Unbounded."""
    functions = reached_from(entries, functions_of(source))
    steering = tokens_that_steer_loops(functions)
    kinds: dict[str, list[_Edit]] = {}
    for function in functions:
        for statement in function.body:
            if statement.starts_with("if", "elif", "assert"):
                continue
            for edit in _edits(statement.tokens, function):
                if steering.isdisjoint(edit.old):
                    kinds.setdefault(edit.kind, []).append(edit)
    # The last lines hold the mathematics, and the first only addresses.
    turns = itertools.zip_longest(*(edits[::-1] for edits in kinds.values()))
    return (_apply(edit, source) for turn in turns for edit in turn if edit)


def _edits(tokens: Tokens, function: Function) -> Iterator[_Edit]:
    words = ["", *(token.string for token in tokens), "", ""]
    variables = [name for name in function.parameters if not name.isupper()]  # block sizes are no slip
    for place, token in enumerate(tokens):
        before, word, after, beyond = words[place : place + 4]
        if not function.is_kernel:
            if word == "cdiv" and after == "(":
                yield from _rounded_down(tokens, place)
        elif before == "." and word in _FUNCTIONS and after == "(":
            yield _Edit("function", [token], _FUNCTIONS[word], _dotted_name(tokens, place))
        elif before == "." and word in ("load", "store") and after == "(":
            yield from _masking(enclosed(tokens, place + 1), word)
        elif word in _OPERATORS | _BOUNDS and _ends_a_value(tokens[place - 1]) and place:
            shown = _with_operands(tokens, place)
            if word in _OPERATORS:
                yield _Edit(word, [token], _OPERATORS[word], shown)
            elif tokens[place + 1].type == tokenize.NAME:  # against a constant, a tie rarely matters
                yield _Edit("bound", [token], _BOUNDS[word], shown)
            if word in ("*", "+") and after in variables and beyond not in (".", "["):
                yield _Edit("dropped", [token, tokens[place + 1]], "", shown)
        elif word in variables and after == "*" and before not in (".", "/", "//", "%"):
            yield _Edit("dropped", tokens[place : place + 2], "", _with_operands(tokens, place + 1))


def _ends_a_value(token: tokenize.TokenInfo) -> bool:
    is_a_value = token.type in (tokenize.NAME, tokenize.NUMBER) and not keyword.iskeyword(token.string)
    return is_a_value or token.string in (")", "]")


def _dotted_name(tokens: Tokens, place: int) -> Tokens:
    start = place
    while start > 1 and tokens[start - 1].string == ".":
        start -= 2
    return tokens[start : place + 1]


def _with_operands(tokens: Tokens, place: int) -> Tokens:
    left, right = _operand(tokens[:place][::-1], ")]"), _operand(tokens[place + 1 :], "([")
    return [*left[::-1], tokens[place], *right]


def _operand(tokens: Tokens, inward: str) -> Tokens:
    """From beside an operator, in either direction, up to the next."""
    depth = 0
    for place, token in enumerate(tokens):
        if token.string in ("(", ")", "[", "]"):
            depth += 1 if token.string in inward else -1
        elif place and not depth and token.string != "." and not _ends_a_value(token):
            return tokens[:place]
        if depth < 0:
            return tokens[:place]
    return tokens


def _masking(arguments: Tokens, access: str) -> Iterator[_Edit]:
    keywords = {
        part[0].string: part for part in split_at_commas(arguments) if part[1:] and part[1].string == "="
    }
    mask, other = keywords.get("mask"), keywords.get("other")
    if mask and other and arguments.index(other[0]) == arguments.index(mask[-1]) + 2:
        both = arguments[arguments.index(mask[0]) : arguments.index(other[-1]) + 1]
        yield _Edit(f"{access} mask", both, "mask=None", both)
    elif mask and not other:
        yield _Edit(f"{access} mask", mask[2:], "None", mask)
    if other and "".join(token.string for token in other[2:]).strip("0."):
        yield _Edit("padding", other[2:], "0", other)


def _rounded_down(tokens: Tokens, place: int) -> Iterator[_Edit]:
    arguments = enclosed(tokens, place + 1)
    if len(parts := split_at_commas(arguments)) == 2:
        call = [*_dotted_name(tokens, place), *tokens[place + 1 : place + len(arguments) + 3]]
        size, block = (_text(part) if len(part) == 1 else f"({_text(part)})" for part in parts)
        yield _Edit("grid", call, f"max(1, {size} // {block})", call)


def _text(tokens: Tokens) -> str:
    gaps = (before.end != after.start for before, after in itertools.pairwise(tokens))
    return tokens[0].string + "".join(
        " " * gap + token.string for gap, token in zip(gaps, tokens[1:], strict=True)
    )


def _apply(edit: _Edit, source: str) -> Mutant:
    starts = [0, *itertools.accumulate(len(line) + 1 for line in source.split("\n"))]

    def span(tokens: Tokens) -> list[int]:
        return [starts[line - 1] + column for line, column in (tokens[0].start, tokens[-1].end)]

    (start, end), (left, right) = span(edit.old), span(edit.shown)
    texts = source[left:right], source[left:start] + edit.new + source[end:right]
    change = " → ".join(" ".join(text.split())[:100] for text in texts)
    return Mutant(edit.old[0].start[0], change, source[:start] + edit.new + source[end:])
