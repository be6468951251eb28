"""Gives kernels from any file their lines. The IR's reader keeps only those of a submission."""

import bisect
import linecache
import os
from typing import Any

import triton
from triton.compiler.code_generator import CodeGenerator

from warpgrade_sandbox.modules import SUBMISSION_FILE

TRITONS_FOLDER: str = os.path.dirname(triton.__file__) + os.sep


class KernelFiles:
    """As with a submission's files, each is compiled under one name, at its own run of lines."""

    def __init__(self) -> None:
        self._paths: list[str] = []
        self._lines_before = [0]

    def install(self) -> None:
        initialise = CodeGenerator.__init__

        def __init__(generator: Any, *args: Any, **kwargs: Any) -> None:
            initialise(generator, *args, **kwargs)
            if not generator.file_name.startswith(TRITONS_FOLDER):
                generator.begin_line += self._before(generator.file_name)
                generator.file_name = SUBMISSION_FILE

        CodeGenerator.__init__ = __init__

    def _before(self, path: str) -> int:
        if path not in self._paths:
            self._paths.append(path)
            self._lines_before.append(self._lines_before[-1] + len(linecache.getlines(path)))
        return self._lines_before[self._paths.index(path)]

    def place_of(self, line: int | None) -> tuple[str, int] | None:
        """Its file, and its number there."""
        at = bisect.bisect_left(self._lines_before, line or 0) - 1
        return (self._paths[at], line - self._lines_before[at]) if line and at < len(self._paths) else None
