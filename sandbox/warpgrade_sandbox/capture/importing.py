"""Imports the student's files, afresh each time."""

import __future__

import ast
import contextlib
import functools
import importlib
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType, ModuleType

from warpgrade_sandbox.capture.errors import describe_syntax_error
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.modules import SUBMISSION_FILE, Importer, name_in_package, new_module, remember_lines
from warpgrade_sandbox.protocol.sources import Sources, module_name


class StudentsFiles:
    """Each is compiled under one name, at its own run of lines, so all that reads a line needs no more."""

    def __init__(self, sources: Sources, is_excused: Callable[[BaseException], bool]) -> None:
        self._sources, self._is_excused = sources, is_excused
        self._lines_before = sources.lines_before
        self._compiled: dict[str, CodeType] = {}
        bodies = {path: functools.partial(self._execute, path) for path in sources.files if path}
        self._importer = Importer(sources.helpers, bodies, sources.entry)
        remember_lines(sources.text, SUBMISSION_FILE)
        sys.argv = [sources.entry or SUBMISSION_FILE]
        for path, text in sources.files.items():
            with contextlib.suppress(OSError):  # a file and a folder may have one name
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path or SUBMISSION_FILE).write_text(text)

    def import_entry(self, kernels: Iterable[str]) -> ModuleType:
        """Its names gain those of these kernels that other files define."""
        self._importer.install()
        module, entry = new_module(SUBMISSION_FILE), self._sources.entry
        if not entry:
            self._execute(entry, module)
        else:
            if any(module_name(path).partition(".")[0] == module.__name__ for path in self._sources.files):
                del sys.modules[module.__name__]
            module = importlib.import_module(name_in_package(entry))
        for kernel in kernels:
            home = None if kernel in vars(module) else self._home_of(kernel)
            if home and kernel in (names := vars(importlib.import_module(home))):
                vars(module)[kernel] = names[kernel]
        return module

    def _home_of(self, kernel: str) -> str | None:
        """A module that has been imported, if one will do."""
        defines = re.compile(rf"^(def +{kernel}\b|{kernel} *=)", re.MULTILINE).search
        sources = self._sources
        homes = [name_in_package(path) for path, text in sources.files.items() if path and defines(text)]
        helpers = (module_name(path) for path, text in sources.helpers.items() if defines(text))
        homes += (name for name in helpers if name in sys.modules or name.rpartition(".")[2] in sources.text)
        return max(homes, key=sys.modules.__contains__, default=None)

    def _at_its_lines(self, path: str) -> str:
        return "\n" * self._lines_before[path] + self._sources.files[path]

    def _code(self, path: str) -> CodeType:
        if path not in self._compiled:
            try:
                if self._lines_before[path]:  # Python's message may name another line of the file
                    compile(self._sources.files[path], SUBMISSION_FILE, "exec", dont_inherit=True)
                self._compiled[path] = compile(
                    self._at_its_lines(path), SUBMISSION_FILE, "exec", dont_inherit=True
                )
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                found = describe_syntax_error(error)
                line = found.line and found.line + self._lines_before[path]
                raise Fault(found.code, found.message, line) from None
        return self._compiled[path]

    def _execute(self, path: str, module: ModuleType) -> None:
        """After an error that is excused, goes on with the next statement: a demo must not hide what follows it."""
        code = self._code(path)
        try:
            return exec(code, vars(module))
        except BaseException as error:
            if not self._is_excused(error):
                raise
            frames = traceback.walk_tb(error.__traceback__)
            line = next(line for frame, line in frames if frame.f_code is code)
        flags = code.co_flags & __future__.annotations.compiler_flag
        for statement in ast.parse(self._at_its_lines(path)).body:
            if statement.lineno > line:
                try:
                    exec(
                        compile(ast.Module([statement], []), SUBMISSION_FILE, "exec", flags, True),
                        vars(module),
                    )
                except BaseException as error:
                    if not self._is_excused(error):
                        raise
        return None
