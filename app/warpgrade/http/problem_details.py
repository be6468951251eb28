"""Every error, as a status, a sentence and headers; for the API, as RFC 9457 problem details."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from warpgrade import errors
from warpgrade.store.database import OUTAGES, cause_of

log = logging.getLogger(__name__)

KINDS = (HTTPException, RequestValidationError, ClientDisconnect, errors.WarpgradeError, *OUTAGES, Exception)
_STATUSES = {
    errors.NotSignedInError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UsageError: 400,
    errors.WarpgradeError: 503,
}
_MAX_FAULTS, _MAX_DETAIL_CHARS = 20, 4000


class ProblemDetails(BaseModel):
    type: str
    title: str
    status: int
    detail: str


def problem_response(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return JSONResponse(body, status, headers, media_type="application/problem+json")


def describe_faults(faults: Sequence[Any]) -> str:
    """From pydantic's errors."""

    def place(location: Sequence[str | int]) -> str:
        inner = (
            location[1:]
            if len(location) > 1 and location[0] in ("body", "query", "path", "header")
            else location
        )
        return ".".join(map(str, inner)) + ": " if inner else ""

    return "; ".join(
        place(one["loc"]) + one["msg"].removeprefix("Value error, ") for one in faults[:_MAX_FAULTS]
    )


def explain(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    status, detail, headers = _explain(error)
    return status, detail[:_MAX_DETAIL_CHARS].encode(errors="replace").decode(), headers


def _explain(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    match error:
        case HTTPException():
            return error.status_code, error.detail, error.headers or {}
        case RequestValidationError():
            return 422, describe_faults(error.errors()), {}
        case ClientDisconnect():
            return 400, "The request ended before its body did.", {}
        case errors.TooManyError():
            return 429, str(error), {"Retry-After": str(error.retry_seconds)}
        case errors.WarpgradeError():
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return status, str(error), {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        case _ if isinstance(error, OUTAGES):
            log.error("The database failed: %s", cause_of(error))
            cause = (
                "'s disk is full"
                if any(words in cause_of(error) for words in ("is full", "No space"))
                else " does not answer"
            )
            return 503, f"The database{cause}. Try again in a moment.", {"Retry-After": "2"}
    return 500, "The service failed; its log has the cause.", {}
