"""What every request passes on its way in: a bound on its size, a check of its address, a log line."""

import logging
import time

from fastapi import HTTPException
from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.http.problem_details import problem_response
from warpgrade_sandbox.protocol.base import MIB

log = logging.getLogger("warpgrade.requests")

MAX_BODY_BYTES = MAX_FILE_BYTES + 4 * MIB  # JSON's escapes make a notebook longer
_TOO_LARGE = f"The request is larger than {MAX_BODY_BYTES // MIB} MiB."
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
        started, received, status = time.monotonic(), 0, 500

        async def receive_bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if int(Headers(scope=scope).get("content-length", 0)) > MAX_BODY_BYTES:
            app = problem_response(413, _TOO_LARGE)
        elif "\0" in scope["path"] or b"%00" in scope["query_string"]:  # PostgreSQL cannot even compare it
            app = problem_response(400, "The address holds a NUL.")
        try:
            return await app(scope, receive_bounded, send_with_headers)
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
