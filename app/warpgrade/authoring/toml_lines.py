"""The line of each key in a TOML file, which neither tomllib nor tomlkit tells."""

import re
import tomllib
from collections.abc import Iterator, Sequence

Key = tuple[str | int, ...]

_TOKEN = re.compile(
    r"""\#.*
    | \"\"\"(?:\\[\s\S]|[^\\])*?\"{3,5} | '''[\s\S]*?'{3,5} | "(?:\\.|[^"\\])*" | '[^']*'
    | [\w+:-]+ | \S | \n""",
    re.VERBOSE,
)


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for token in _TOKEN.findall(text):
        if not token.startswith("#"):
            yield token, line
        line += token.count("\n")


class KeyLines:
    """Of a text that `load_toml` has accepted."""

    def __init__(self, text: str) -> None:
        self._lines: dict[Key, int] = {}
        self._last_index: dict[Key, int] = {}  # of each array of tables
        self._waiting = [*_tokens(text + "\n")][::-1]
        table: Key = ()
        while self._waiting:
            if self._takes("["):
                table = self._header()
            elif not self._takes("\n"):
                self._pair(table)

    def known_part(self, key: Sequence[str | int]) -> Key:
        return next((part for end in range(len(key), 0, -1) if (part := tuple(key[:end])) in self._lines), ())

    def line(self, key: Sequence[str | int]) -> int | None:
        """The key's, or else that of the nearest table around it."""
        return self._lines.get(self.known_part(key))

    def _takes(self, token: str) -> bool:
        if found := self._waiting[-1][0] == token:
            self._waiting.pop()
        return found

    def _key(self, key: Key) -> Key:
        while True:
            name, line = self._waiting.pop()
            key = (*key, tomllib.loads(f"name = {name}")["name"] if name[0] in "\"'" else name)
            self._lines.setdefault(key, line)
            if not self._takes("."):
                return key
            if key in self._last_index:
                key = (*key, self._last_index[key])

    def _header(self) -> Key:
        line, is_array = self._waiting[-1][1], self._takes("[")
        key = self._key(())
        while self._takes("]"):
            pass
        if is_array:
            self._last_index[key] = self._last_index.get(key, -1) + 1
            key = (*key, self._last_index[key])
        self._lines[key] = line
        return key

    def _pair(self, table: Key) -> None:
        key = self._key(table)
        self._takes("=")
        self._value(key)

    def _value(self, key: Key) -> None:
        self._lines.setdefault(key, self._waiting[-1][1])
        if self._takes("{"):
            while self._goes_on_before("}"):
                self._pair(key)
        elif self._takes("["):
            index = 0
            while self._goes_on_before("]"):
                self._value((*key, index))
                index += 1
        else:
            while self._waiting[-1][0] not in (",", "]", "}", "\n"):
                self._waiting.pop()

    def _goes_on_before(self, closing: str) -> bool:
        while self._takes(",") or self._takes("\n"):
            pass
        return not self._takes(closing)
