"""Reads a file out of a request."""

import json
from typing import Any

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from warpgrade.bounded_json import ExcessiveJsonError, load_json
from warpgrade.http.body_limits import UPLOAD_BYTES, allow_body, media_type_of

_MAX_JSON_VALUES = 10_000  # only one is read
_HOW = 'Send the file as the multipart field `file`, or as JSON: {"source": "..."}.'


def _schema(name: str, **details: str) -> dict[str, Any]:
    return {
        "schema": {"type": "object", "required": [name], "properties": {name: {"type": "string", **details}}}
    }


OPENAPI_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": _schema("file", format="binary"),
            "application/json": _schema("source"),
        },
    }
}


async def read_upload(request: Request, limit: int = UPLOAD_BYTES) -> tuple[bytes, str | None]:
    """Its bytes, and its name if it has one. Only for a caller who is known."""
    allow_body(request, limit)
    media_type = media_type_of(request)
    if media_type == "multipart/form-data":
        return await _from_form(request)
    if media_type == "application/json":
        return await run_in_threadpool(_from_json, await request.body()), None
    raise HTTPException(415, _HOW)


async def _from_form(request: Request) -> tuple[bytes, str | None]:
    try:
        async with request.form(max_files=8, max_fields=8, max_part_size=UPLOAD_BYTES) as form:
            if len(files := form.getlist("file")) != 1:
                raise HTTPException(422, f"The form has {len(files)} fields named `file`. {_HOW}")
            if not isinstance(files[0], str):
                return await files[0].read(), files[0].filename
            if files[0].endswith((".py", ".ipynb")) and "\n" not in files[0]:
                raise HTTPException(
                    422, "The field `file` holds a name, not a file. With curl, write file=@NAME."
                )
            return files[0].encode(), None
    except (ValueError, LookupError):
        raise HTTPException(400, "The body is not a valid multipart form.") from None


def _from_json(body: bytes) -> bytes:
    try:
        document = load_json(body.decode(json.detect_encoding(body), "surrogatepass"), _MAX_JSON_VALUES)
    except ExcessiveJsonError as error:
        raise HTTPException(400, f"The JSON {error}. {_HOW}") from None
    except ValueError:
        raise HTTPException(400, f"The body is not valid JSON. {_HOW}") from None
    if not isinstance(document, dict) or not isinstance(source := document.get("source"), str):
        raise HTTPException(422, f"The JSON has no text named `source`. {_HOW}")
    return source.encode(errors="surrogatepass")
