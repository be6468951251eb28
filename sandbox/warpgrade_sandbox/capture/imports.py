"""Changes a module as soon as it has been imported."""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Mend = Callable[[ModuleType], None]


def mend_on_import(mends: Mapping[str, Mend]) -> None:
    for name in mends.keys() & sys.modules.keys():
        mends[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder(mends))


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, mends: Mapping[str, Mend]) -> None:
        self._mends = mends

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in self._mends else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin, self._mends[name])
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, mend: Mend) -> None:
        super().__init__(name, path)
        self._mend = mend

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self._mend(module)
