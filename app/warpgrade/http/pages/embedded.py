"""Pages that an LMS opens, often in a frame. They come without our cookies, so they neither read nor write them."""

import logging
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from warpgrade.http.body_limits import FORM_BYTES
from warpgrade.http.guards import CONTENT_POLICY
from warpgrade.http.pages.forms import read_form
from warpgrade.http.parameters import site_url
from warpgrade.lti.answers import Addresses
from warpgrade.lti.signatures import RefusedLaunchError
from warpgrade.service.lms.room import Lms

log = logging.getLogger(__name__)

_MAX_CAUSE_CHARS = 1000
# An LMS's pages need not be on any host that it has registered, and its answer to a form may redirect.
_POLICY = CONTENT_POLICY.replace("frame-ancestors 'none'", "frame-ancestors *").replace(
    "form-action 'self'", "form-action *"
)


def log_refusal(error: Exception) -> None:
    if isinstance(error, RefusedLaunchError):
        log.warning("A launch was refused: %s.", error.cause[:_MAX_CAUSE_CHARS])


class Embedded:
    def __init__(self, request: Request, fields: list[tuple[str, str]]) -> None:
        self.request, self._fields = request, fields
        self.lms: Lms = request.app.state.service.lms
        self.ours = Addresses.under(site_url(request))

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def texts(self, name: str) -> list[str]:
        return [value for its_name, value in self._fields if its_name == name]

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        html = self.request.app.state.templates.get_template(f"lti/{template}").render(**context)
        return HTMLResponse(html.encode(errors="replace"), status, {"Content-Security-Policy": _POLICY})


async def _embedded(request: Request) -> Embedded:
    """The fields are those of the form, or of the query."""
    request.state.is_embedded = True  # and so is an error's page
    if request.method != "POST":
        return Embedded(request, request.query_params.multi_items())
    form = await read_form(request, FORM_BYTES)  # a launch can hold an activity's whole description
    await form.close()
    return Embedded(request, [(name, value) for name, value in form.multi_items() if isinstance(value, str)])


FromLms = Annotated[Embedded, Depends(_embedded)]
