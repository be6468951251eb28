"""Makes modules out of source text."""

import linecache
import sys
from types import CodeType, ModuleType

SUBMISSION_FILE = "submission.py"


def compile_source(source: str, file_name: str) -> CodeType:
    # Triton reads a kernel's text through linecache. An entry with no time stamp is never dropped,
    # and a stale coding comment cannot garble it.
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[file_name] = (len(source), None, lines, file_name)
    return compile(source, file_name, "exec", dont_inherit=True)


def execute_module(code: CodeType) -> ModuleType:
    module = ModuleType(code.co_filename.removesuffix(".py"))
    module.__file__ = code.co_filename
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module
