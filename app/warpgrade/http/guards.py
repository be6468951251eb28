"""What every request passes on its way in: a bound on its size, a check of its address, a log line."""

import logging
import time

from prometheus_client import Histogram
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warpgrade.http.body_limits import BoundedBody
from warpgrade.http.problem_details import problem_response

log = logging.getLogger("warpgrade.requests")

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
# Styles come last, so that a page can add its editor's nonce.
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; style-src 'self'"
)
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guards:
    def __init__(self, app: ASGIApp, seconds: Histogram) -> None:
        self._app, self._seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.monotonic(), 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["method"] != "GET":  # only a stream reads a GET's body, and drops it
            receive = BoundedBody(scope, receive)
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:  # PostgreSQL cannot even compare it
            app = problem_response(400, "The address holds a NUL.")
        try:
            return await app(scope, receive, send_with_headers)
        finally:
            self._record(scope, status, time.monotonic() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, since a path can hold a link's secret.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._seconds.labels(method, route, status).observe(seconds)
        fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
        fields |= {"user_id": scope.get("state", {}).get("user_id"), "client": (scope["client"] or [None])[0]}
        log.log(
            logging.DEBUG if route in ("/healthz", "/readyz") else logging.INFO, "Answered.", extra=fields
        )
