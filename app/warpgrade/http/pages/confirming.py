"""Shows staff what a form would do, before it lowers a mark or replaces somebody's work."""

from collections.abc import Callable, Sequence

from fastapi import Response

from warpgrade.errors import UnconfirmedError
from warpgrade.http.pages.visit import Visit
from warpgrade.service.problems.history import FileChange

_MADE_AFRESH = ("csrf", "form_key", "form_user", "confirmed")


def question(
    visit: Visit,
    error: UnconfirmedError,
    action: str,
    fields: list[tuple[str, str]],
    changes: Sequence[FileChange] = (),
    *,
    needs_file: bool = False,
) -> Response:
    """A page whose one form sends the fields to `action`, with the confirmation."""
    response = visit.page(
        "course/confirm.html",
        effects=error,
        action=action,
        fields=fields,
        changes=changes,
        needs_file=needs_file,
    )
    response.status_code = 409
    return response


def attempt_confirmed(
    visit: Visit,
    act: Callable[[str], Response],
    show_form: Callable[[], Response],
    *,
    needs_file: bool = False,
) -> Response:
    """As `Visit.attempt`. `act` takes the confirmation, which is empty until the user has seen the effects."""
    if visit.text("goes_back"):
        visit.refusal = 200, "You went back, so this form is not saved.", {}
        return show_form()

    def act_or_ask() -> Response:
        try:
            return act(visit.text("confirmed"))
        except UnconfirmedError as error:
            names = (name for name in visit.form if name not in _MADE_AFRESH)
            fields = [(name, text) for name in names for text in visit.texts(name)]
            return question(visit, error, visit.request.url.path, fields, needs_file=needs_file)

    return visit.attempt(act_or_ask, show_form)
