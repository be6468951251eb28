"""The address of a page, from the name of the function that answers it."""

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from urllib.parse import quote, urlencode

from fastapi import APIRouter
from fastapi.routing import APIRoute

from warpgrade.http.pages.course_paths import prefix_of
from warpgrade.store.tables import Course

STATIC_PREFIX = "/static"
_OUTSIDE_COURSES = ("sign_in.", "single_sign_on.", "lti.")
# Macros that are imported without context make links too, so the page's course cannot be a template's variable.
_prefix = ContextVar("prefix", default="")


@contextlib.contextmanager
def leading_into(course: Course | None) -> Iterator[None]:
    token = _prefix.set(prefix_of(course))
    try:
        yield
    finally:
        _prefix.reset(token)


class Links:
    def __init__(self, routers: Iterable[APIRouter]) -> None:
        routes = (route for router in routers for route in router.routes if isinstance(route, APIRoute))
        self._routes = {f"{one.endpoint.__module__.rpartition('.')[2]}.{one.name}": one for one in routes}

    def url_in(self, course: Course | None, name: str, /, **values: object) -> str:
        with leading_into(course):
            return self.url_for(name, **values)

    def url_for(self, name: str, /, **values: object) -> str:
        """`name` is MODULE.FUNCTION, or `static`. Values that the path does not take go in the query, unless empty."""
        if name == "static":
            return f"{STATIC_PREFIX}/{values['path']}"
        route = self._routes[name]
        in_path = {
            part: quote(str(values.pop(part)), safe="", errors="replace") for part in route.param_convertors
        }
        query = urlencode(
            {key: value for key, value in values.items() if value not in (None, "")}, errors="replace"
        )
        prefix = "" if name.startswith(_OUTSIDE_COURSES) else _prefix.get()
        return prefix + route.url_path_for(route.name, **in_path) + (query and f"?{query}")
