"""Every error, as a status, a sentence and headers; for the API, as RFC 9457 problem details."""

import logging
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.encoders import jsonable_encoder
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from warpgrade import errors
from warpgrade.service.course.mark_changes import MarkChange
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
    confirmation: str | None = Field(None, description="With a 409: send it as `confirmed` to go ahead.")
    lowered: list[MarkChange] | None = Field(
        None, description="With `confirmation`: the marks that would fall."
    )


def problem_response(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object
) -> JSONResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return JSONResponse(body | members, status, headers, media_type="application/problem+json")


async def as_problem_details(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, errors.UnconfirmedError):
        lowered = jsonable_encoder(error.lowered)
        return problem_response(*explain(error), confirmation=error.confirmation, lowered=lowered)
    return problem_response(*explain(error))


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


def describe_form_faults(model: type[BaseModel], error: ValidationError) -> str:
    """In sentences that name each field by its title, which is its label on the page."""
    labels = {
        name: field.title or name.replace("_", " ").capitalize() for name, field in model.model_fields.items()
    }

    def labelled(name: re.Match[str]) -> str:
        return f"“{labels[name[0]]}”" if name[0] in labels else name[0]

    def sentence(fault: Any) -> str:
        is_empty = fault["type"] == "missing" or fault["input"] == ""
        text = "must be filled in" if is_empty else fault["msg"].removeprefix("Value error, ")
        text = re.sub(r"\b[a-z]+(_[a-z]+)+\b", labelled, re.sub("^(Input|String|List) should", "must", text))
        if fault["type"] == "string_pattern_mismatch" and not is_empty:
            text = "may hold only lower-case letters, digits and hyphens, and not start with a hyphen"
        if fault["type"].startswith("datetime_") and not is_empty:
            text = "must be a date and a time of day, such as 2030-03-01 23:59"
        label = labels.get(fault["loc"][0]) if fault["loc"] else None
        return f"“{label}” {text}." if label else f"{text[:1].upper()}{text[1:]}."

    return " ".join(map(sentence, error.errors()[:_MAX_FAULTS]))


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
