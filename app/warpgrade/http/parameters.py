"""What many routes take or give: the service, the caller, a page, a download."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from warpgrade.errors import NotSignedInError
from warpgrade.http.body_limits import ARCHIVE_BYTES
from warpgrade.http.upload import read_upload
from warpgrade.service.facade import CourseService, Service
from warpgrade.service.identity.caller import Caller
from warpgrade.service.marking.write_ups import Document
from warpgrade.service.models import MAX_ID
from warpgrade.store.tables import User

T = TypeVar("T")

PREFIX = "/api/v1"
MAX_WAIT_SECONDS = 300
BEARER = HTTPBearer(auto_error=False)


async def _deployment(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Deployment = Annotated[Service, Depends(_deployment)]
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(BEARER)]


def signed_in(request: Request, deployment: Deployment, credentials: Credentials) -> Caller:
    if credentials is None:
        raise NotSignedInError("Send the header `Authorization: Bearer TOKEN`.")
    if (caller := deployment.credentials.identify(credentials.credentials, "api")) is None:
        raise NotSignedInError("The token is not known here. It may have expired, or been revoked.")
    request.state.user_id = caller.account.id
    return caller


SignedIn = Annotated[Caller, Depends(signed_in)]  # for a route that is about no course
CourseParameter = Annotated[
    str | None,
    Query(
        description="Its short name. By default the first course or, if you are not in that, your only one."
    ),
]


async def _caller(caller: SignedIn, course: CourseParameter = None) -> Caller:
    return caller.naming(course)


TheCaller = Annotated[Caller, Depends(_caller)]


async def _service(deployment: Deployment, caller: TheCaller) -> CourseService:
    return deployment.within(caller.user.course)


TheService = Annotated[CourseService, Depends(_service)]


async def _viewer(caller: TheCaller) -> User:
    return caller.user


async def _upload(request: Request, caller: TheCaller) -> bytes:
    """Read only for somebody who is signed in."""
    return (await read_upload(request))[0]


async def _named_upload(request: Request, caller: TheCaller) -> tuple[bytes, str | None]:
    return await read_upload(request)


async def _archive(request: Request, caller: TheCaller) -> bytes:
    return (await read_upload(request, ARCHIVE_BYTES))[0]


async def _address(request: Request) -> str:
    return request.client.host if request.client else ""


Viewer = Annotated[User, Depends(_viewer)]
Upload = Annotated[bytes, Depends(_upload)]
NamedUpload = Annotated[tuple[bytes, str | None], Depends(_named_upload)]
Archive = Annotated[bytes, Depends(_archive)]
Address = Annotated[str, Depends(_address)]
Id = Annotated[int, Path(ge=1, le=MAX_ID)]
Cursor = Annotated[int, Query(ge=0, le=MAX_ID, description="From the `Link` header of the previous page.")]
Limit = Annotated[int, Query(ge=1, le=200)]
Confirmed = Annotated[
    str | None,
    Query(
        description="Send it empty to be asked first: a change that lowers marks or replaces somebody's work is then "
        "refused with 409, until this is the `confirmation` of that answer."
    ),
]
Revision = Annotated[
    str | None, Query(description="As you read it. If it has changed since, the answer is 409.")
]
OutOf = Annotated[
    float | None,
    Query(
        gt=0, le=100_000, description="Scales one assignment's scores to these points, as it has in Canvas."
    ),
]
Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        description=f"Seconds to wait for the grade; {MAX_WAIT_SECONDS} at most count.",
    ),
]


class Pager:
    def __init__(self, request: Request, response: Response, limit: Limit = 50) -> None:
        self._request, self._response, self._limit = request, response, limit
        self.to_fetch = limit + 1  # the one over tells that there is another page

    def page(self, found: list[T], parameter: str, cursor: Callable[[T], object]) -> list[T]:
        if len(found) > self._limit:
            following = self._request.url.include_query_params(**{parameter: cursor(found[self._limit - 1])})
            self._response.headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
        return found[: self._limit]

    def page_after(self, skipped: int, found: list[T]) -> list[T]:
        """For a list whose order no key gives."""
        return self.page(found, "skip", lambda _: skipped + self._limit)


Paged = Annotated[Pager, Depends()]

_MEDIA_TYPES = {
    "zip": "application/zip",
    "csv": "text/csv; charset=utf-8",
    "py": "application/octet-stream",
    "md": "application/octet-stream",
    "pdf": "application/pdf",
}
# Should a browser show the file all the same, it has no origin, and can run and load nothing.
_INERT = {
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def downloads(*kinds: str) -> dict[str, Any]:
    """A route's options, for one that answers with `download`."""
    return {
        "response_class": Response,
        "responses": {200: {"content": {_MEDIA_TYPES[kind].partition(";")[0]: {} for kind in kinds}}},
    }


def download(data: bytes, stem: str, kind: str) -> Response:
    name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', stem)}.{kind}"
    return Response(
        data, media_type=_MEDIA_TYPES[kind], headers={"Content-Disposition": f'attachment; filename="{name}"'}
    )


def document_download(document: Document) -> Response:
    response = download(document.data, document.stem, document.kind)
    response.headers.update(_INERT)
    return response


def site_url(request: Request) -> str:
    service: Service = request.app.state.service
    return (service.settings.public_url or str(request.base_url)).rstrip("/")
