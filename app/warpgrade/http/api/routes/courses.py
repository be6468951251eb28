"""The courses of the server, and what only an administrator may do to an account."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from warpgrade.http import course_files
from warpgrade.http.api.routes.accounts import LinkView
from warpgrade.http.body_limits import EXPORT_BYTES
from warpgrade.http.parameters import PREFIX, Deployment, Id, SignedIn, TheCaller
from warpgrade.http.upload import OPENAPI_FILE, large_upload
from warpgrade.service.course.courses import CourseChanges, CourseView, NewCourse
from warpgrade.service.course.erasing import Erasure
from warpgrade.service.course.moving import Arriving, Imported
from warpgrade.service.course.new_term import NewTerm
from warpgrade.service.models import Asked, Name, Slug
from warpgrade.service.roles import require_admin

router = APIRouter(prefix=PREFIX, tags=["courses"])

Previewed = Annotated[
    str | None, Query(description="The `confirmation` of the preview. Without it the answer is 409.")
]


class Login(Asked):
    name: Name


class Administrator(Login):
    is_admin: bool = True


@router.get("/courses")
def list_courses(deployment: Deployment, caller: SignedIn) -> list[CourseView]:
    """Yours, or for an administrator all."""
    return deployment.courses.all(caller)


@router.post("/courses", status_code=201)
def create_course(deployment: Deployment, caller: SignedIn, asked: NewCourse) -> CourseView:
    return deployment.courses.create(caller, asked)


@router.get("/courses/{course}")
def get_course(deployment: Deployment, caller: SignedIn, course: str) -> CourseView:
    return deployment.courses.get(caller, course)


@router.patch("/courses/{course}")
def change_course(deployment: Deployment, caller: SignedIn, course: str, asked: CourseChanges) -> CourseView:
    """An archived course can be read, but not changed."""
    return deployment.courses.change(caller, course, asked)


@router.post("/courses/{course}/instructors", status_code=204)
def appoint_instructor(deployment: Deployment, caller: SignedIn, course: str, asked: Login) -> None:
    deployment.courses.appoint(caller, course, asked.name)


@router.post("/courses/{course}/copies", status_code=201)
def copy_course(deployment: Deployment, caller: SignedIn, course: str, asked: NewTerm) -> CourseView:
    """For a new term: its problems, its instructors, and its assignments with their dates moved."""
    return deployment.new_terms.copy(caller, course, asked)


@router.get(
    "/courses/{course}/export",
    response_class=Response,
    responses={200: {"content": {course_files.MEDIA_TYPE: {}}}},
)
def export_course(deployment: Deployment, caller: SignedIn, course: str) -> Response:
    """All of it, as one file, without passwords and tokens."""
    return course_files.exported(deployment, caller, course)


@router.post("/course-imports", status_code=201, openapi_extra=OPENAPI_FILE)
async def import_course(
    deployment: Deployment,
    caller: SignedIn,
    request: Request,
    title: Annotated[Name | None, Query()] = None,
    slug: Annotated[Slug | None, Query()] = None,
) -> Imported:
    """Takes an export, or the backup of a server with one course, and makes a new course of it.

    By default it keeps its title and its short name.
    """
    require_admin(caller)
    async with large_upload(request, EXPORT_BYTES) as file:
        return await run_in_threadpool(
            course_files.imported, deployment, caller, file, Arriving(title=title, slug=slug)
        )


@router.get("/courses/{course}/erasure")
def preview_erasing_course(deployment: Deployment, caller: SignedIn, course: str) -> Erasure:
    return deployment.erasing.preview_of_course(caller, course)


@router.delete("/courses/{course}")
def erase_course(
    deployment: Deployment, caller: SignedIn, course: str, confirmed: Previewed = None
) -> Erasure:
    return deployment.erasing.erase_course(caller, course, confirmed)


@router.get("/users/{user_id}/erasure")
def preview_erasing_student(deployment: Deployment, caller: TheCaller, user_id: Id) -> Erasure:
    return deployment.erasing.preview_of_student(caller, user_id)


@router.delete("/users/{user_id}")
def erase_student(
    deployment: Deployment, caller: TheCaller, user_id: Id, confirmed: Previewed = None
) -> Erasure:
    """With all their work in this course. Their account goes too, unless it has another course."""
    return deployment.erasing.erase_student(caller, user_id, confirmed)


@router.post("/accounts/link", status_code=201)
def make_account_link(deployment: Deployment, caller: SignedIn, request: Request, asked: Login) -> LinkView:
    """An invitation, or a way to reset a password, for an account in any course."""
    require_admin(caller)
    return LinkView.of(request, deployment.credentials.link_for(deployment.accounts.named(asked.name)))


@router.get("/administrators")
def list_administrators(deployment: Deployment, caller: SignedIn) -> list[str]:
    require_admin(caller)
    return [one.name for one in deployment.accounts.administrators()]


@router.post("/administrators", status_code=204)
def set_administrator(deployment: Deployment, caller: SignedIn, asked: Administrator) -> None:
    require_admin(caller)
    deployment.accounts.set_admin(asked.name, asked.is_admin)
