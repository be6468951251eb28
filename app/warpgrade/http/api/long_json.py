"""Routes whose JSON holds prose, which can be too long for the limit that a stranger gets."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from warpgrade.http.body_limits import DEFAULT_BYTES, TERMS_BYTES, allow_body
from warpgrade.http.parameters import BEARER, signed_in


class LongJsonRoute(APIRoute):
    """A dependency cannot do this, since FastAPI reads the JSON first."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admit_and_handle(request: Request) -> Response:
            length = request.headers.get("content-length")
            if length is None or int(length) > DEFAULT_BYTES:
                await run_in_threadpool(signed_in, request, request.app.state.service, await BEARER(request))
                allow_body(request, TERMS_BYTES)
            return await handle(request)

        return admit_and_handle if self.body_field else handle
