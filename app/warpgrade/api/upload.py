"""Reads the submitted file out of a request, within a bound."""

import json
from typing import Any

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import Message

from warpgrade.grading.source import MAX_FILE_BYTES
from warpgrade_sandbox.protocol import MIB

MAX_BODY_BYTES = MAX_FILE_BYTES + 4 * MIB  # JSON's escapes make a notebook longer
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


async def read_upload(request: Request) -> bytes:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if media_type == "multipart/form-data":
            return await _from_form(_bounded(request))
        if media_type == "application/json":
            return _from_json(await _bounded(request).body())
    except ClientDisconnect:
        raise HTTPException(400, "The request ended before its body did.") from None
    raise HTTPException(415, _HOW)


def _bounded(request: Request) -> Request:
    too_large = HTTPException(413, f"The request is larger than {MAX_BODY_BYTES // MIB} MiB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            raise too_large
        return message

    return Request(request.scope, receive)


async def _from_form(request: Request) -> bytes:
    try:
        async with request.form(max_files=8, max_fields=8, max_part_size=MAX_BODY_BYTES) as form:
            if len(files := form.getlist("file")) != 1:
                raise HTTPException(422, f"The form has {len(files)} fields named `file`. {_HOW}")
            if not isinstance(files[0], str):
                return await files[0].read()
            if files[0].endswith((".py", ".ipynb")) and "\n" not in files[0]:
                raise HTTPException(
                    422, "The field `file` holds a name, not a file. With curl, write file=@NAME."
                )
            return files[0].encode()
    except (ValueError, LookupError):
        raise HTTPException(400, "The body is not a valid multipart form.") from None


def _from_json(body: bytes) -> bytes:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        raise HTTPException(400, f"The body is not valid JSON. {_HOW}") from None
    if not isinstance(document, dict) or not isinstance(source := document.get("source"), str):
        raise HTTPException(422, f"The JSON has no text named `source`. {_HOW}")
    return source.encode(errors="surrogatepass")
