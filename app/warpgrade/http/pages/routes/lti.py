"""What an LMS opens: registration, launches, and the picker of assignments."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, RedirectResponse

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.http.pages import cookies
from warpgrade.http.pages.embedded import Embedded, FromLms
from warpgrade.http.pages.routes.sign_in import admit
from warpgrade.http.pages.visit import Anyone, Visit
from warpgrade.http.parameters import Deployment
from warpgrade.lti.signatures import AGAIN, RefusedLaunchError
from warpgrade.service.lms.launches import Arrival, Choice, Question
from warpgrade.service.lms.picker import Choices

router = APIRouter(prefix="/lti")

_LOGIN_FIELDS = ("iss", "client_id", "login_hint", "lti_message_hint", "target_link_uri")
_KEYS_KEPT = {"Cache-Control": "max-age=300"}


@router.get("/jwks.json")
def keys(deployment: Deployment) -> Response:
    return JSONResponse(deployment.lms.keys.published(), headers=_KEYS_KEPT)


@router.get("/register/{secret}")
def register(sent: FromLms, secret: str) -> Response:
    url, token = sent.text("openid_configuration"), sent.text("registration_token")
    return sent.page("registered.html", platform=sent.lms.platforms.register(secret, url, token, sent.ours))


@router.get("/login")
@router.post("/login")
def login(sent: FromLms) -> Response:
    """A frame gets no cookies, so all but the picker go on in a tab of their own."""
    launches = sent.lms.launches
    platform = launches.platform_for(sent.text("iss"), sent.text("client_id"))
    is_picker = sent.text("target_link_uri").partition("?")[0] == sent.ours.picker
    is_in_tab = sent.request.headers.get("sec-fetch-dest") == "document" or sent.text("in_tab")
    if not (is_picker or is_in_tab):
        return sent.page("new_tab.html", fields={name: sent.text(name) for name in _LOGIN_FIELDS})
    begun = launches.begin(platform, sent.ours, sent.text("login_hint"), sent.text("lti_message_hint"))
    response = RedirectResponse(begun.url, 303)
    if not is_picker:
        cookies.set_launch(response, sent.request.app.state.service.settings, begun.nonce, begun.proof)
    return response


@router.post("/launch")
def launch(sent: FromLms) -> Response:
    if error := sent.text("error"):
        raise RefusedLaunchError(
            f"Your LMS did not sign you in. Your session there may have ended. {AGAIN}",
            f"the platform says {error!r}, {sent.text('error_description')!r}",
        )
    received, secret = sent.lms.launches.receive(sent.text("state"), sent.text("id_token"), sent.ours)
    if received.is_picking:
        return _picker(sent, secret)
    return RedirectResponse(sent.request.app.state.links.url_for("lti.arrive", secret=secret), 303)


def _landing(visit: Visit, arrival: Arrival) -> tuple[str, str | None]:
    """The path, and a notice."""
    user, course = arrival.user, arrival.user.course
    if not arrival.assignment:
        return visit.url_in(course, "workspace.home"), None
    try:
        found = visit.deployment.within(course).assignments.get(user, arrival.assignment)
    except NotFoundError:
        return visit.url_in(
            course, "workspace.home"
        ), "That assignment has not opened yet, or is no longer set."
    if user.is_staff:
        return visit.url_in(course, "assignments.assignment_page", slug=found.slug), None
    mark = next((one for one in found.mine.marks if one.state != "solved"), found.mine.marks[0])
    return visit.url_in(course, "workspace.problem_page", slug=mark.problem, assignment=found.slug), None


def _arrive(visit: Visit, secret: str, choice: Choice | None) -> Response:
    launches, settings = visit.deployment.lms.launches, visit.deployment.settings
    nonce = launches.nonce_of(secret)
    proof = visit.request.cookies.get(cookies.name_of_launch(nonce, settings), "")
    found = launches.arrive(secret, proof, visit.caller.account if visit.signed_in else None, choice)
    if isinstance(found, Question):
        return visit.page("lti/question.html", question=found, secret=secret)
    path, notice = _landing(visit, found)
    response = admit(visit, found.user.account, path, notice, is_chosen=True)
    cookies.set_launch(response, settings, nonce, None)
    return response


@router.get("/arrive/{secret}")
def arrive(visit: Anyone, secret: str) -> Response:
    return _arrive(visit, secret, None)


@router.post("/arrive/{secret}")
def answer(visit: Anyone, secret: str) -> Response:
    return _arrive(visit, secret, "mine" if visit.text("is_mine") else "new")


def _picker(sent: Embedded, secret: str, error: UsageError | None = None) -> Response:
    found = sent.lms.picker.open(secret)
    template = "pick.html" if isinstance(found, Choices) else "connect.html"
    return sent.page(
        template, 400 if error else 200, found=found, secret=secret, error=error, site=sent.ours.site
    )


@router.post("/connect")
def connect(sent: FromLms) -> Response:
    try:
        sent.lms.picker.connect(secret := sent.text("pass"), sent.text("code"), sent.text("course"))
    except UsageError as error:
        return _picker(sent, secret, error)
    return _picker(sent, secret)


@router.post("/pick")
def pick(sent: FromLms) -> Response:
    secret, slugs = sent.text("pass"), [] if sent.text("cancels") else sent.texts("assignment")
    try:
        if not (slugs or sent.text("cancels")):
            raise UsageError("Choose an assignment first.")
        return sent.page("picked.html", picked=sent.lms.picker.pick(secret, slugs, sent.ours))
    except UsageError as error:
        return _picker(sent, secret, error)
