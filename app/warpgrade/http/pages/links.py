"""The address of a page, from the name of the function that answers it."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from fastapi import APIRouter
from fastapi.routing import APIRoute

STATIC_PREFIX = "/static"


class Links:
    def __init__(self, routers: Iterable[APIRouter]) -> None:
        routes = (route for router in routers for route in router.routes if isinstance(route, APIRoute))
        self._routes = {f"{one.endpoint.__module__.rpartition('.')[2]}.{one.name}": one for one in routes}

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
        return route.url_path_for(route.name, **in_path) + (query and f"?{query}")
