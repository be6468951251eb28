"""How much of a request's body is read. It is little, until a route that knows its caller allows more."""

from fastapi import HTTPException, Request
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope

from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.problems.archive import MAX_ARCHIVE_BYTES, MAX_TOTAL_BYTES
from warpgrade_sandbox.protocol.base import KIB, MIB

DEFAULT_BYTES = 16 * KIB
FORM_BYTES = 128 * KIB
TERMS_BYTES = 512 * KIB  # the longest terms take 300 KiB, as an escaped character can take 12 bytes
URLENCODED_BYTES = MIB  # decoding its escapes takes 80 times as much; the pages send long forms as multipart
TEXT_BYTES = MAX_TOTAL_BYTES + MIB  # all that an editor holds, with the line ends of a form
ARCHIVE_BYTES = MAX_ARCHIVE_BYTES + MIB
EXPORT_BYTES = 8192 * MIB  # a course's export goes to disk, and not into memory
UPLOAD_BYTES = MAX_FILE_BYTES + 4 * MIB  # JSON's escapes make a notebook longer


class BoundedBody:
    """Stands in for ASGI's `receive`.

    Starlette's `max_body_size` is fixed before the caller is known, and its answer does not name the limit.
    """

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.limit = DEFAULT_BYTES
        self._receive, self._received = receive, 0
        self._announced = int(Headers(scope=scope).get("content-length", 0))
        scope.setdefault("state", {})["bounded_body"] = self

    async def __call__(self) -> Message:
        self._check(self._announced)
        message = await self._receive()
        self._received += len(message.get("body", b""))
        self._check(self._received)
        return message

    def _check(self, size: int) -> None:
        if size > self.limit:
            raise too_large("The request", self.limit)


def allow_body(request: Request, limit: int) -> None:
    body: BoundedBody = request.state.bounded_body
    body.limit = limit


def too_large(subject: str, limit: int) -> HTTPException:
    size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
    return HTTPException(413, f"{subject} is larger than {size}, which is the limit here.")


def media_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
