"""The API's application, with the pages added."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.sessions import SessionMiddleware

from warpgrade.http.api.app import create_app
from warpgrade.http.pages import cookies, repeats
from warpgrade.http.pages.course_paths import CoursePaths
from warpgrade.http.pages.embedded import Embedded, log_refusal
from warpgrade.http.pages.links import STATIC_PREFIX, Links
from warpgrade.http.pages.routes import (
    account,
    adjustments,
    assignments,
    authoring,
    comments,
    connections,
    courses,
    debugger,
    editor,
    grades,
    handing_in,
    lti,
    marking,
    people,
    pictures,
    platforms,
    rejudges,
    sending,
    sign_in,
    single_sign_on,
    submissions,
    workspace,
)
from warpgrade.http.pages.templating import STATIC, templates_with
from warpgrade.http.pages.visit import Visit
from warpgrade.http.parameters import PREFIX
from warpgrade.http.problem_details import KINDS, as_problem_details, explain
from warpgrade.service.facade import Service
from warpgrade.service.identity.caller import NoCourseError

PAGES = (
    sign_in,
    single_sign_on,
    account,
    workspace,
    pictures,
    sending,
    submissions,
    debugger,
    authoring,
    courses,
    editor,
    rejudges,
    people,
    assignments,
    adjustments,
    grades,
    marking,
    handing_in,
    comments,
    lti,
    platforms,
    connections,
)
_YEAR_SECONDS = 365 * 24 * 3600


class _Static(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        # Kept, but asked after, so that an upgrade shows at once.
        response.headers["Cache-Control"] = "no-cache"
        return response


async def _as_page(request: Request, error: Exception) -> Response:
    log_refusal(error)
    if request.url.path.startswith(PREFIX) or "text/html" not in request.headers.get("accept", ""):
        return await as_problem_details(request, error)
    refusal = status, _, headers = explain(error)
    if getattr(request.state, "is_embedded", False):
        return Embedded(request, []).page("refused.html", status, error=refusal[1])
    visit: Visit = getattr(request.state, "visit", None) or Visit(request)
    if status == 401 and request.method == "GET":
        return visit.go(visit.sign_in_path)
    if isinstance(error, NoCourseError) and request.method == "GET":
        return visit.go(visit.url_for("courses.list_page"))
    visit.refusal = refusal
    response = visit.page("error.html", status=status, rescued=visit.typed_texts())
    response.headers.update(headers)
    return response


def create_site(service: Service) -> FastAPI:
    app = create_app(service)
    app.state.provider = single_sign_on.provider_of(service.settings)
    app.state.links = links = Links(module.router for module in PAGES)
    app.state.templates = templates_with(links)
    app.add_middleware(repeats.KeepAnswers, sent_forms=service.sent_forms)
    app.add_exception_handler(repeats.Repeat, repeats.answer_again)
    app.add_middleware(
        SessionMiddleware,
        secret_key=service.signing_key,
        session_cookie=cookies.name_of("browser", service.settings),
        max_age=_YEAR_SECONDS,
        https_only=cookies.is_secure(service.settings),
    )
    app.add_middleware(CoursePaths)
    for module in PAGES:
        app.include_router(module.router, include_in_schema=False)
    app.mount(STATIC_PREFIX, GZipMiddleware(_Static(directory=STATIC), compresslevel=4))
    for kind in KINDS:
        app.add_exception_handler(kind, _as_page)
    return app
