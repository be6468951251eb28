"""The courses of the server, and what only an administrator may do to an account."""

from fastapi import APIRouter, Request

from warpgrade.http.api.routes.accounts import LinkView
from warpgrade.http.parameters import PREFIX, Deployment, SignedIn
from warpgrade.service.course.courses import CourseChanges, CourseView, NewCourse
from warpgrade.service.models import Asked, Name
from warpgrade.service.roles import require_admin

router = APIRouter(prefix=PREFIX, tags=["courses"])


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
