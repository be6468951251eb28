"""Makes modules out of source text, and lets them import each other."""

import importlib
import importlib.abc
import linecache
import os
import posixpath
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

from warpgrade_sandbox.protocol.sources import (
    HELPERS_FOLDER,
    PACKAGE,
    import_folders,
    is_reserved,
    module_name,
)

SUBMISSION_FILE = "submission.py"  # in code objects, the name of every file of the student's

Body = Callable[[ModuleType], None]


def remember_lines(source: str, file_name: str) -> None:
    # Triton reads a kernel's text through linecache. An entry with no time stamp is never dropped,
    # and a stale coding comment cannot garble it.
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[file_name] = (len(source), None, lines, file_name)


def compile_source(source: str, file_name: str) -> CodeType:
    remember_lines(source, file_name)
    return compile(source, file_name, "exec", dont_inherit=True)


def new_module(file_name: str) -> ModuleType:
    module = ModuleType(file_name.removesuffix(".py"))
    module.__file__ = file_name
    sys.modules[module.__name__] = module
    return module


def execute_module(code: CodeType) -> ModuleType:
    exec(code, vars(module := new_module(code.co_filename)))
    return module


def name_in_package(path: str) -> str:
    return module_name(f"{PACKAGE}/{path}")


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Finds a problem's helpers, and a submission's files by their paths.

    The files are one package, so that relative imports work wherever they lie. Any other name by which Python
    would find a file gives the same module.
    """

    def __init__(self, helpers: Mapping[str, str], files: Mapping[str, Body], entry: str = "") -> None:
        self._folders, self._top = import_folders(entry), os.getcwd()
        self._imported: set[str] = set()
        # For each name, its file or folder, and what to run.
        self._helpers = _with_packages(
            {module_name(path): (HELPERS_FOLDER + path, _helper(text)) for path, text in helpers.items()}
        )
        # Of a notebook and a Python file with one name, the entry's or else the latter.
        in_order = sorted(files, key=lambda path: (path == entry, path.endswith(".py")))
        own = {name_in_package(path): (path, files[path]) for path in in_order}
        bare = {name_in_package(HELPERS_FOLDER[:-1]): (HELPERS_FOLDER, _nothing)} if helpers else {}
        self._modules = _with_packages(bare | own) | self._helpers

    def install(self) -> None:
        """In the place of any other, and with nothing imported yet."""
        for earlier in [finder for finder in sys.meta_path if isinstance(finder, Importer)]:
            sys.meta_path.remove(earlier)
            while earlier._imported:
                sys.modules.pop(earlier._imported.pop(), None)
        sys.meta_path.insert(0, self)

    def _searched(self) -> Iterator[str]:
        """As packages. The file may have added its own folders to sys.path."""
        added = (os.path.relpath(path, self._top) for path in sys.path if isinstance(path, str) and path)
        folders = (*self._folders, *(path for path in added if not path.startswith(".")))
        return (".".join([PACKAGE, *filter(None, path.replace(".", "_").split("/"))]) for path in folders)

    def _home(self, name: str) -> str | None:
        top = name.partition(".")[0]
        if is_reserved(top):
            return None
        if top != PACKAGE and top not in self._helpers:
            found = (package for package in self._searched() if f"{package}.{top}" in self._modules)
            return self._home(f"{package}.{name}") if (package := next(found, None)) else None
        for package in (*self._searched(), name_in_package(HELPERS_FOLDER[:-1])):
            if (inside := name.removeprefix(f"{package}.")) in self._helpers:
                return inside
        return name if name in self._modules else None

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not self._modules or (home := self._home(name)) is None:
            return None
        file = self._modules[home][0]
        spec = ModuleSpec(name, self, origin=file, loader_state=home)
        if posixpath.basename(file) in ("", "__init__.py"):
            spec.submodule_search_locations = [posixpath.dirname(file)]
        spec.has_location = not file.endswith("/")
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        self._imported.add(spec.name)
        if (
            spec.loader_state != spec.name
        ):  # now, or a circular import would find an empty module by this name
            importlib.import_module(spec.loader_state)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        if (home := module.__spec__.loader_state) == module.__name__:
            self._modules[home][1](module)
        else:
            sys.modules[module.__name__] = sys.modules[home]


def _with_packages(modules: Mapping[str, tuple[str, Body]]) -> dict[str, tuple[str, Body]]:
    """With those that are folders and no more."""
    packages = {}
    for name, (file, _) in modules.items():
        folder = file.removesuffix("__init__.py")
        while name := name.rpartition(".")[0]:
            folder = posixpath.dirname(folder.removesuffix("/"))
            packages[name] = (f"{folder}/" if folder else "./", _nothing)
    return {**packages, **modules}


def _nothing(module: ModuleType) -> None:
    pass


def _helper(source: str) -> Body:
    return lambda module: exec(compile_source(source, str(module.__file__)), vars(module))


def offer_helpers(files: Mapping[str, str]) -> None:
    """Of a problem's files, to its own Python."""
    paths = (path for path in files if path.startswith(HELPERS_FOLDER))
    Importer({path.removeprefix(HELPERS_FOLDER): files[path] for path in paths}, {}).install()
