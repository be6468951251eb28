"""One request for a page: who asks, what they sent, and the ways to answer."""

import contextlib
import functools
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Annotated, Any, BinaryIO, TypeVar

from fastapi import Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile

from warpgrade.errors import ConflictError, NotSignedInError, StaleError, UsageError
from warpgrade.http.body_limits import DEFAULT_BYTES, FORM_BYTES
from warpgrade.http.guards import CONTENT_POLICY
from warpgrade.http.pages import cookies, repeats
from warpgrade.http.pages.course_paths import prefix_of
from warpgrade.http.pages.forms import read_form
from warpgrade.http.pages.links import Links, leading_into
from warpgrade.http.pages.number_fields import with_decimal_point
from warpgrade.http.problem_details import describe_form_faults, explain
from warpgrade.http.upload import file_name_of
from warpgrade.service.facade import CourseService, Service
from warpgrade.service.identity.caller import Caller
from warpgrade.service.roles import require_admin, require_instructor, require_staff
from warpgrade.store.tables import Course, User

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

PAGE_SIZE = 50
_MAX_NOTICE_CHARS = 400  # it travels in a cookie
_PASSWORDS = ("old", "password", "repeated")
_LABELS = {"source": "Your code", "user": "Student's login"}
_NOT_TYPED = (
    "csrf",
    "form_key",
    "form_user",
    "form_version",
    "next",
    "base",
    "check_id",
    "copy_id",
    "confirmed",
    "mode",
    "draft_version",
    "stakes",
    "check",
    "publish",
    "remove",
    "rename",
    "new_name",
    "withdraws",
    "goes_back",
    "criterion_name",
    "replaces",
    "then",
    "sheet",
    "is_mine",
    "path",
    "text",
)


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.deployment: Service = request.app.state.service
        self.signed_in: Caller | None = None
        self.form = FormData()
        self.refusal: tuple[int, str, Mapping[str, str]] | None = None
        self._is_stale = False

    @property
    def caller(self) -> Caller:
        if self.signed_in is None:
            raise NotSignedInError("You are not signed in, or your session has ended.")
        return self.signed_in

    @property
    def user(self) -> User:
        return self.caller.user

    @property
    def user_if_any(self) -> User | None:
        return self.signed_in.user_if_any if self.signed_in else None

    @property
    def course(self) -> Course | None:
        return self.user_if_any.course if self.user_if_any else None

    @functools.cached_property
    def service(self) -> CourseService:
        return self.deployment.within(self.user.course)

    @property
    def sign_in_path(self) -> str:
        url = self.request.url
        here = f"{url.path}?{url.query}".rstrip("?")
        return self.url_for("sign_in.sign_in_page", next=None if url.path == "/" else here)

    @property
    def is_by_script(self) -> bool:
        return "text/html" not in self.request.headers.get("accept", "")

    @property
    def version(self) -> str | None:
        """Of the thing that the form edits, when the form was made."""
        return self.text("form_version") or None

    def url_for(self, name: str, /, **values: object) -> str:
        return self.url_in(self.course, name, **values)

    def url_in(self, course: Course | None, name: str, /, **values: object) -> str:
        links: Links = self.request.app.state.links
        return links.url_in(course, name, **values)

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def texts(self, name: str) -> list[str]:
        return [value.replace("\r\n", "\n") for value in self.form.getlist(name) if isinstance(value, str)]

    def decimal(self, name: str) -> str:
        return with_decimal_point(self.text(name))

    def typed_texts(self) -> list[tuple[str, str]]:
        """What was sent, to hand back with an error."""
        names = [name for name in self.form if name.partition(".")[0] not in _PASSWORDS + _NOT_TYPED]
        ticked = ("", *self.texts("problem"))
        fields = [
            (_LABELS.get(name) or name.replace("_", " ").replace(".", " for ").capitalize(), text)
            for name in names
            if name.partition(".")[2] in ticked and (text := ", ".join(self.texts(name)))
        ]
        return [*fields, *zip(self.texts("path"), self.texts("text"), strict=False)]

    def upload(self) -> tuple[bytes, str] | None:
        file = self.form.get("file")
        return (
            (file.file.read(), file_name_of(file)) if isinstance(file, UploadFile) and file.filename else None
        )

    def required_file(self) -> BinaryIO:
        if not (isinstance(file := self.form.get("file"), UploadFile) and file.filename):
            raise UsageError("Choose a file first.")
        return file.file

    def required_upload(self) -> bytes:
        return self.required_file().read()

    def asked(self, model: type[M], **given: Any) -> M:
        """From the fields of the same names. An empty one takes its default."""
        fields = {name: value for name in model.model_fields if (value := self.text(name))}
        try:
            return model.model_validate(fields | given)
        except ValidationError as error:
            raise UsageError(describe_form_faults(model, error)) from None

    def refuse(self, error: Exception) -> None:
        self.refusal, self._is_stale = explain(error), isinstance(error, StaleError)

    def attempt(self, act: Callable[[], Response], show_form: Callable[[], Response]) -> Response:
        """A refused form is shown again, with the cause and what was typed."""
        try:
            return act()
        except UsageError as error:
            self.refuse(error)
        return show_form()

    def paged(
        self, found: list[T], parameter: str, cursor: Callable[[T], object]
    ) -> tuple[list[T], str | None]:
        """Takes up to one more than PAGE_SIZE. Returns the page, and the query of the next."""
        if len(found) <= PAGE_SIZE:
            return found, None
        return found[:PAGE_SIZE], "?" + self.request.url.include_query_params(
            **{parameter: cursor(found[PAGE_SIZE - 1])}
        ).query

    def page(self, template: str, **context: Any) -> Response:
        status, error, _ = self.refusal or (200, None, {})
        nonce, session = secrets.token_urlsafe(12), self.request.session
        route_path = self.request.url.path.removeprefix(self.request.scope.get("root_path", ""))
        with leading_into(self.course):
            html = self.request.app.state.templates.get_template(template).render(
                signed_in=self.signed_in,
                me=self.user_if_any,
                route_path=route_path,
                path=prefix_of(self.course) + route_path,
                query=self.request.query_params,
                sent=self.form if error else None,
                error=error,
                notice=session.pop("notice") if "notice" in session else None,
                csrf=cookies.form_token(self.request),
                form_key=secrets.token_urlsafe(24),
                # Only a user who has been told of the newer version may replace it.
                sent_version=None if self._is_stale else self.version,
                nonce=nonce,
                **context,
            )
        policy = {"Content-Security-Policy": f"{CONTENT_POLICY} 'nonce-{nonce}'"}
        return HTMLResponse(html.encode(errors="replace"), status, policy)

    def go(self, path: str, notice: str | None = None) -> Response:
        if notice:
            self.request.session["notice"] = notice[:_MAX_NOTICE_CHARS]
        return RedirectResponse(path, 303)


def _visitors(require: Callable[[Caller], object] | None) -> Any:
    async def visit_of(request: Request) -> AsyncIterator[Visit]:
        request.state.visit = visit = Visit(request)
        try:
            await _admit(visit, require)
            if request.method == "POST":
                limit = getattr(request.state, "form_limit", FORM_BYTES) if require else DEFAULT_BYTES
                visit.form = await read_form(request, limit)
            _check_user(visit, in_course=require not in (None, _is_signed_in, require_admin))
            if request.method == "POST":
                cookies.check_origin(request, visit.text("csrf"))
                await repeats.claim(request, visit.form, visit.caller.account.id if visit.signed_in else None)
            yield visit
        finally:
            await visit.form.close()

    return Depends(visit_of)


async def _admit(visit: Visit, require: Callable[[Caller], object] | None) -> None:
    """Of somebody who is not admitted only a short form is read, to hand it back with the refusal."""
    request, service = visit.request, visit.deployment
    secret = request.cookies.get(cookies.name_of("session", service.settings))
    try:
        if secret and (caller := await run_in_threadpool(service.credentials.identify, secret, "session")):
            visit.signed_in, request.state.user_id = caller, caller.account.id
            visit.signed_in = caller.naming(getattr(request.state, "course_name", None))
        if require:
            require(visit.caller)
    except Exception:
        if request.method == "POST":
            with contextlib.suppress(HTTPException):
                visit.form = await read_form(request, FORM_BYTES)
        _check_user(visit, in_course=False)
        raise


def _check_user(visit: Visit, *, in_course: bool) -> None:
    """A form, and a script's request, name the user whom their page was made for."""
    made_for = visit.text("form_user") or visit.request.headers.get("x-page-user")
    if not (made_for and visit.signed_in):
        return
    if made_for not in (str(one.id) for one in ([visit.user] if in_course else visit.caller.users)):
        raise ConflictError(
            f"This page was opened by somebody else, and {visit.caller.account.name} has signed in since, so nothing was done. "
            "Sign in again as yourself, in another tab, and then retry."
        )


def _is_signed_in(caller: Caller) -> None:
    """Having a caller at all is enough."""


Anyone = Annotated[Visit, _visitors(None)]
SignedIn = Annotated[Visit, _visitors(_is_signed_in)]  # for a page that is about no course
Administrator = Annotated[Visit, _visitors(require_admin)]
Member = Annotated[Visit, _visitors(lambda caller: caller.user)]
Staff = Annotated[Visit, _visitors(lambda caller: require_staff(caller.user))]
Instructor = Annotated[Visit, _visitors(lambda caller: require_instructor(caller.user))]
