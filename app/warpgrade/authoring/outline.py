"""A Python file's functions and statements, from its tokens alone."""

import io
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from tokenize import TokenInfo

Tokens = list[TokenInfo]

_IGNORED = (tokenize.COMMENT, tokenize.NL, tokenize.ENDMARKER)
_DEPTH_CHANGE = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(eq=False)
class Statement:
    tokens: Tokens
    under: "Statement | None"  # the `if`, `for` or `def` whose block holds it

    def starts_with(self, *words: str) -> bool:
        return self.tokens[0].string in words


@dataclass(eq=False)
class Function:
    name: str
    parameters: list[str]
    is_kernel: bool
    body: list[Statement] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        return {name for statement in self.body for name in names_in(statement.tokens)}


def names_in(tokens: Tokens) -> set[str]:
    return {token.string for token in tokens if token.type == tokenize.NAME}


def outermost(tokens: Tokens) -> Iterator[int]:
    """The places of the tokens that no bracket encloses, and of the outer brackets."""
    depth = 0
    for place, token in enumerate(tokens):
        before, depth = depth, depth + _DEPTH_CHANGE.get(token.string, 0)
        if min(before, depth) <= 0:
            yield place


def enclosed(tokens: Tokens, opening: int) -> Tokens:
    """What lies between this bracket and its partner."""
    rest = tokens[opening:]
    return rest[1 : next((place for place in outermost(rest) if place), len(rest))]


def split_at_commas(tokens: Tokens) -> list[Tokens]:
    commas = [place for place in outermost(tokens) if tokens[place].string == ","]
    parts = (
        tokens[after + 1 : end] for after, end in zip([-1, *commas], [*commas, len(tokens)], strict=True)
    )
    return [part for part in parts if part]


def _statements(source: str) -> Iterator[Statement]:
    blocks: list[Statement | None] = [None]
    last, tokens = None, Tokens()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.INDENT:
            blocks.append(last)
        elif token.type == tokenize.DEDENT:
            blocks.pop()
        elif token.type == tokenize.NEWLINE:
            if tokens:
                yield (last := Statement(tokens, blocks[-1]))
            tokens = []
        elif token.type not in _IGNORED:
            tokens.append(token)


def functions_of(source: str) -> dict[str, Function]:
    """Those at the top level, of a file that Python has accepted. A class counts as one."""
    functions, function, is_kernel = {}, None, False
    for statement in _statements(source):
        tokens = statement.tokens
        if statement.under:
            if function:
                function.body.append(statement)
        elif statement.starts_with("@"):
            is_kernel |= "jit" in names_in(tokens)
        elif statement.starts_with("def"):
            parameters = [part[0].string for part in split_at_commas(enclosed(tokens, 2))]
            function = functions[tokens[1].string] = Function(tokens[1].string, parameters, is_kernel)
            # A body may follow the colon.
            colon = next((place for place in outermost(tokens) if tokens[place].string == ":"), len(tokens))
            function.body += [Statement(rest, statement)] if (rest := tokens[colon + 1 :]) else []
            is_kernel = False
        elif statement.starts_with("class"):
            function = functions[tokens[1].string] = Function(tokens[1].string, [], is_kernel := False)
        else:
            function, is_kernel = None, False
    return functions


def reached_from(names: Iterable[str], functions: dict[str, Function]) -> list[Function]:
    reached = [name for name in names if name in functions]
    for caller in reached:
        reached += sorted(functions[caller].names & functions.keys() - {*reached})
    return [function for function in functions.values() if function.name in reached]
