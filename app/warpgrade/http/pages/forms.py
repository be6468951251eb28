"""Reads the form that a page sent, within its route's limit."""

from typing import Any

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import FormData

from warpgrade.http.body_limits import (
    TEXT_BYTES,
    UPLOAD_BYTES,
    URLENCODED_BYTES,
    allow_body,
    media_type_of,
    too_large,
)


def long_form(limit: int) -> Any:
    """For a route's `dependencies`. The limit holds only for those whom the route admits."""

    async def note_limit(request: Request) -> None:
        request.state.form_limit = limit

    return Depends(note_limit)


async def read_form(request: Request, limit: int) -> FormData:
    is_multipart = media_type_of(request) == "multipart/form-data"
    allow_body(request, limit if is_multipart else min(limit, URLENCODED_BYTES))
    try:
        form = await request.form(max_files=1, max_part_size=min(limit, UPLOAD_BYTES))
    except (ValueError, LookupError):
        raise HTTPException(400, "The body is not a valid form.") from None
    # A refusal hands the text back, and escaping can make it five times as long.
    typed = (len(name) + len(value) for name, value in form.multi_items() if isinstance(value, str))
    if sum(typed) > TEXT_BYTES:
        await form.close()
        raise too_large("The form's text", TEXT_BYTES)
    return form
