"""Replaces attributes of modules and classes for a while."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

Patch = tuple[Any, Mapping[str, Any]]  # an owner, and its new attributes
_ABSENT = object()


@contextlib.contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    replaced = []
    try:
        for owner, attributes in patches:
            for name, value in attributes.items():
                replaced.append((owner, name, vars(owner).get(name, _ABSENT)))
                setattr(owner, name, value)
        yield
    finally:
        for owner, name, before in reversed(replaced):
            if before is not _ABSENT:
                setattr(owner, name, before)
            elif name in vars(owner):
                delattr(owner, name)


def returning(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value
