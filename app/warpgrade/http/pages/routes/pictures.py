"""A problem's pictures, to those who may read the prose that shows them."""

import contextlib

from fastapi import APIRouter, Response

from warpgrade.errors import NotFoundError
from warpgrade.http.pages.visit import Instructor, Member
from warpgrade.problems import pictures

router = APIRouter()

# In an <img> an SVG can run and load nothing. This holds it to the same when it is opened by its own address.
_HEADERS = {
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
}


def _picture(files: dict[str, str], wanted: str) -> Response:
    for name in filter(pictures.is_picture, files):
        if pictures.folded(name) == pictures.folded(wanted):
            data = pictures.bytes_of(name, files[name])
            return Response(data, headers=_HEADERS, media_type=pictures.media_type(name))
    raise NotFoundError("There is no such picture.")


@router.get("/problems/{slug}/picture")
def published(visit: Member, slug: str, file: str) -> Response:
    catalogue, user = visit.service.catalogue, visit.user
    problem, has_answers = catalogue.problem(user, slug), catalogue.detail(user, slug).has_answers
    return _picture(problem.files if has_answers else problem.students_pictures, file)


@router.get("/course/picture")
def in_editor(
    visit: Instructor, file: str, copy: str = "", check: str = "", slug: str = "", version: str = ""
) -> Response:
    """From the first of these that has it, since a working copy is deleted when its edits are undone."""
    service, user = visit.service, visit.user
    with contextlib.suppress(NotFoundError):
        return _picture(service.working_copies.get(user, copy).files, file)
    with contextlib.suppress(NotFoundError):
        return _picture(service.checks.files(user, check), file)
    return _picture(service.history.files(user, slug, version), file)
