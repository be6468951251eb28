"""Every error, as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from warpgrade.errors import NotFoundError, UsageError


def problem_response(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return JSONResponse(body, status, headers, media_type="application/problem+json")


async def _translate(request: Request, error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return problem_response(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            return problem_response(422, "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors()))
        case UsageError():
            return problem_response(404 if isinstance(error, NotFoundError) else 400, str(error))
    return problem_response(500, "The service failed; its log has the cause.")


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, UsageError, Exception):
        app.add_exception_handler(kind, _translate)
