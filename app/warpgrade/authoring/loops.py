"""Which tokens decide how long a kernel's loops run. A mutant that leaves them alone ends if the original does."""

from collections.abc import Iterator
from tokenize import TokenInfo

from warpgrade.authoring.outline import (
    Function,
    Statement,
    Tokens,
    enclosed,
    names_in,
    outermost,
    split_at_commas,
)

_MOST_ROUNDS = 32
_COMPARISONS = ("==", "!=", "<=", ">=")


class Unbounded(Exception):
    """Any change might keep a loop from ending."""

    def __init__(self, reason: str, line: int | None) -> None:
        self.reason, self.line = reason, line


def tokens_that_steer_loops(functions: list[Function]) -> set[TokenInfo]:
    steering: dict[Function, set[TokenInfo]] = {function: set() for function in functions}
    for _ in range(_MOST_ROUNDS):
        count = sum(map(len, steering.values()))
        names = {function: names_in(list(tokens)) for function, tokens in steering.items()}
        anywhere = set[str]().union(*names.values())
        for function in functions:
            for statement in function.body:
                steering[function].update(_steering(statement, function, names, anywhere))
        if count == sum(map(len, steering.values())):
            break
    else:
        raise Unbounded("a loop's length comes from too long a chain of names", None)
    found = set[TokenInfo]().union(*steering.values())
    for token in sorted(found, key=lambda token: token.start):
        if token.string == "while":
            raise Unbounded("it has a while loop", token.start[0])
        if token.string == "load" or token.string.startswith("atomic_"):
            raise Unbounded("a loop's length depends on a value in memory", token.start[0])
    return found


def _steering(
    statement: Statement, function: Function, names: dict[Function, set[str]], anywhere: set[str]
) -> Iterator[TokenInfo]:
    tokens, words = statement.tokens, names_in(statement.tokens)
    is_loop = bool(words & {"for", "while"})
    if is_loop and statement.starts_with("for") and tokens[-1].string == ":":
        yield from tokens
    elif is_loop or _assigned(tokens) & names[function] or ("return" in words and function.name in anywhere):
        yield from tokens
        yield from _conditions_of(statement, function)
    for callee in (callee for callee in names if callee.name in words):
        if wanted := names[callee] & {*callee.parameters}:
            yield from _arguments_for(wanted, callee, tokens)


def _assigned(tokens: Tokens) -> set[str]:
    signs = [place for place in outermost(tokens) if tokens[place].string.endswith("=")]
    signs = [place for place in signs if tokens[place].string not in _COMPARISONS]
    return names_in(tokens[: signs[-1]]) if signs else set()


def _conditions_of(statement: Statement, function: Function) -> Iterator[TokenInfo]:
    header = statement.under
    while header:
        if header.starts_with("if"):
            yield from header.tokens
        elif header.starts_with("elif", "else"):
            for other in function.body:
                if other.under is header.under and other.starts_with("if", "elif"):
                    yield from other.tokens
        header = header.under


def _arguments_for(parameters: set[str], callee: Function, tokens: Tokens) -> Iterator[TokenInfo]:
    for place in (place for place, token in enumerate(tokens) if token.string == callee.name):
        rest = tokens[place + 1 :]
        if rest and rest[0].string == "[":  # a launch, whose grid may change: no program sees an empty one
            rest = rest[len(enclosed(rest, 0)) + 2 :]
        if not rest or rest[0].string != "(":  # it goes on under another name
            yield from tokens
            continue
        is_after_a_star = False
        for position, argument in enumerate(split_at_commas(enclosed(rest, 0))):
            is_after_a_star |= argument[0].string in ("*", "**")
            is_keyword = len(argument) > 1 and argument[1].string == "="
            names = [argument[0].string] if is_keyword else callee.parameters[position : position + 1]
            if is_after_a_star or parameters & {*names}:
                yield from argument
