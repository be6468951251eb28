"""Turns a task's file into a function of the whole numbers that it sets."""

import ast
import copy
import keyword
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

TASK_FILE = "task.py"
_NAMES = ("Model", "get_inputs", "get_init_inputs")
_ARITHMETIC = (ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Pow, ast.LShift)
# These mean something else in problem.py, or in a case's `init`.
_TAKEN = ("draw", "shapes", "dtypes", "tensors", "forward", "torch")

Sizes = Mapping[str, int]


class UnsuitedError(Exception):
    """The task can make no problem, for this reason."""


class Task(NamedTuple):
    model: Callable[..., Any]
    get_inputs: Callable[[], Any]
    get_init_inputs: Callable[[], Any]


class Names:
    """Hands out names that problem.toml takes, each once."""

    def __init__(self) -> None:
        self._taken = {*_TAKEN, *keyword.kwlist}

    def new(self, wish: str) -> str:
        stem = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in wish[:50])
        name = stem = stem if stem.isidentifier() else f"_{stem}"
        number = 1
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        return name


class TaskSource:
    def __init__(self, text: str) -> None:
        self._tree = ast.parse(text, TASK_FILE)
        self.names = Names()
        self._numbers = {self.names.new(wish): node for wish, node in _numbers_in(self._tree)}
        self.sizes: Sizes = {name: _value_of(node) for name, node in self._numbers.items()}
        imports, function = self._as_function(self.sizes)
        self._namespace: dict[str, Any] = {"__name__": "task"}
        exec(compile(ast.Module([*imports, function], []), TASK_FILE, "exec"), self._namespace)
        defined = {getattr(statement, "name", None) for statement in self._tree.body}
        if missing := [name for name in _NAMES if name not in defined]:
            raise UnsuitedError(f"It does not define {' or '.join(missing)}, as a task does.")

    def at(self, sizes: Sizes) -> Task:
        return Task(*self._namespace["task"](sizes))

    def as_text(self, varied: Collection[str]) -> tuple[str, str]:
        """Its imports, and a function `task` of these sizes."""
        imports, function = self._as_function(varied)
        return "\n".join(map(ast.unparse, imports)), ast.unparse(function)

    def _as_function(self, varied: Collection[str]) -> tuple[list[ast.stmt], ast.stmt]:
        # deepcopy takes whatever its memo holds for a node.
        memo = {id(self._numbers[name]): _lookup(name, self._numbers[name]) for name in varied}
        body = copy.deepcopy(self._tree.body, memo)
        imports: list[ast.stmt] = [one for one in body if isinstance(one, ast.Import | ast.ImportFrom)]
        (function,) = ast.parse(f"def task(_sizes): return {', '.join(_NAMES)}").body
        assert isinstance(function, ast.FunctionDef)
        function.body[:0] = [one for one in body if one not in imports]
        return imports, function


def _lookup(name: str, place: ast.expr) -> ast.expr:
    lookup = ast.parse(f"_sizes[{name!r}]", mode="eval").body
    for node in ast.walk(lookup):
        ast.copy_location(node, place)
    return lookup


def _is_number(node: ast.AST) -> bool:
    return all(
        type(part.value) is int if isinstance(part, ast.Constant) else isinstance(part, _ARITHMETIC)
        for part in ast.walk(node)
    ) and isinstance(node, ast.expr)


def _value_of(node: ast.expr) -> int:
    value: int = eval(compile(ast.Expression(node), TASK_FILE, "eval"))
    return value


def _numbers_in(tree: ast.Module | ast.ClassDef) -> Iterator[tuple[str, ast.expr]]:
    """Those outside the model, each with a name that suits it."""
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef) and not statement.bases:  # one that holds settings
            yield from _numbers_in(statement)
        elif (
            isinstance(statement, ast.Assign | ast.AnnAssign) or getattr(statement, "name", "") in _NAMES[1:]
        ):
            yield from _numbers_under(statement, ast.Name("size"))


def _numbers_under(node: ast.AST, target: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.expr) and _is_number(node):
        if type(value := _value_of(node)) is int and value > 1:
            yield getattr(target, "id", "size"), node
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        if node.value:
            yield from _numbers_under(node.value, getattr(node, "target", None) or node.targets[0])  # type: ignore[union-attr]
    elif isinstance(node, ast.Tuple) and isinstance(target, ast.Tuple):
        for value_part, target_part in zip(node.elts, target.elts, strict=False):
            yield from _numbers_under(value_part, target_part)
    else:
        within = ast.Name("size") if isinstance(node, ast.Call) else target
        for child in ast.iter_child_nodes(node):
            yield from _numbers_under(child, within)
