"""Follows what a launch is given back to the line that decided it. The source is only parsed."""

import ast
import difflib
import re
from collections.abc import Iterator

from warpgrade_sandbox.protocol.search import Repair

_Function = ast.FunctionDef | ast.Module
_NOISE = re.compile(r"_?ptrs?$|^p_|^ctx\.|^self\.")
_MOST_HOPS = 8
_AS_NAMED = 0.6  # added to a repair's cost where the launch passes what the parameter's name asks for


def traced(repairs: list[Repair], source: str) -> list[Repair]:
    """Each on the line to blame, the likeliest first."""
    tree = _parsed(source)
    return sorted(
        (_Host(tree, repair).traced() for repair in repairs), key=lambda repair: round(repair.cost, 2)
    )


def call_without(source: str, function: str, name: str) -> int | None:
    """The line of the function's last call, if it has this parameter and never reads it."""
    for node in _parsed(source).body:
        if isinstance(node, ast.FunctionDef) and node.name == function:
            inside = [one for statement in node.body for one in ast.walk(statement)]
            read = {one.id for one in inside if isinstance(one, ast.Name)}
            calls = [one for one in inside if isinstance(one, ast.Call)]
            launches = [one for one in calls if isinstance(one.func, ast.Subscript)]
            if name in _all_parameters(node) and calls and not read & {name, "locals"}:
                return max(call.lineno for call in launches or calls)
    return None


def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def _likeness(parameter: str, argument: ast.expr | None) -> float:
    if not isinstance(argument, ast.Name | ast.Attribute):
        return 0.0
    name = argument.id if isinstance(argument, ast.Name) else argument.attr
    one, other = (_NOISE.sub("", word.lower()) for word in (parameter, name))
    return difflib.SequenceMatcher(None, one, other).ratio()


def _is_alike(parameter: str, argument: ast.expr | None) -> bool:
    return _likeness(parameter, argument) > 0.7


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [one.arg for one in (*function.args.posonlyargs, *function.args.args)]


def _all_parameters(function: ast.FunctionDef) -> list[str]:
    return [*_parameters(function), *(one.arg for one in function.args.kwonlyargs)]


def _given(call: ast.Call, names: list[str], name: str) -> ast.expr | None:
    """Where arguments are unpacked, the first such that it may come from."""
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    positional = [one for one in names if one not in {keyword.arg for keyword in call.keywords}]
    if name not in positional:
        return None
    at, arguments = positional.index(name), call.args
    stars = [place for place, one in enumerate(arguments) if isinstance(one, ast.Starred)]
    if not stars or at < stars[0]:
        return arguments[at] if at < len(arguments) else None
    from_the_end = len(arguments) - (len(positional) - at)
    return arguments[from_the_end] if from_the_end > stars[-1] else arguments[stars[0]]


def _bindings(function: _Function, text: str) -> Iterator[tuple[ast.stmt, ast.expr]]:
    """Each assignment to this name or attribute, with the part of its right side that goes there."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            for target in node.targets:
                targets = target.elts if isinstance(target, ast.Tuple) else [target]
                is_paired = isinstance(node.value, ast.Tuple) and isinstance(target, ast.Tuple)
                for at, one in enumerate(targets):
                    if isinstance(one, ast.Name | ast.Attribute) and ast.unparse(one) == text:
                        yield node, node.value.elts[at] if is_paired and node.value.elts[at:] else node.value  # type: ignore[attr-defined]
        elif (
            isinstance(node, ast.FunctionDef) and node.name == text and isinstance(node.body[-1], ast.Return)
        ):
            yield node, node.body[-1].value or ast.Constant(None, lineno=node.lineno)


def _only_reads_a_shape(value: ast.expr) -> bool:
    return bool(re.fullmatch(r"[\w.]+\.(shape|size\(\))", ast.unparse(value)))


class _Host:
    def __init__(self, tree: ast.Module, repair: Repair) -> None:
        self._tree, self._repair = tree, repair
        self._functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        self._kernel = next((one for one in reversed(self._functions) if one.name == repair.kernel), None)
        calls = (
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)
        )
        self._launch = next(
            (one for one in calls if one.lineno <= repair.line <= (one.end_lineno or 0)), None
        )

    def _function_at(self, line: int) -> _Function:
        around = [one for one in self._functions if one.lineno <= line <= (one.end_lineno or 0)]
        return max(around, key=lambda one: one.lineno) if around else self._tree

    def _argument(self, parameter: str) -> ast.expr | None:
        return (
            _given(self._launch, _parameters(self._kernel), parameter)
            if self._launch and self._kernel
            else None
        )

    def _at(self, line: int | None, **changes: object) -> Repair:
        return self._repair.model_copy(update={"line": line or self._repair.line, **changes})

    def traced(self) -> Repair:
        repair = self._repair
        if repair.change == "results":
            returns = [
                node.lineno
                for node in ast.walk(self._function_at(repair.line))
                if isinstance(node, ast.Return)
            ]
            return self._at(max(returns, default=None))
        if not self._launch:
            return repair
        arguments = list(map(self._argument, repair.parameters))
        match repair.change:
            case "grid":
                assert isinstance(self._launch.func, ast.Subscript)
                return self._at(self._of_the_grid(self._launch.func.slice))
            case "block":
                return self._at(self._of_the_block())
            case "fill":
                return self._at(self._origin(arguments[0]))
            case "swap":
                return self._of_a_swap(*arguments)
            case "number" | "tensor":
                return self._of_an_argument(repair.parameters[0], arguments[0])
        return repair

    def _of_a_swap(self, first: ast.expr | None, second: ast.expr | None) -> Repair:
        one, other = self._repair.parameters
        as_named = (
            _likeness(one, first)
            + _likeness(other, second)
            - _likeness(one, second)
            - _likeness(other, first)
        )
        texts = [ast.unparse(given) if given else "" for given in (first, second)]
        strides = [re.fullmatch(r"\*?([\w.]+)\.stride\((\d?)\)", text) for text in texts]
        in_order = (
            strides[0] and strides[1] and strides[0][1] == strides[1][1] and strides[0][2] <= strides[1][2]
        )
        if (as_named > 0.5 or in_order) and self._repair.uses:
            if saved := self._saved(first):
                return self._at(saved)
            return self._at(
                self._repair.uses[0],
                change="operands",
                cost=self._repair.cost + _AS_NAMED * (len(self._repair.uses) > 1),
            )
        return self._at(first.lineno if first else None)

    def _of_an_argument(self, parameter: str, given: ast.expr | None) -> Repair:
        if given is None:  # the kernel's own default was taken
            return self._repair
        if self._repair.change == "tensor":
            origin = self._saved(given)
        else:
            origin = self._origin(given) if _is_alike(parameter, given) or self._is_used_once(given) else None
        if origin or not _is_alike(parameter, given):
            return self._at(origin or given.lineno)
        uses = self._repair.uses
        cost = self._repair.cost + _AS_NAMED
        return (
            self._at(uses[0], change="operand", cost=cost)
            if len(uses) == 1
            else self._at(given.lineno, cost=cost)
        )

    def _saved(self, given: ast.expr | None) -> int | None:
        """The line that saves it, if the backward has it from the forward."""
        binding = self._binding(given) if given else None
        if binding and "saved_tensors" in ast.unparse(binding):
            calls = (node for node in ast.walk(self._tree) if isinstance(node, ast.Attribute))
            return next((node.lineno for node in calls if node.attr == "save_for_backward"), None)
        return None

    def _is_used_once(self, given: ast.expr) -> bool:
        names = (node for node in ast.walk(self._function_at(given.lineno)) if isinstance(node, ast.Name))
        return (
            isinstance(given, ast.Name)
            and sum(one.id == given.id and isinstance(one.ctx, ast.Load) for one in names) == 1
        )

    def _of_the_grid(self, grid: ast.expr) -> int:
        grid = self._binding(grid) or grid
        parts = grid.elts if isinstance(grid, ast.Tuple) else []
        origins = [self._origin(part) for part in parts if self._is_used_once(part)]
        return origins[0] if len(parts) == 1 and origins and origins[0] else grid.lineno

    def _of_the_block(self) -> int | None:
        ranges = (node for node in ast.walk(self._kernel or self._tree) if isinstance(node, ast.Call))
        here = (
            one for one in ranges if one.lineno == self._repair.uses[0] and "arange" in ast.unparse(one.func)
        )
        sizes = [
            node.id
            for one in here
            for node in ast.walk(one)
            if isinstance(node, ast.Name) and node.id != "tl"
        ]
        for given in filter(None, map(self._argument, sizes)):
            return self._origin(given) or given.lineno
        for name in sizes:  # the autotuner's, or a global
            keys = (
                node for node in ast.walk(self._tree) if isinstance(node, ast.Constant) and node.value == name
            )
            lines = [
                *(key.lineno for key in keys),
                *(value.lineno for _, value in _bindings(self._tree, name)),
            ]
            return next(iter(lines), self._repair.uses[0])
        return self._repair.uses[0]

    def _binding(self, given: ast.expr) -> ast.expr | None:
        """What a name or an attribute was last set to."""
        if not isinstance(given, ast.Name | ast.Attribute):
            return None
        text, function = ast.unparse(given), self._function_at(given.lineno)
        found = [pair for pair in _bindings(function, text) if pair[0].lineno < given.lineno]
        if not found and isinstance(function, ast.FunctionDef) and text in _all_parameters(function):
            return self._passed(function, text)
        if not found:
            scope = (
                self._tree
                if isinstance(given, ast.Attribute)
                else ast.Module([node for node in self._tree.body if isinstance(node, ast.Assign)], [])
            )
            found = list(_bindings(scope, text))
        return max(found, key=lambda pair: pair[0].lineno)[1] if found else None

    def _passed(self, function: ast.FunctionDef, name: str) -> ast.expr | None:
        """What the file's own call gives a parameter. A call that leaves it to its default stands for that."""
        names, is_forward = _parameters(function), function.name == "forward"
        for call in (node for node in ast.walk(self._tree) if isinstance(node, ast.Call)):
            called = call.func.id if isinstance(call.func, ast.Name) else getattr(call.func, "attr", None)
            if called == ("apply" if is_forward else function.name):
                return _given(call, names[names[:1] in (["self"], ["ctx"]) :], name) or call
        defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
        return defaults.get(name)

    def _origin(self, given: ast.expr | None) -> int | None:
        """The line that works out a name's value. None if it is handed on as the grader gave it."""
        for _ in range(_MOST_HOPS):
            if not (given := self._binding(given) if given else None) or _only_reads_a_shape(given):
                return None
            if not isinstance(given, ast.Name | ast.Attribute):
                return given.lineno
        return None
