"""Imports the student's file."""

import __future__

import ast
import sys
import traceback
from collections.abc import Callable
from types import CodeType, ModuleType

from warpgrade_sandbox.modules import SUBMISSION_FILE, execute_module


def import_file(code: CodeType, source: str, is_excused: Callable[[BaseException], bool]) -> ModuleType:
    """After an error that is excused, goes on with the next statement: a demo must not hide what follows it."""
    try:
        return execute_module(code)
    except BaseException as error:
        if not is_excused(error):
            raise
        frames = traceback.walk_tb(error.__traceback__)
        line = next(line for frame, line in frames if frame.f_code is code)
    module = sys.modules[SUBMISSION_FILE.removesuffix(".py")]
    flags = code.co_flags & __future__.annotations.compiler_flag
    for statement in ast.parse(source).body:
        if statement.lineno > line:
            try:
                exec(compile(ast.Module([statement], []), SUBMISSION_FILE, "exec", flags, True), vars(module))
            except BaseException as error:
                if not is_excused(error):
                    raise
    return module
