"""Reads a file out of a request."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any, BinaryIO

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from warpgrade.bounded_json import ExcessiveJsonError, load_json
from warpgrade.grading.reading.packing import MAX_FILES, SOURCE_SUFFIXES, ZIP_SIGNATURE, pack
from warpgrade.http.body_limits import UPLOAD_BYTES, allow_body, media_type_of

_MAX_JSON_VALUES = 10_000  # far more than are read
_HOW = 'Send the file as the multipart field `file`, or as JSON: {"source": "..."}.'
_TEXT = {"type": "string"}
_BINARY = _TEXT | {"format": "binary"}


def _schema(**fields: dict[str, Any]) -> dict[str, Any]:
    """With any one of the fields."""
    choices = [
        {"type": "object", "required": [name], "properties": {name: one}} for name, one in fields.items()
    ]
    return {"schema": {"anyOf": choices} if choices[1:] else choices[0]}


def _body(form: dict[str, Any], document: dict[str, Any]) -> dict[str, Any]:
    content = {"multipart/form-data": form, "application/json": document}
    return {"requestBody": {"required": True, "content": content}}


OPENAPI_FILE = {"requestBody": {"required": True, "content": {"multipart/form-data": _schema(file=_BINARY)}}}
OPENAPI_BODY = _body(_schema(file=_BINARY), _schema(source=_TEXT))
OPENAPI_SUBMISSION = _body(
    _schema(
        file=_BINARY | {"description": "A file or a zip. Repeat it for several, each named by its path."}
    ),
    _schema(source=_TEXT, files={"type": "object", "additionalProperties": _TEXT, "minProperties": 1}),
)


async def read_upload(request: Request, limit: int = UPLOAD_BYTES) -> tuple[bytes, str | None]:
    """Its bytes, and its name if it has one. Only for a caller who is known."""
    if len(files := await _read_files(request, limit)) != 1:
        raise HTTPException(422, f"The request has {len(files)} files. {_HOW}")
    return files[0][1], files[0][0] or None


@contextlib.asynccontextmanager
async def large_upload(request: Request, limit: int) -> AsyncIterator[BinaryIO]:
    """It stays on disk. Only for a caller who has been admitted."""
    allow_body(request, limit)
    how = "Send the file as the multipart field `file`."
    if media_type_of(request) != "multipart/form-data":
        raise HTTPException(415, how)
    try:
        form = await request.form(max_files=1, max_fields=8)
    except (ValueError, LookupError):
        raise HTTPException(400, "The body is not a valid multipart form.") from None
    try:
        if not isinstance(part := form.get("file"), UploadFile):
            raise HTTPException(422, how)
        yield part.file
    finally:
        await form.close()


async def read_submission(request: Request) -> tuple[bytes, str | None]:
    """The same, where several files may be sent as one."""
    files = await _read_files(request, UPLOAD_BYTES)
    return await run_in_threadpool(as_submission, files) if files[1:] else as_submission(files)


def as_submission(files: list[tuple[str, bytes]]) -> tuple[bytes, str | None]:
    if files[1:] and not all(name for name, _ in files):
        raise HTTPException(422, "Each of several files needs a name.")
    return files[0][1] if len(files) == 1 else pack(files), ", ".join(name for name, _ in files) or None


async def _read_files(request: Request, limit: int) -> list[tuple[str, bytes]]:
    allow_body(request, limit)
    media_type = media_type_of(request)
    if media_type == "multipart/form-data":
        return await _from_form(request)
    if media_type == "application/json":
        return await run_in_threadpool(_from_json, await request.body())
    raise HTTPException(415, _HOW)


async def _from_form(request: Request) -> list[tuple[str, bytes]]:
    try:
        async with request.form(max_files=MAX_FILES, max_fields=8, max_part_size=UPLOAD_BYTES) as form:
            if not (parts := form.getlist("file")):
                raise HTTPException(422, f"The form has 0 fields named `file`. {_HOW}")
            return [await _from_part(part) for part in parts]
    except (ValueError, LookupError):
        raise HTTPException(400, "The body is not a valid multipart form.") from None


def file_name_of(part: UploadFile) -> str:
    """A form sends a quotation mark as %22, and a percent sign as it is."""
    return (part.filename or "").replace("%22", '"')


async def _from_part(part: UploadFile | str) -> tuple[str, bytes]:
    if not isinstance(part, str):
        return file_name_of(part), await part.read()
    if part.endswith((*SOURCE_SUFFIXES, ".zip")) and "\n" not in part:
        raise HTTPException(422, "The field `file` holds a name, not a file. With curl, write file=@NAME.")
    return "", part.encode()


def _from_json(body: bytes) -> list[tuple[str, bytes]]:
    try:
        document = load_json(body.decode(json.detect_encoding(body), "surrogatepass"), _MAX_JSON_VALUES)
    except ExcessiveJsonError as error:
        raise HTTPException(400, f"The JSON {error}. {_HOW}") from None
    except ValueError:
        raise HTTPException(400, f"The body is not valid JSON. {_HOW}") from None
    match document:
        case {"source": str(source)}:
            files = {"": source}
        case {"files": dict(files)} if files and all(isinstance(text, str) for text in files.values()):
            pass
        case _:
            raise HTTPException(422, f"The JSON has no text named `source`, nor texts under `files`. {_HOW}")
    return [(name, text.encode(errors="surrogatepass")) for name, text in files.items()]


def download_kind(submission: bytes) -> str:
    return "zip" if submission.startswith(ZIP_SIGNATURE) else "py"
