"""A page's course is in its address: `/c/NAME/problems/softmax`. The first course's pages have no such prefix."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

from warpgrade.store.tables import Course

_PREFIX = re.compile(r"/c/([^/]+)(?!/api/)(?=/|$)")


def prefix_of(course: Course | None) -> str:
    return "" if course is None or course.is_first else f"/c/{course.slug}"


class CoursePaths:
    """Routes see the path after the prefix, and a visit finds the name in `state.course_name`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (found := _PREFIX.match(scope["path"])):
            scope.setdefault("state", {})["course_name"] = found[1]
            scope["root_path"], scope["app_root_path"] = found[0], ""
            scope["path"] += "/" * (scope["path"] == found[0])
        await self._app(scope, receive, send)
