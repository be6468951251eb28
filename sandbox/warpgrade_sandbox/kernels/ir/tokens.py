"""Reads the leaves of MLIR's generic form: tokens, types, attributes and locations."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.kernels.ir.model import (
    ELEMENT_BYTES,
    Flags,
    FunctionType,
    IntArray,
    Numbers,
    Symbol,
    Tile,
    Type,
)

T = TypeVar("T")

MAX_LANES = 1 << 20  # Triton's own limit on a tensor

_NUMBER = r"-?(?:0x[0-9A-Fa-f]{1,16}|\d{1,40}(?:\.\d{0,60}(?:[eE][-+]?\d{1,4})?)?)"
_CONSTANT = ', "constant"'  # how Triton 3.9 marks a `tl.const` pointer. Its front end has refused any store
_POINTER = rf"(?:!tt\.ptr<){{1,4}}\w{{1,20}}(?:{_CONSTANT})?>{{1,5}}"
_TOKEN = re.compile(
    r'//[^\n]*|"(?:[^"\\\n]|\\.)*+"?'
    rf"|{_POINTER}|tensor<[\dx]{{0,80}}(?:{_POINTER}|[a-z]\w{{0,20}}>)"
    r"|!tt\.tensordesc<(?:tensor<\w{1,80}>|\w{1,80})>"
    rf"|->|{_NUMBER}|%[\w$.-]+(?:#\d{{1,6}})?|[#^@!]?[\w$.]+|\S",
    re.ASCII,
)
_IS_NUMBER = re.compile(_NUMBER, re.ASCII).fullmatch
_TYPE = re.compile(r"(tensor<((?:\d{1,8}x){1,20}))?(!tt\.ptr<)?([a-z]\w*)(?(3)>)(?(1)>)", re.ASCII)
_POINTER_TO_POINTER = re.compile(r"!tt\.ptr<!tt\.ptr<\w+>>", re.ASCII)
_DESCRIPTOR = re.compile(
    r"!tt\.tensordesc<(tensor<)?((?:\d{1,8}x){1,5})([su](?=i))?([a-z]\w*)(?(1)>)>", re.ASCII
)
_ESCAPE = re.compile(rb'\\([0-9A-Fa-f]{2}|["\\nt])')
_WORD = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class Location:
    """A file and line, a name, or the places that may hold them, innermost first."""

    text: str = ""
    line: int | None = None
    inner: tuple["Location | str", ...] = ()  # a string is an alias, defined elsewhere in the file
    column: int = 0
    is_a_caller: bool = False  # of the place that was asked about


@lru_cache(maxsize=1024)
def _read_type(token: str) -> Type:
    token = token.replace(_CONSTANT, "")
    if match := _DESCRIPTOR.fullmatch(token):
        block = _read_type(f"tensor<{match[2]}{match[4]}>")
        return Type(block.element, (), True, Tile(block.shape, match[3] or "", bool(match[1])))
    while _POINTER_TO_POINTER.search(token):  # see `addresses.py`
        token = _POINTER_TO_POINTER.sub("!tt.ptr<i64>", token)
    match = _TYPE.fullmatch(token)
    if token.startswith("!") and not match:
        raise Fault("forbidden-operation", f"The kernel uses the type {token[:60]}, which is not allowed.")
    if not match:
        raise malformed(f"{token[:40]!r} is not a type")
    if match[4] not in ELEMENT_BYTES:
        raise Fault("forbidden-operation", f"The kernel uses the type {match[4][:60]}, which is not allowed.")
    type_ = Type(match[4], tuple(int(size) for size in (match[2] or "").split("x")[:-1]), bool(match[3]))
    if not 1 <= type_.lanes <= MAX_LANES:
        raise malformed(f"a tensor has {type_.lanes} elements")
    return type_


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)


class Tokens:
    def __init__(self, text: str) -> None:
        self._rest = [token for token in reversed(_TOKEN.findall(text)) if not token.startswith("//")]

    def peek(self) -> str:
        return self._rest[-1] if self._rest else ""

    def take(self) -> str:
        if not self._rest:
            raise malformed("the IR ends early")
        token: str = self._rest.pop()
        return token

    def skip(self, token: str) -> bool:
        found = self.peek() == token
        if found:
            self._rest.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.skip(token):
            raise malformed(f"the IR has {self.peek()[:40]!r} where {token!r} belongs")

    def sequence(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        self.expect(opening)
        items: list[T] = []
        while not self.skip(closing):
            if items:
                self.expect(",")
            items.append(item())
        return items

    def word(self) -> str:
        token = self.take()
        if not _WORD.fullmatch(token):
            raise malformed(f"{token[:40]!r} is not a name")
        return token

    def integer(self) -> int:
        token = self.take()
        if not (token.isascii() and token.removeprefix("-").isdigit()):
            raise malformed(f"{token[:40]!r} is not an integer")
        return int(token)

    def string(self) -> str:
        token = self.take()
        if len(token) < 2 or token[0] != '"' or token[-1] != '"':
            raise malformed(f"{token[:40]!r} is not a string")
        return _ESCAPE.sub(_unescape, token[1:-1].encode(errors="replace")).decode(errors="replace")

    def type(self) -> Type:
        return _read_type(self.take())

    def function_type(self) -> FunctionType:
        arguments = self.sequence("(", self.type, ")")
        self.expect("->")
        results = self.sequence("(", self.type, ")") if self.peek() == "(" else [self.type()]
        return FunctionType(tuple(arguments), tuple(results))

    def dictionary(self) -> dict[str, Any]:
        return dict(self.sequence("{", self._entry, "}"))

    def _entry(self) -> tuple[str, Any]:
        return self.word(), self.attribute() if self.skip("=") else None

    def attribute(self) -> Any:
        token = self.peek()
        if token.startswith('"'):
            return self.string()
        if token == "(":
            return self.function_type()
        if token == "{":
            return self.dictionary()
        if token == "[":
            return self.sequence("[", self.attribute, "]")
        self.take()
        if token in ("true", "false"):
            return token == "true"
        if token.startswith("@"):
            return Symbol(token[1:] or self.string())
        if token.startswith("#"):
            return self._flags(token)
        if token == "array":
            return self._array()
        if token == "dense":
            self.expect("<")
            literals = tuple(self._literals())
            self.expect(">")
        elif _IS_NUMBER(token):
            literals = (token,)
        else:
            raise malformed(f"{token[:40]!r} is not an attribute")
        self.expect(":")
        return Numbers(literals, self.type())

    def _flags(self, name: str) -> Flags:
        words = []
        if self.skip("<"):
            while not self.skip(">"):
                words.append(self.take())
        return Flags(name, tuple("".join(words).split(",")) if words else ())

    def _array(self) -> IntArray:
        self.expect("<")
        self.expect("i32")
        return IntArray(() if self.skip(">") else tuple(self.sequence(":", self.integer, ">")))

    def _literals(self) -> list[str]:
        if self.peek() == "[":
            return [literal for part in self.sequence("[", self._literals, "]") for literal in part]
        token = self.take()
        if not (token in ("true", "false") or _IS_NUMBER(token)):
            raise malformed(f"{token[:40]!r} is not a number")
        return [token]

    def location(self) -> Location | str:
        if not self.skip("loc"):
            return Location()
        self.expect("(")
        place = self._place()
        self.expect(")")
        return place

    def _place(self) -> Location | str:
        if self.peek().startswith("#"):
            return self.take()
        if self.skip("unknown"):
            return Location()
        if self.skip("fused"):
            return Location(inner=tuple(self.sequence("[", self._place, "]")))
        if self.skip("callsite"):
            self.expect("(")
            callee = self._place()
            self.expect("at")
            caller = self._place()
            self.expect(")")
            return Location(inner=(callee, caller))
        text = self.string()
        if self.skip(":"):
            line = self.integer()
            self.expect(":")
            return Location(text, line, column=self.integer())
        return Location(text, inner=tuple(self.sequence("(", self._place, ")")) if self.peek() == "(" else ())
