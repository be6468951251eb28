"""A list of tensors `a` travels as its elements, `a[0]`, `a[1]` and so on. Authors and students see the list."""

from collections.abc import Iterable, Mapping
from typing import Any


def element_name(name: str, index: int) -> str:
    return f"{name}[{index}]"


def declared_name(name: str) -> str:
    return name.partition("[")[0]


def declared_names(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(declared_name, names)))


def as_lists(elements: Mapping[str, Any]) -> dict[str, Any]:
    """The elements must be in their order."""
    named: dict[str, Any] = {}
    for name, value in elements.items():
        if name.endswith("]"):
            named.setdefault(declared_name(name), []).append(value)
        else:
            named[name] = value
    return named


def as_elements(named: Mapping[str, Any]) -> dict[str, Any]:
    elements: dict[str, Any] = {}
    for name, value in named.items():
        if isinstance(value, list | tuple):
            elements |= {element_name(name, index): one for index, one in enumerate(value)}
        else:
            elements[name] = value
    return elements
